import numpy as np
import pytest

from rhash_cli.preprocessing import Preprocessing


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def X(rng):
    """200 points of unit length in 12 dimensions with clearly unequal variances."""
    vectors = rng.standard_normal((200, 12)) * 0.8 ** np.arange(12)
    return Preprocessing.learn(vectors, "angular").apply(vectors).astype(np.float64)
