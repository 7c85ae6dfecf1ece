"""`rmtsweep select`."""

from argparse import Namespace

from rmtsweep.sweep.resolve import parse
from rmtsweep.sweep.select import select_part


def main(options: Namespace) -> bool:
    copy = select_part(options.archive, parse(options.arguments), options.output, options.command)
    results = sum(map(sum, copy.manifest.finished.values()))
    print(f"Copied {results:,} results of {options.archive} to {options.output}.")
    return True
