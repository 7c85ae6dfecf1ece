"""Stored data: MNIST, the EEG recordings, the digits and the user's own files and arrays."""

from rmtsweep.readers.contents import Moments, Samples
from rmtsweep.readers.digits import read_digits
from rmtsweep.readers.eeg import read_eeg
from rmtsweep.readers.formats import read_file
from rmtsweep.readers.memory import read_memory
from rmtsweep.readers.mnist import read_mnist
from rmtsweep.readers.options import FileOptions

__all__ = ["FileOptions", "Moments", "Samples", "read_digits", "read_eeg", "read_file", "read_memory", "read_mnist"]
