"""`rmtsweep run`."""

from argparse import Namespace

from rmtsweep.summary.text import summary_text
from rmtsweep.summary.totals import summarise
from rmtsweep.sweep.resolve import parse
from rmtsweep.sweep.run import Run


def main(options: Namespace) -> bool:
    arguments = parse(options.arguments)
    run = Run(arguments, options.output, options.reuse)
    archive, request = run.execute(options.command)
    summary = summarise(archive, request)
    print(summary_text(summary))
    if arguments.experiment == "quickstart":
        from rmtsweep.commands import report

        report.main(Namespace(archive=str(archive.location), output=None, arguments=[]))
    everything = summarise(archive) if len(run.sweeps) > 1 else summary
    return not everything.failures()
