"""Turn labels into classes with one spelling, whatever type the file gave them, or into real targets."""

import unicodedata
from collections.abc import Callable

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import InputError
from rmtsweep.readers.fields import is_missing, is_number, to_number, to_numbers
from rmtsweep.readers.options import REGRESSION

# Numbers of which more than this many occur only once are not taken for classes unasked.
_LONE_VALUES = 10


def checked_labels(values: Array, place: Callable[[int], str], task: str | None) -> Array:
    """Return a string for each label of a vector, or for regression a number.

    `place` says where the label of a sample stands in the file.
    """
    if values.dtype.kind not in "biufSU":
        raise InputError(f"{place(0)}: labels must be real numbers or text, not {values.dtype}")
    text = np.char.decode(values, "utf-8") if values.dtype.kind == "S" else values.astype(str)
    distinct, inverse, counts = np.unique(np.char.strip(text), return_inverse=True, return_counts=True)
    missing = np.array([is_missing(label) for label in distinct])[inverse]
    if values.dtype.kind == "f":
        missing |= np.isinf(values)
    if missing.any():
        sample = int(np.argmax(missing))
        raise InputError(f"{place(sample)}: the label is missing ({str(text[sample])!r}); every sample needs one")
    if task == REGRESSION:
        targets = values.astype(float) if values.dtype.kind in "biuf" else to_numbers(distinct.astype(object))[inverse]
        for sample in np.flatnonzero(~np.isfinite(targets)).tolist():
            raise InputError(f"{place(sample)}: data.task=regression needs real targets, not {str(text[sample])!r}")
        return targets
    if task is None and _are_measurements(distinct, counts):
        raise InputError(
            f"{place(0)}: labels such as {str(text[0])!r} look like measurements; set data.task=regression "
            "if they are real targets, or data.task=classes if each value is a class"
        )
    labels = np.array([_spelling(str(label)) for label in distinct])[inverse]
    _refuse_typos(labels, place)
    return labels


def _are_measurements(distinct: Array, counts: Array) -> bool:
    """Return whether labels, which occur so many times each, are numbers that seldom repeat."""
    fractions = any(is_number(label) and not to_number(label).is_integer() for label in distinct)
    lone = sum(map(is_number, distinct[counts == 1]))
    return lone > _LONE_VALUES or (fractions and 2 * len(distinct) > counts.sum())


def _refuse_typos(labels: Array, place: Callable[[int], str]) -> None:
    """Refuse one "Cat" or "cat." among many "cat", which would add a class.

    Short labels, such as A and a, may well differ in that way.
    """
    distinct, first, counts = np.unique(labels, return_index=True, return_counts=True)
    usual: dict[str, str] = {}
    for at in np.argsort(-counts, kind="stable"):
        label = str(distinct[at])
        plain = unicodedata.normalize("NFKC", label).casefold().rstrip(".")
        if usual.setdefault(plain, label) != label and counts[at] == 1 and len(plain) > 2:
            raise InputError(
                f"{place(int(first[at]))}: the label {label!r} occurs once and looks like {usual[plain]!r}; "
                "spell them alike, or rename one"
            )


def _spelling(label: str) -> str:
    # Digits stay as they are, so that neither 01 and 1 nor two long codes become one class.
    if label.isdigit() or not is_number(label):
        return unicodedata.normalize("NFC", label)
    value = to_number(label)
    return str(int(value)) if value.is_integer() else str(value)
