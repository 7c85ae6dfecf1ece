from rmtsweep.cli import main

raise SystemExit(main())
