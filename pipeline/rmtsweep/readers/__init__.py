"""Readers of stored data: MNIST, the EEG recordings, the digits and the user's own files and arrays."""

from rmtsweep.readers.contents import Moments, Samples, is_symmetric
from rmtsweep.readers.formats import read_file, read_memory
from rmtsweep.readers.options import FileOptions
from rmtsweep.readers.published import read_digits, read_eeg, read_mnist

__all__ = [
    "FileOptions",
    "Moments",
    "Samples",
    "is_symmetric",
    "read_digits",
    "read_eeg",
    "read_file",
    "read_memory",
    "read_mnist",
]
