"""MNIST (LeCun, Bottou, Bengio and Haffner, 1998), in its IDX format."""

import gzip
import math
import os
import struct
from pathlib import Path

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import InputError
from rmtsweep.readers.contents import Samples
from rmtsweep.readers.download import download
from rmtsweep.readers.reading import reading

URL = "https://ossci-datasets.s3.amazonaws.com/mnist/"
CHECKSUMS = {
    "train-images-idx3-ubyte.gz": "md5:f68b3c2dcbeaaa9fbdd348bbdeb94873",
    "train-labels-idx1-ubyte.gz": "md5:d53e105ee54ea40749a09fcbcd1e9432",
    "t10k-images-idx3-ubyte.gz": "md5:9fb629c4189551a2d022fa330f9573f3",
    "t10k-labels-idx1-ubyte.gz": "md5:ec29112dd5afa0611ce80d1b7f02629c",
}


def read_mnist(path: Path | None) -> Samples:
    """Images as rows of values from 0 to 255: the training split, then the test split. None downloads both."""
    by_hand = f"Get {', '.join(CHECKSUMS)} from {URL} and point at their folder with data.path=FOLDER"
    if path is None:
        for name, checksum in CHECKSUMS.items():
            path = download(URL + name, checksum, by_hand).parent
    if path is None or not os.path.isdir(path):
        raise InputError(f"data.path={path} is not a folder that can be read. {by_hand}")
    splits = [split for name in ("train", "t10k") if (split := _read_split(path, name))]
    if not splits:
        raise InputError(f"data.path={path} holds no MNIST files. {by_hand}")
    images, labels = zip(*splits, strict=True)
    if images[0].shape[1:] != images[-1].shape[1:]:
        raise InputError(f"{path}: the images of the two splits differ in size")
    x = np.concatenate(images, dtype=np.float64)
    return Samples(x.reshape(len(x), -1), np.concatenate(labels).astype(str))


def _read_split(folder: Path, split: str) -> tuple[Array, Array] | None:
    images, labels = _read_idx(folder, f"{split}-images", 3), _read_idx(folder, f"{split}-labels", 1)
    if images is None and labels is None:
        return None
    if images is None or labels is None:
        absent = "images-idx3" if images is None else "labels-idx1"
        raise InputError(f"{folder}: {split}-{absent}-ubyte.gz is missing; get it from {URL}")
    if len(images) != len(labels):
        raise InputError(f"{folder}: the {split} split has {len(images)} images but {len(labels)} labels")
    return images, labels


def _read_idx(folder: Path, stem: str, dimensions: int) -> Array | None:
    # The published archives unpack to a name with a dot. Gzip comes first because it carries a checksum.
    names = (f"{stem}{joint}idx{dimensions}-ubyte{suffix}" for suffix in (".gz", "") for joint in "-.")
    path = next((folder / name for name in names if os.path.isfile(folder / name)), None)
    if path is None:
        return None
    with reading(path):
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        magic, *shape = struct.unpack_from(f">{1 + dimensions}I", content)
        if magic != 0x800 + dimensions:
            raise InputError("this is not an IDX file of MNIST")
        values = np.frombuffer(content, np.uint8, offset=4 * (1 + dimensions))
        if values.size != math.prod(shape) or not values.size:
            raise InputError(f"the file is truncated or corrupt: {values.size} values for the shape {tuple(shape)}")
        return values.reshape(shape)
