"""Find the samples, the labels or the mixture among the named arrays of a file."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import InputError, unknown
from rmtsweep.readers.contents import Moments, Samples, checked_moments, is_symmetric, real_array
from rmtsweep.readers.labels import checked_labels
from rmtsweep.readers.options import NONE, FileOptions, column_index

# Each is loaded on demand, so that an unreadable one that nobody wants does no harm.
Variables = Mapping[str, Callable[[], Array]]


def contents_of_variables(
    variables: Variables, options: FileOptions, usual_layout: str | None, labels: Array | None
) -> Samples | Moments:
    """Return the samples or the mixture among the named arrays.

    `usual_layout` is the value of `samples_in` that holds where no labels show it. `labels` are from another file.
    """
    moments = {"means", "covariances"}
    if options.x_array is not None or _called("X", variables) or not moments & variables.keys() or labels is not None:
        return samples_of_variables(variables, options, usual_layout, labels)
    if absent := moments - variables.keys():
        raise InputError(f"a mixture needs the array {absent.pop()} too; for samples, name them with data.x_array=NAME")
    options.forbid(("label_column", "samples_in", "y_array", "task"), "a mixture given by means and covariances")
    return checked_moments(variables["means"](), variables["covariances"]())


def samples_of_variables(
    variables: Variables, options: FileOptions, usual_layout: str | None, labels: Array | None = None
) -> Samples:
    x_name = _x_name(variables, options)
    stored = real_array(x_name, variables[x_name]())
    if stored.ndim < 2:
        raise InputError(f"{x_name} has shape {stored.shape}; it needs one axis of samples and one of features")
    if options.samples_in is None and is_symmetric(stored):
        options = replace(options, samples_in="rows")
    layout = options.samples_in or usual_layout
    y_name = _y_name(variables, x_name, options, layout) if labels is None else "data.labels"
    if y_name is None:
        if layout is None:
            raise _ambiguous_layout(x_name, stored)
        return _split_label_column(_in_rows(stored, layout), x_name, options)
    y = labels_of_vector(y_name, variables[y_name](), options.task) if labels is None else labels
    counts = {"rows": stored.shape[0], "columns": stored.shape[-1]}
    layouts = [one for one, count in counts.items() if count == y.size and options.samples_in in (None, one)]
    if not layouts:
        setting = f" and data.samples_in={options.samples_in}" if options.samples_in else ""
        raise InputError(f"{y_name} has {y.size} labels, but {x_name} has shape {stored.shape}{setting}")
    if len(layouts) > 1:
        raise _ambiguous_layout(x_name, stored)
    return Samples(_in_rows(stored, layouts[0]), y)


def labels_of_variables(variables: Variables, options: FileOptions) -> Array:
    """Return the labels in a file that is given for them alone."""
    name = options.y_array or _called("y", variables) or (next(iter(variables)) if len(variables) == 1 else None)
    if name is None:
        raise InputError(f"no array is called y; among {_names(variables)}, name the labels with data.y_array=NAME")
    return labels_of_vector(name, variables[_existing("y_array", name, variables)](), options.task)


def labels_of_vector(name: str, y: Array, task: str | None) -> Array:
    if y.size == 0 or y.size != max(y.shape, default=1):
        raise InputError(f"{name} has shape {y.shape}; labels must be a vector, with one for each sample")
    return checked_labels(y.ravel(), lambda sample: f"{name}[{sample}] (counting from 0)", task)


def _called(usual: str, variables: Variables) -> str | None:
    return next((name for name in (usual, usual.swapcase()) if name in variables), None)


def _x_name(variables: Variables, options: FileOptions) -> str:
    if not variables:
        raise InputError("the file holds no arrays")
    if options.x_array is not None:
        return _existing("x_array", options.x_array, variables)
    if len(variables) == 1:
        return next(iter(variables))
    if name := _called("X", variables):
        return name
    raise InputError(
        f"no array is called X; among {_names(variables)}, name the samples with data.x_array=NAME "
        "and the labels with data.y_array=NAME"
    )


def _y_name(variables: Variables, x_name: str, options: FileOptions, layout: str | None) -> str | None:
    if options.y_array not in (None, NONE) and options.label_column is not None:
        raise InputError("data.y_array and data.label_column both say where the labels are; give one of them")
    if options.y_array == NONE or options.label_column is not None:
        return None
    if options.y_array is not None:
        return _existing("y_array", options.y_array, variables)
    others = {name: load for name, load in variables.items() if name != x_name}
    if others and not _called("y", others):
        raise InputError(
            f"no array is called y; among {_names(others)}, name the labels with data.y_array=NAME, "
            f"or set data.label_column=none{'' if layout else ' data.samples_in=rows (or columns)'}"
        )
    return _called("y", others)


def _existing(field: str, name: str, variables: Variables) -> str:
    if name not in variables:
        raise unknown(f"array in data.{field}:", name, variables)
    return name


def _names(variables: Variables) -> str:
    return ", ".join(sorted(variables)[:20])


def _ambiguous_layout(name: str, stored: Array) -> InputError:
    return InputError(
        f"{name} has shape {stored.shape}, and its samples could lie along the first axis or the last; "
        "set data.samples_in=rows or data.samples_in=columns"
    )


def _in_rows(stored: Array, layout: str) -> Array:
    x = stored if layout == "rows" else np.moveaxis(stored, -1, 0)
    return np.ascontiguousarray(x.reshape(len(x), -1))


def _split_label_column(x: Array, name: str, options: FileOptions) -> Samples:
    if options.label_column == NONE:
        return Samples(x, None)
    if options.label_column is None:
        _refuse_hidden_labels(x, name)
        return Samples(x, None)
    if isinstance(options.label_column, str):
        raise InputError(
            f"data.label_column={options.label_column} is a name, but the columns of {name} have only positions; "
            "give one, or in a file of arrays name the labels with data.y_array=NAME"
        )
    column = column_index("label_column", options.label_column, x.shape[1])
    if x.shape[1] == 1:
        raise InputError(f"{name} has no column besides data.label_column={options.label_column}")
    labels = checked_labels(x[:, column], lambda sample: f"sample {sample + 1} of {name}", options.task)
    return Samples(np.ascontiguousarray(np.delete(x, column, axis=1)), labels)


def _refuse_hidden_labels(x: Array, name: str) -> None:
    whole = (x == np.rint(x)).all(axis=0) & (x != x[0]).any(axis=0)
    for position, column in ((-1, -1), (1, 0)):
        if whole[column] and 2 * whole.sum() <= len(whole):
            raise InputError(
                f"column {column % len(whole) + 1} of {name} holds whole numbers, unlike most others; if they are "
                f"labels set data.label_column={position}, and if they are a feature data.label_column=none"
            )
