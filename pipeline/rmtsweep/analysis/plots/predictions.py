"""What a plot says of the predictions that it shows, or lacks."""

import numpy as np
import xarray as xr

from rmtsweep.core.variables import PENDING

# All that `caveats` reads.
VARIABLES = ("theory_status", "theory_note", "regime_departure")


def caveats(dataset: xr.Dataset) -> list[str]:
    if "theory_note" not in dataset:
        return []
    reasons = dict.fromkeys(np.ravel(dataset["theory_note"].values).tolist())
    said = [f"Where a prediction is missing: {reason}." for reason in reasons if reason]
    if "theory_status" in dataset and (dataset["theory_status"].values == PENDING).any():
        said.append("Some predictions have not been computed.")
    if "regime_departure" in dataset and (dataset["regime_departure"].values > 1).any():
        said.append("Some of this data is outside the theory's regime, where predictions may be far off.")
    return said
