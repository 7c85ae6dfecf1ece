"""The Bonn epilepsy recordings (Andrzejak et al., 2001), as Liao and Couillet arranged them."""

from pathlib import Path

from rmtsweep.core.errors import InputError
from rmtsweep.readers.contents import Samples
from rmtsweep.readers.download import download
from rmtsweep.readers.matlab import matlab_variables
from rmtsweep.readers.options import FileOptions
from rmtsweep.readers.reading import reading
from rmtsweep.readers.variables import samples_of_variables

URL = "https://raw.githubusercontent.com/Zhenyu-LIAO/RMT4ML/e0abcce419619d9d9a1bf86a569f8fae6548ee8e/datasets/EEG.mat"
CHECKSUM = "sha256:fcdd0c86d933379601866f204ab3f3487848761b86e7eee393180688c1a9bd3f"

_LAYOUT = FileOptions(x_array="EEG_data", y_array="EEG_labels", samples_in="columns")


def read_eeg(path: Path | None) -> Samples:
    """Samples of dimension 100, labelled 1 to 5 for the sets A to E. None downloads the file."""
    if path is None:
        path = download(URL, CHECKSUM, f"Get {URL} and point at it with data.path=EEG.mat")
    with reading(path), matlab_variables(path) as variables:
        if not {_LAYOUT.x_array, _LAYOUT.y_array} <= variables.keys():
            raise InputError("this is not EEG.mat, which holds EEG_data and EEG_labels; data=file reads other files")
        return samples_of_variables(variables, _LAYOUT, usual_layout=None)
