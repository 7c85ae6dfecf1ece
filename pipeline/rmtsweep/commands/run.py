"""The command `rmtsweep run`."""

from argparse import Namespace

from rmtsweep.commands import plan
from rmtsweep.running.run import Run
from rmtsweep.summary.text import summary_text
from rmtsweep.summary.totals import summarise
from rmtsweep.sweep.resolve import parse


def main(options: Namespace) -> bool:
    if options.cfg:
        return plan.main(options)
    arguments = parse(options.arguments, config_dir=options.config_dir)
    run = Run(arguments, options.output, options.reuse, replace=options.replace)
    archive, request = run.execute(options.command)
    summary = summarise(archive, request, run.tallied)
    print(summary_text(summary), *run.notices, sep="\n")
    if arguments.experiment == "quickstart":
        from rmtsweep.commands import report

        report.main(Namespace(archive=str(archive.location), output=None, arguments=[]))
    everything = summarise(archive, None, run.tallied) if len(run.sweeps) > 1 else summary
    return not (everything.failures() or everything.damaged)
