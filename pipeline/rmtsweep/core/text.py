"""Plain text for the terminal."""

from collections.abc import Sequence


def table(header: Sequence[str], rows: Sequence[Sequence[str]], *, align: str = ">") -> list[str]:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    return [
        "  ".join(f"{cell:{align}{width}}" for cell, width in zip(row, widths, strict=True)).rstrip()
        for row in [header, *rows]
    ]


def printable(line: str) -> str:
    """A line without the control characters by which an archive's text could drive a terminal."""
    return "".join(character if character.isprintable() else " " for character in line)
