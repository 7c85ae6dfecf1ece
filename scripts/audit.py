"""Hold every prediction against trials, at points drawn from the whole schema, and exit 1 if a target is missed.

    python -m scripts.audit SEED [--cells 3000] [--processes 1] [--data FOLDER] [--cache FOLDER] [NAME=VALUE,... ...]

A cell is one measure at one point, and at one value of its path. A miss is the distance from the mean of the trials,
less two of its standard errors. NAME=VALUE,... narrows what is drawn for `data`, `model`, `measure` or any parameter.
MNIST and EEG are drawn only with --data, which holds mnist/ and EEG.mat. --cache keeps what the trials gave.
"""

import argparse
import hashlib
import inspect
import pickle
import sys
import tempfile
import time
from collections import Counter
from contextlib import nullcontext, suppress
from functools import partial
from itertools import count
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets

from rmtsweep.core.errors import InputError
from rmtsweep.core.variables import FAILED
from rmtsweep.data.gaps import GAPS
from rmtsweep.sweep.resolve import fresh_sweep, parse
from rmtsweep.theory import bounds
from rmtsweep.theory.law import Law
from rmtsweep.theory.probe import law_miss
from rmtsweep.trial.catalogue import MEASURES, MODELS, SOURCES
from rmtsweep.trial.unit import Unit
from rmtsweep.trial.worker import run_units

# These are drawn evenly on a logarithmic scale. Any other number is drawn around its default.
RANGES = {
    "n": (64, 400),
    "p": (32, 400),
    "k": (2, 8),
    "imbalance": (1, 8),
    "mean_gap": (1.5, 12),
    "trace_gap": (0.5, 8),
    "correlation": (0.1, 0.9),
    "decay": (0.1, 1.5),
    "spike": (0.5, 30),
    "dof": (3, 12),
    "bandwidth": (0.1, 10),
    "width": (32, 1024),
    "weight_scale": (0.3, 4),
    "depth": (1, 4),
    "embedding": (1, 6),
    "n_test": (100, 400),
    "labelled": (8, 60),
    "target_noise": (0.1, 1),
    "ridge": (1e-3, 10),
    "time": (0.01, 1000),
    "unlabelled_weight": (0.05, 0.99),
}
# The chance that a parameter leaves its default, and the weight of a source or a model.
CHANCES = {"n": 1, "p": 1, "classes": 1, "activation": 1, "bandwidth": 1, "mean_gap": 0.85, "normalize": 0.6}
CHANCES |= {"twin": 0.1, "dof": 1, "profile": 1, "decay": 0.2, "spike": 0.2, "correlation": 0.2}
WEIGHTS = {"gmm": 50, "random_features": 9, "distance_kernel": 4, "inner_product": 2}
FILES = {"mnist": "mnist", "eeg": "EEG.mat"}
# A point with the learners gives several cells, and costs as much.
LEARNING, PATH = 0.12, 2
# An accuracy that is this far above chance contradicts a threshold that is not passed.
WELL_ABOVE = 0.15


def skewed(rng, n, p, label):
    return (rng.exponential(size=(n, p)) - 1 + 3 * (np.arange(p) == label)) / np.sqrt(p)


def data_of(name, rng, folder):
    """Return the `data` of a config for a source, and the labels of its classes if it is stored."""
    if name in ("file", "array"):
        moons = datasets.make_moons(2000, noise=0.08, random_state=0)
        x, y = moons if rng.random() < 0.5 else datasets.load_breast_cancer(return_X_y=True)
        if name == "array":
            return (x, y), [0, 1]
        path = Path(tempfile.gettempdir()) / f"rmtsweep-audit-{len(x)}.npz"
        if not path.exists():
            np.savez(path, X=x, y=y)
        return {"name": name, "path": str(path)}, [0, 1]
    options = {"function": skewed} if name == "function" else {}
    options |= {"layout": "crossed"} if name == "gmm" and rng.random() < 0.05 else {}
    options |= {"path": str(Path(folder) / FILES[name])} if name in FILES else {}
    return {"name": name} | options, range(1, 6) if name == "eeg" else range(10)


