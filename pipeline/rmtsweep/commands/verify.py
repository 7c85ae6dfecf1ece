"""`rmtsweep verify`."""

from argparse import Namespace

from rmtsweep.sweep.resolve import parse
from rmtsweep.sweep.verify import verify_archive


def main(options: Namespace) -> bool:
    verdict = verify_archive(
        options.archive, options.recompute, parse(options.arguments, config_dir=options.config_dir)
    )
    print(verdict)
    return verdict.sound
