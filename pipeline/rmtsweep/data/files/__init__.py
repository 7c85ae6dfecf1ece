"""Stored data: MNIST, the EEG recordings, the digits and the user's own files."""

from rmtsweep.data.files.contents import Moments, Samples
from rmtsweep.data.files.digits import read_digits
from rmtsweep.data.files.eeg import read_eeg
from rmtsweep.data.files.formats import read_file
from rmtsweep.data.files.mnist import read_mnist
from rmtsweep.data.files.options import FileOptions

__all__ = ["FileOptions", "Moments", "Samples", "read_digits", "read_eeg", "read_file", "read_mnist"]
