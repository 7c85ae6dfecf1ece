"""The 8 × 8 handwritten digits that ship with scikit-learn (Alpaydin and Kaynak, 1998)."""

import numpy as np

from rmtsweep.readers.contents import Samples


def read_digits() -> Samples:
    """1,797 images as rows of 64 values from 0 to 16."""
    from sklearn.datasets import load_digits

    x, labels = load_digits(return_X_y=True)
    return Samples(np.ascontiguousarray(x, dtype=np.float64), labels.astype("U1"))
