"""`rmtsweep plan`."""

from argparse import Namespace

from rmtsweep.sweep.plan import plan_run
from rmtsweep.sweep.resolve import parse
from rmtsweep.sweep.run import Run


def main(options: Namespace) -> bool:
    print(plan_run(Run(parse(options.arguments), options.output, options.reuse)))
    return True