def value_of(parameter, rng, labels):
    """Draw one value of a parameter, from its range or else from what its parser accepts."""
    if parameter.name == "classes":
        return "+".join(map(str, sorted(rng.choice(labels, min(rng.choice([2, 2, 3, 5]), len(labels)), replace=False))))
    if names := inspect.getclosurevars(parameter.parse).nonlocals.get("valid"):
        return names[rng.integers(len(names))]
    if isinstance(parameter.default, bool):
        return not parameter.default
    typical = abs(parameter.default) or 1 if isinstance(parameter.default, int | float) else 3
    for _ in range(100):
        value = np.exp(rng.uniform(*np.log(RANGES.get(parameter.name, (typical / 10, typical * 3)))))
        signs = [1] if parameter.name in RANGES else rng.permutation([1, 1, -1]).tolist()
        for candidate in (signs[0] * float(f"{value:.3g}"), round(value)):
            with suppress(InputError):
                return parameter.parse(parameter.name, candidate)
    raise ValueError(f"no value of {parameter.name} was found; give it a range")


def study_of(settings):
    [study] = (sweep := fresh_sweep(parse([], settings))).studies
    assert sweep.costs
    return study


def draw(rng, only, folder):
    """Draw the settings of one point. They may be refused."""

    def pick(kind, names):
        names = only.get(kind, names)
        weights = np.array([WEIGHTS.get(name, 1) for name in names])
        return str(rng.choice(names, p=weights / weights.sum()))

    source, model = pick("data", [name for name in SOURCES if folder or name not in FILES]), pick("model", list(MODELS))
    learners = [one.implied_by[0] for one in MEASURES.values() if "theory" in one.implied_by]
    measures = ["spectrum", "clustering" if MODELS[model]({}).embeds else "overlap"]
    measures = [*only.get("measure", learners if rng.random() < LEARNING else measures), "theory"]
    data, labels = data_of(source, rng, folder)
    owners = [MODELS[model]({}), *(MEASURES[name] for name in measures)]
    parameters = {one.name: one for one in SOURCES[source].declared()}
    parameters |= {one.name: one for owner in owners for one in owner.parameters}
    grid = {}
    for name, one in parameters.items():
        if name in only:
            grid[name] = only[name] if one.is_path else pick(name, [])
        elif one.is_path:
            grid[name] = sorted({value_of(one, rng, labels) for _ in range(PATH)})
        elif not one.instead_of and rng.random() < CHANCES.get(name, 0.35):
            grid[name] = value_of(one, rng, labels)
    if "classes" in grid and "p" not in only:
        del grid["p"]
    if float(grid.get("correlation", 0)) and float(grid.get("spike", 0)) and "p" not in only:
        # Their covariances are dense, and cost p³.
        grid["p"] = min(grid["p"], 64)
    return {"data": data, "model": model, "measures": measures, "grid": grid}


def point(seed, number, only, folder):
    """Return the settings and the study of a point that is not refused."""
    rng = np.random.default_rng([seed, number])
    for _ in range(100):
        settings = draw(rng, only, folder) | {"seed": seed}
        try:
            return settings, study_of(settings)
        except InputError as error:
            refusal = error
    raise refusal


def computed(study, names, repeats):
    """Return the cells of these measures at the study's one point."""
    unit = Unit(study.populations.point(0), [study.settings.point(0)], range(repeats), tuple(names), batch=repeats)
    return run_units([study], [unit])[0].cells


def measured(study, repeats):
    """Return each variable of the trials, with the repeats along its first axis."""
    cells = computed(study, [name for name, one in study.measures.items() if not one.per_point], repeats)
    return {name: values for one in cells.values() for name, values in one.values.items()}


def row(kind, name, prediction, trials):
    """Compare one prediction with its trials. An accuracy's miss is in points, and any other is a share of the mean."""
    mean, error = trials.mean(), trials.std(ddof=1) / np.sqrt(len(trials))
    # A relative miss has no meaning where an error is all but zero, for targets of unit size.
    unit = {"accuracy": 0.01, "error": max(mean, 0.01), "eigenvalue": abs(mean) or 1.0}.get(kind, 1.0)
    miss = np.maximum(abs(prediction - mean) - 2 * error, 0) / unit
    return {"kind": kind, "name": name, "predicted": prediction, "measured": mean, "miss": miss}


