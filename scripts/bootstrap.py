"""Set up .venv with the pinned versions, then run the quickstart or the tests. It needs nothing but Python.

python scripts/bootstrap.py quickstart [OVERRIDE ...]
python scripts/bootstrap.py test [PYTEST ARGUMENT ...]
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
ACTIONS = {
    "quickstart": (".", ["rmtsweep", "run", "experiment=quickstart"]),
    "test": (".[dev]", ["pytest", "-n", "2", "--dist", "loadfile"]),
}


def install(target):
    """Install once for each state of the files that declare the dependencies."""
    declared = b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt"))
    stamp = VENV / f"installed-{hashlib.sha256(declared + target.encode()).hexdigest()[:12]}"
    if not stamp.exists():
        print(f"Installing into {VENV}", file=sys.stderr)
        venv.create(VENV, with_pip=True)
        if subprocess.call([PYTHON, "-m", "pip", "install", "-q", "-c", "constraints.txt", "-e", target], cwd=ROOT):
            sys.exit("The installation failed; pip's message is above.")
        stamp.touch()


def main():
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("rmtsweep needs Python 3.11 or later.")
    if len(sys.argv) < 2 or sys.argv[1] not in ACTIONS:
        sys.exit(__doc__)
    target, command = ACTIONS[sys.argv[1]]
    install(target)
    sys.exit(subprocess.call([PYTHON, "-m", *command, *sys.argv[2:]], cwd=ROOT))


if __name__ == "__main__":
    main()
