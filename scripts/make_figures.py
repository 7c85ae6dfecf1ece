"""Draw the figures of the README into results/figures/. Arguments are overrides, such as cluster=serial."""

import sys
import tempfile
from pathlib import Path

import rmtsweep

FOLDER = Path(__file__).parents[1] / "results" / "figures"


def phase_transition(ds):
    return ds.sel(ratio=[0.25, 1, 4]).rmt.plot_curves("accuracy", x="mean_gap", hue="ratio", title=False)


def double_descent(ds):
    return ds.sel(ridge=[0.0001, 0.01, 0.1, 1]).rmt.plot_curves("test_error", x="width", hue="ridge", title=False)


def main(overrides):
    FOLDER.mkdir(parents=True, exist_ok=True)
    for draw in (phase_transition, double_descent):
        path = FOLDER / f"{draw.__name__}.png"
        with tempfile.TemporaryDirectory() as folder:
            ds = rmtsweep.run(f"experiment={draw.__name__}", *overrides, output=Path(folder) / "sweep.zarr")
            draw(ds).figure.savefig(path)
        print(path)


if __name__ == "__main__":
    main(sys.argv[1:])