def spectral_rows(found, seen, population, note):
    """Yield the rows of the law, of the eigenvalues above it, and of the thresholds."""
    found = {name: values[~np.isnan(values)] for name, values in found.items()}
    spectra = np.sort(seen.get("eigenvalues", np.array([[np.nan]])), axis=1)[:, ::-1]
    if spectra.size and np.isfinite(spectra).all():
        support, isolated = found["predicted_support"], found["predicted_isolated_eigenvalues"]
        atoms, miss = (found["predicted_atoms"], found["predicted_atom_masses"]), np.nan
        above = isolated[isolated > np.append(support, atoms[0]).max(initial=-np.inf)]
        if support.size or atoms[0].size:
            law = Law(found["density_abscissa"], found["predicted_density"], support.reshape(-1, 2), *atoms)
            # The law is that of the bulk, also where the eigenvalues above it are withheld. Those may be an eighth.
            is_withheld = "eigenvalues" in note and not isolated.size
            apart = spectra.mean(axis=0)[: spectra.shape[1] // 8] if is_withheld else above
            miss = law_miss(law, apart, spectra, population.k)
        yield {"kind": "law", "name": "predicted_density", "predicted": miss, "miss": miss}
        for place, trials in zip(above, spectra.T, strict=False):
            yield row("eigenvalue", "predicted_isolated_eigenvalues", place, trials)
    if np.isfinite(trials := seen.get("accuracy", np.array([np.nan]))).all() and trials.size:
        chance = bounds.chance(population.sizes)
        for gap in (gap.name for gap in GAPS if gap.name in population.values):
            threshold = found[f"{gap}_threshold"].sum() if found[f"{gap}_threshold"].size else np.nan
            one = row("threshold", f"{gap}_threshold", chance, trials)
            contradicted = abs(population.values[gap]) < threshold and one["measured"] > chance
            yield one | {"predicted": threshold, "miss": one["miss"] * contradicted}


def compared(study, seen):
    """Return a row for each value that the trials have and the theory could have."""
    learns = any(one.implied_by for one in study.measures.values())
    names = [name for name, one in study.measures.items() if one.per_point and bool(one.implied_by) == learns]
    rows = []
    for name, cells in computed(study, names, 1).items():
        found, own = {key: values[0] for key, values in cells.values.items()}, []
        if "largest_eigenvalue" in (one.predicts for one in cells.variables) and "eigenvalues" in seen:
            seen = seen | {"largest_eigenvalue": seen["eigenvalues"].max(axis=1)}
        for one in (one for one in cells.variables if any(map(one.is_prediction_of, seen))):
            kind = "eigenvalue" if "eigenvalue" in one.name else "error" if one.less_is_better else "overlap"
            predictions = np.append(found[one.name], np.full(seen[one.predicts][0].size, np.nan))
            for index, trials in enumerate(seen[one.predicts].reshape(len(seen[one.predicts]), -1).T):
                if np.isfinite(trials).all():
                    kind = "accuracy" if one.unit == "%" else kind
                    own.append(row(kind, one.name, predictions[index], trials) | {"cell": index * learns})
        if "predicted_density" in found:
            own += [one | {"cell": 0} for one in spectral_rows(found, seen, study.population(0), cells.notes[0])]
        failed = cells.status[0] == FAILED
        rows += [one | {"measure": name, "note": cells.notes[0], "failed": failed} for one in own]
    return rows


def audited(seed, only, folder, cache, repeats, number):
    """Return the rows of one point."""
    start = time.process_time()
    settings, study = point(seed, number, only, folder)
    source = study.source.name
    words = {"data": source, **{key: value for key, value in study.source.identity.items() if value == "crossed"}}
    text = " ".join(
        f"{key}={value}" for key, value in (words | {"model": settings["model"]} | settings["grid"]).items()
    )
    key = hashlib.sha256(f"{seed} {number} {repeats} {text} {settings['measures']}".encode()).hexdigest()[:20]
    if cache and (cache / key).exists():
        seen = pickle.loads((cache / key).read_bytes())
    else:
        seen = measured(study, repeats)
        if cache:
            (cache / key).write_bytes(pickle.dumps(seen))
    rows, width = compared(study, seen), settings["grid"].get("width", "inf")
    one_layer = width != "inf" and int(settings["grid"].get("depth", 1)) == 1
    common = {"point": number, "source": source, "settings": text, "one_layer": one_layer}
    return [one | common | {"seconds": time.process_time() - start} for one in rows]


def table(seed, cells, only, folder=None, cache=None, repeats=10, processes=1):
    """Return the rows of as many points as make this many cells."""
    work, rows, seen = partial(audited, seed, only, folder, cache, repeats), [], set()
    with get_context("spawn").Pool(processes) if processes > 1 else nullcontext() as pool:
        for start in count(0, 64):
            for found in (pool.imap if pool else map)(work, range(start, start + 64)):
                rows += found
                seen |= {(one["point"], one["measure"], one["cell"]) for one in found}
                if len(seen) >= cells:
                    return pd.DataFrame(rows)
            if not seen:
                raise InputError("none of these points has a measurement")
    return None


def verdicts(rows):
    """Yield each figure, as its text and whether it meets its target."""

    def share(text, marks, least=0.0, most=1.0):
        target = f"at least {least:.1%}" if least else f"at most {most:.1%}" if most < 1 else "no target"
        part = marks.mean() if len(marks) else least
        figure = f"{marks.sum()} of {len(marks)}, {part:.1%}" if len(marks) else "none drawn"
        return f"{text}: {figure} ({target})", least <= part <= most

    given = rows.dropna(subset="predicted")
    accuracies, sizes = given.query("kind == 'accuracy'"), given.query("kind in ('eigenvalue', 'error')")
    mixtures = rows.query("source == 'gmm' and kind == 'accuracy'")
    yield share("accuracies over 10 points off", accuracies.miss > 10, most=0.005)
    yield share("accuracies over 15 points off", accuracies.miss > 15, most=0)
    yield share("the mixtures' accuracies that are predicted", mixtures.predicted.notna(), least=0.8)
    yield share("eigenvalues and errors within 20 %", sizes.miss <= 0.2, least=0.99)
    yield share("eigenvalues and errors off by half", sizes.miss >= 0.5, most=0)
    yield share("thresholds contradicted", given.query("kind == 'threshold'").miss > WELL_ABOVE, most=0)
    cells = rows.drop_duplicates(["point", "measure", "cell"])
    yield share("cells that break a bound", cells.note.str.contains(bounds.BREACH), most=0)
    yield share("cells whose theory fails", cells.failed)
    yield share("laws over 15 % off", given.query("kind == 'law'").miss > 0.15)
    for name, part in rows.query("measure != 'theory'").groupby("measure"):
        has = part.groupby(["point", "cell"]).agg({"predicted": "count", "source": "first", "one_layer": "first"})
        yield share(f"{name}: the mixtures' cells predicted", has.query("source == 'gmm'").predicted > 0, least=0.75)
        if name == "ridge_theory":
            real = has[has.source.isin(list(FILES)) & has.one_layer].predicted > 0
            yield share(f"{name}: MNIST and EEG cells predicted, at one finite layer", real, least=0.9)
        own = part.dropna(subset="predicted")
        near = own.miss <= np.where(own.kind == "accuracy", 3, 0.1)
        yield share(f"{name}: within 3 points or 10 %", near, least=0.95)
        yield share(f"{name}: over 10 points off", own.query("kind == 'accuracy'").miss > 10, most=0)


def report(rows):
    """Print the figures, and return whether all meet their targets."""
    far = rows.miss > rows.kind.map({"accuracy": 10, "eigenvalue": 0.5, "error": 0.5, "threshold": WELL_ABOVE})
    for one in rows[far].itertuples():
        print(f"{one.name} {one.predicted:.3g}, measured {one.measured:.3g}: {one.settings}")
    cells = rows.drop_duplicates(["point", "measure", "cell"])
    print(
        f"\n{len(cells)} cells at {rows.point.nunique()} points, in {rows.groupby('point').seconds.max().sum():.0f} s"
    )
    for reason, times in Counter(reason for note in cells.note if note for reason in note.split("; ")).most_common(12):
        print(f"{times:5} {reason}")
    print("\nvariable: predicted of all; the median, the 95th percentile and the largest miss")
    for (name, kind), part in rows.groupby(["name", "kind"]):
        misses = part.dropna(subset="predicted").miss.quantile([0.5, 0.95, 1])
        print(f"{name}: {part.predicted.count()} of {len(part)};", *(f"{one:.2f}" for one in misses), f"({kind})")
    found = list(verdicts(rows))
    print("", *(f"{'pass' if met else 'FAIL'}  {text}" for text, met in found), sep="\n")
    return all(met for _, met in found)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("seed", type=int)
    parser.add_argument("only", nargs="*", metavar="NAME=VALUE,...")
    parser.add_argument("--cells", type=int, default=3000)
    parser.add_argument("--repeats", type=int, default=10)
    parser.add_argument("--processes", type=int, default=1)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--cache", type=Path)
    parser.add_argument("--rows", type=Path, help="a CSV file for every comparison")
    args = parser.parse_intermixed_args()
    only = {name: values.split(",") for name, values in (word.split("=") for word in args.only)}
    if args.cache:
        args.cache.mkdir(parents=True, exist_ok=True)
    rows = table(args.seed, args.cells, only, args.data, args.cache, args.repeats, args.processes)
    if args.rows:
        rows.to_csv(args.rows, index=False)
    return 0 if report(rows) else 1


if __name__ == "__main__":
    sys.exit(main())
