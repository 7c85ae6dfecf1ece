"""Pinned values for each version of each measure.

If this fails, a stored number has moved. Raise the measure's `version`, so that old archives are not extended with
unlike results, and pin the new version with `python -m tests.test_numerics`. A version's file is never written again.
"""

import json
from pathlib import Path

import numpy as np
import pytest

from rmtsweep.core.streams import probe
from rmtsweep.data.gmm import NOISES
from rmtsweep.models.activations import ACTIVATIONS
from rmtsweep.trial.unit import Unit
from rmtsweep.trial.worker import run_units
from tests.support import defined

PINS = Path(__file__).with_name("pins")
BASE = ["grid.n=40", "grid.p=24", "seed=7"]
GAPS = "grid.mean_gap=3 grid.trace_gap=2"
EVERY = "measures=[spectrum,clustering,eigenvectors,statistics,bayes,distances,equivalent,theory]"
CASES = [
    f"{GAPS} grid.correlation=0.4 grid.k=3 grid.imbalance=2 {EVERY}",
    f"{GAPS} model=distance_kernel grid.bandwidth=0.8 {EVERY}",
    f"{GAPS} model=sample_covariance measures=[spectrum,theory]",
    f"{GAPS} grid.width=12 grid.depth=2 grid.weight_scale=1.5 measures=[spectrum,clustering,width]",
    f"{GAPS} grid.depth=3 grid.normalize=laplacian grid.clustering=em",
    f"{GAPS} data.layout=crossed grid.normalize=none grid.clustering=kmeans_oracle",
    f"{GAPS} grid.n=600 grid.embedding=2 measures=clustering",
    "grid.k=6",
    f"{GAPS} grid.k=3 grid.width=30 grid.target_noise=0.5 grid.ridge=[0.01,1] measures=ridge",
    "data=digits grid.classes=3+8 grid.target=linear grid.normalize=none grid.ridge=1 measures=[ridge,ridge_theory]",
    "grid.mean_gap=3 grid.p=64 grid.width=100 grid.ridge=[0.01,1] measures=ridge_theory",
    f"{GAPS} grid.k=3 grid.width=30 grid.ridge=[0.01,1] measures=[logistic,gradient_flow,semi_supervised]",
    "grid.mean_gap=3 grid.p=64 measures=[logistic_theory,gradient_flow_theory,semi_supervised_theory] "
    "grid.labelled=12 grid.unlabelled_weight=0.5",
    f"{GAPS} model=inner_product grid.activation=tanh measures=[spectrum,clustering,theory]",
    f"{GAPS} model=distance_kernel grid.profile=cauchy measures=[spectrum,statistics,theory]",
    "model=sample_covariance grid.decay=0.5 grid.spike=9 measures=[spectrum,overlap,tracy_widom,theory]",
    f"{GAPS} grid.width=64 grid.depth=2 grid.normalize=laplacian measures=theory",
    f"{GAPS} grid.depth=3 grid.normalize=laplacian measures=equivalent",
    "data=digits grid.classes=3+8 grid.n=80 measures=[statistics,bayes,theory]",
    f"{GAPS} grid.n=96 grid.p=200 grid.k=3 grid.normalize=laplacian measures=[theory,limit]",
    f"{GAPS} grid.n=96 grid.p=200 grid.width=64 grid.depth=2 measures=[theory,limit]",
    f"{GAPS} data=generator",
    f"{GAPS} data=generator grid.twin=true",
    "data=digits grid.classes=3+8",
    "data=digits grid.classes=3+8 grid.p=64 grid.twin=true",
    *(f"{GAPS} grid.activation={name} measures=[spectrum,statistics]" for name in ACTIVATIONS),
    *(f"{GAPS} grid.correlation=0.4 grid.noise={name} measures=spectrum" for name in NOISES),
]


def computed(case):
    """By pin file, for each variable: its tolerance, and its first value, sum of magnitudes and count in repeat 1."""
    [study] = defined(*BASE, *case.split()).studies
    unit = Unit(study.populations.point(0), [study.settings.point(0)], [1], tuple(study.measures))
    files = {}
    for name, cells in run_units([study], [unit])[0].cells.items():
        # At so small a size, the theory withholds some of its values.
        assert cells.status[0] == 1 or (name, cells.status[0]) == ("theory", 3), cells.notes[0]
        values = files[PINS / f"{name}-{study.measures[name].version}.json"] = {}
        for variable in cells.variables:
            present = cells.values[variable.name][np.isfinite(cells.values[variable.name])].astype(float)
            values[variable.name] = variable.tolerance, [present[:1].sum(), np.abs(present).sum(), present.size]
    return files


@pytest.mark.parametrize("case", CASES)
def test_no_number_has_moved(case):
    for file, values in computed(case).items():
        pinned = json.loads(file.read_text())[case]
        assert pinned.keys() == values.keys()
        for name, (tolerance, found) in values.items():
            np.testing.assert_allclose(found, pinned[name], rtol=tolerance, atol=tolerance, err_msg=name)


def test_numpys_streams_are_those_pinned():
    assert probe() == json.loads((PINS / "streams.json").read_text())


def write(file, pins):
    lines = [f"{json.dumps(case)}: {json.dumps(values)}" for case, values in pins.items()]
    file.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    new = {}
    for case in CASES:
        for file, values in computed(case).items():
            if not file.exists():
                new.setdefault(file, {})[case] = {name: found for name, (_, found) in values.items()}
    for file, pins in new.items():
        write(file, pins)
