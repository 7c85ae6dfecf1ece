"""The command `rmtsweep plan`."""

from argparse import Namespace

from rmtsweep.config.values import as_yaml
from rmtsweep.running.plan import plan_run
from rmtsweep.running.run import Run
from rmtsweep.sweep.resolve import composed, parse


def main(options: Namespace) -> bool:
    arguments = parse(options.arguments, config_dir=options.config_dir)
    if options.cfg:
        print(as_yaml(composed(arguments, options.output, options.reuse)), end="")
    else:
        print(plan_run(Run(arguments, options.output, options.reuse, replace=options.replace)))
    return True
