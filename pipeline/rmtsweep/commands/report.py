"""`rmtsweep report`."""

from argparse import Namespace

from rmtsweep.report.build import write_report


def main(options: Namespace) -> bool:
    print(f"Report: {write_report(options.archive, options.output)}")
    return True
