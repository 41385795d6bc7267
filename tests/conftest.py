from pathlib import Path

import numpy as np
import pytest
import scipy.sparse


@pytest.fixture(params=["exact", "krylov"])
def engine(request):
    return request.param


@pytest.fixture(params=[np.asarray, scipy.sparse.csr_array], ids=["dense", "sparse"])
def store(request):
    """Converts a dense array to each kind of storage."""
    return request.param


@pytest.fixture(scope="session")
def real_data():
    """Loads a public data set from beside the checkout. The sets have their own licences."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"

    def load(name):
        path = folder / f"{name}.npz"
        if not path.exists():
            pytest.skip(f"the data set {name} is not installed")
        with np.load(path) as arrays:
            found = dict(arrays)
        if "X" not in found:
            found["X"] = scipy.sparse.load_npz(path)
        return found

    return load
