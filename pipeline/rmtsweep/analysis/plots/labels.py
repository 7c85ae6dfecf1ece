"""What a figure calls variables, axes and values, as text for Matplotlib.

The words and the symbols are the archive's, and are shown as they are. A user's `labels` may hold mathematics.
"""

import re
import textwrap
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import xarray as xr

from rmtsweep.analysis.points import declaration, is_numeric, label_of, spell

_SUBSCRIPTS = {ord(low): f"_{{{digit}}}" for digit, low in enumerate("₀₁₂₃₄₅₆₇₈₉")}


def literal(text: str, width: int = 24, lines: int = 3) -> str:
    """Wrap text so that Matplotlib shows it as it is: not as mathematics, and not hidden from a legend."""
    wrapped = "\n".join(textwrap.wrap(text, width, max_lines=lines, placeholder="…", break_on_hyphens=False))
    return (" " if wrapped.startswith("_") else "") + wrapped.replace("$", r"\$")


def _mathematics(symbol: str) -> str:
    """Set a symbol in italics, unless Matplotlib could read some of it as a command."""
    if not re.fullmatch(r"([^\0-\x7f]|[A-Za-z0-9 +*/,.()|-])+", symbol):
        return literal(symbol)
    upright = re.sub("[a-z]{2,}", r"\\mathrm{\g<0>}", symbol)
    return "$" + re.sub(r"√([A-Za-z])", r"\\sqrt{\1}", upright).translate(_SUBSCRIPTS) + "$"


def with_labels(dataset: xr.Dataset, labels: Mapping[Any, str] | None) -> xr.Dataset:
    """Attach a user's labels to a dataset, so that every selection from it has them."""
    return dataset.assign_attrs(labels={spell("", key): text for key, text in (labels or {}).items()})


def relabelled(dataset: xr.Dataset, key: str, default: str) -> str:
    return dataset.attrs.get("labels", {}).get(key, default)


def variable_label(dataset: xr.Dataset, name: str, *, unit: bool = True) -> str:
    variable = declaration(dataset, name)
    return relabelled(dataset, name, literal(variable.title(unit=unit), 35))


def axis_label(dataset: xr.Dataset, name: str) -> str:
    words, symbol = label_of(dataset, name)
    return relabelled(dataset, name, f"{literal(words, 35)} {_mathematics(symbol)}".strip())


def number_label(word: str) -> str:
    """Write a number that is very small or very large with a power of ten. A word, such as "all", stays."""
    if not re.fullmatch(r"-?[\d.]+(e[-+]\d+)?", word):
        return word.replace("inf", "∞")
    if "e" not in word and not 0 < abs(float(word)) < 1e-3:
        return word.replace("-", "−")
    factor, power = f"{Decimal(word):e}".split("e")
    return "$" + ("" if factor == "1" else rf"{factor}\times") + f"10^{{{int(power)}}}$"


def value_label(dataset: xr.Dataset, name: str, word: str, width: int = 32) -> str:
    is_number = name in dataset.coords and is_numeric(dataset, name)
    return relabelled(dataset, word, number_label(word) if is_number else literal(word, width))


def setting_label(dataset: xr.Dataset, name: str, word: str) -> str:
    """Write a setting as "N = 256". A case's label speaks for itself."""
    words, symbol = label_of(dataset, name)
    key = relabelled(dataset, name, _mathematics(symbol) or literal(words, 40))
    return ("" if name == "case" else f"{key} = ") + value_label(dataset, name, word)


def settings_label(dataset: xr.Dataset, settings: Mapping[str, str], width: int) -> str:
    """Join settings into lines of about this many letters. A line never breaks within mathematics."""
    lines: list[str] = []
    for name, word in settings.items():
        text = setting_label(dataset, name, word)
        if lines and len(re.sub(r"\\[a-z]+|[${}^_]", "", lines[-1] + text)) + 2 <= width:
            lines[-1] += f", {text}"
        else:
            lines.append(text)
    return ",\n".join(lines)
