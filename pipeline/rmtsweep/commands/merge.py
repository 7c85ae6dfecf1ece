"""`rmtsweep merge`."""

from argparse import Namespace

from rmtsweep.archive.merge import merge_archives


def main(options: Namespace) -> bool:
    print(merge_archives(options.archives, options.output, options.command))
    return True
