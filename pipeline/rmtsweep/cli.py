"""The command line. A command's module is imported only when it is run, so that --help is instant."""

import argparse
import atexit
import gc
import importlib
import os
import re
import sys
from collections.abc import Sequence

from rmtsweep.clusters.interrupts import interruptible, shielded
from rmtsweep.core.errors import InputError, SweepError, unknown
from rmtsweep.core.interface import in_command
from rmtsweep.core.output import forgiving_output

OK, FAILED, BAD_INPUT, INTERRUPTED = 0, 1, 2, 130


def _parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    parser = argparse.ArgumentParser(
        prog="rmtsweep",
        description="Parameter sweeps for random matrix theory in machine learning.",
        epilog="Exit status: 0 all is well; 1 some trials or a check failed; 2 bad input; 130 interrupted.",
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary)

    run = command("run", "compute what is missing, then print a summary")
    plan = command("plan", "trials, memory, time and disk; writes nothing")
    command("list", "experiments, parameters, activations and measures")
    show = command("show", "axes, progress, failures, and means with standard errors")
    report = command("report", "index.html and the figures")
    verify = command("verify", "check every file, and optionally compute trials again")
    merge = command("merge", "join archives that were computed apart")
    export = command("export", "write a .csv, .nc, .mat or .zip")
    select = command("select", "copy a part of an archive")
    advise = command("advise", "which activation and embedding suit this data")

    for one in (show, report, verify, export, select):
        one.add_argument("archive", metavar="ARCHIVE")
    for one in (run, plan, advise):
        one.add_argument(
            "arguments", nargs="*", metavar="FILE.yaml | OVERRIDE", help="as in experiment=quickstart 'grid.n=[64,128]'"
        )
    for one in (report, select):
        one.add_argument("arguments", nargs="*", metavar="OVERRIDE", help="the part to take, as in 'grid.n=[64,128]'")
    for one in (run, plan):
        one.add_argument("-o", "--output", metavar="ARCHIVE", help="a folder or URL (default: under results/)")
        one.add_argument("--from", dest="reuse", metavar="ARCHIVE", help="copy the finished trials of another archive")
        one.add_argument(
            "--replace", action="store_true", help="compute again what an edit of code or data has outdated"
        )
        one.add_argument("-c", "--cfg", choices=["job"], help="print the composed config as YAML, and run nothing")
        one.add_argument("-m", "--multirun", action="store_true", help="changes nothing: a,b is always an axis")
    for one in (run, plan, advise, verify):
        one.add_argument("-cd", "--config-dir", metavar="DIR", help="a folder of your groups, as DIR/cluster/NAME.yaml")
    show.add_argument("--json", action="store_true", help="print every point and the provenance as JSON")
    report.add_argument("-o", "--output", metavar="DIR", help="default: beside the archive")
    verify.add_argument("--recompute", type=int, default=0, metavar="N", help="compute N trials again and compare")
    verify.add_argument(
        "arguments", nargs="*", metavar="FILE.yaml | OVERRIDE", help="data.path=… and functions=…, for --recompute"
    )
    merge.add_argument("archives", nargs="+", metavar="ARCHIVE")
    for one in (merge, select):
        one.add_argument("-o", "--output", required=True, metavar="ARCHIVE")
    export.add_argument("-o", "--output", required=True, metavar="FILE")
    return parser, commands.choices


def _speed_up(words: Sequence[str]) -> None:
    """Shorten the start and the end of a process that runs one command."""
    # Imports make a million objects that are never garbage, and at the exit Python would search them all again.
    gc.disable()
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # By default each of OpenBLAS's threads spins for 2²⁸ cycles after it is loaded, on a core that the imports need.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    # The workers' libraries load beside the driver's on a second core. A config file may yet say that none are needed.
    may_be_local = words[:1] == ["run"] and not any(re.match("-h|--help|--cfg|cluster=(?!local)", one) for one in words)
    if may_be_local and sys.platform == "linux" and len(os.sched_getaffinity(0)) > 1:
        importlib.import_module("rmtsweep.clusters.forking").warm_up()


def _dispatch(words: Sequence[str], *, owns_process: bool) -> int:
    parser, commands = _parsers()
    if not words or words[0].startswith("-"):
        if parser.parse_args(words).version:
            from importlib.metadata import version

            print(f"rmtsweep {version('rmtsweep')}")
            return OK
        parser.print_help(sys.stderr)
        return BAD_INPUT
    if words[0] not in commands:
        raise unknown("command", words[0], commands)
    # Overrides may come before and after the options.
    options = commands[words[0]].parse_intermixed_args(words[1:])
    options.command = ["rmtsweep", *words]
    # A library that is being imported may lose an interrupt, or turn it into an error of its own.
    with interruptible(), shielded():
        command = importlib.import_module(f"rmtsweep.commands.{words[0]}")
    if owns_process:
        gc.freeze()
        gc.enable()
    return OK if command.main(options) else FAILED


@forgiving_output()
@in_command()
def main(words: Sequence[str] | None = None) -> int:
    try:
        if words is None:
            # Before macOS 15, only this keeps Apple's BLAS to one thread, and only if it is set before NumPy loads.
            os.environ["VECLIB_MAXIMUM_THREADS"] = "1"
            _speed_up(sys.argv[1:])
        return _dispatch(sys.argv[1:] if words is None else words, owns_process=words is None)
    except KeyboardInterrupt:
        print("rmtsweep: interrupted; finished trials are kept, and the same command carries on", file=sys.stderr)
        return INTERRUPTED
    except (InputError, SweepError, OSError) as error:
        print(f"rmtsweep: {error}", file=sys.stderr)
        return BAD_INPUT if isinstance(error, InputError) else FAILED
