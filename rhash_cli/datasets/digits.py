"""The small handwritten digits that come with scikit-learn."""

from dataclasses import dataclass

import numpy as np

from rhash_cli.datasets.base import Rows, Split, VectorDataset, disjoint_rows, require_rows

IMAGES = 1797


@dataclass(frozen=True)
class Digits(VectorDataset):
    """1,797 handwritten digits of 8×8 pixels; needs no download."""

    train: Rows = 500

    def __post_init__(self) -> None:
        require_rows(self.sizes(), IMAGES)

    def load(self, rng: np.random.Generator) -> Split:
        from sklearn.datasets import load_digits

        images = load_digits().data
        rows = disjoint_rows(self.sizes(), len(images), rng)
        return Split(images[rows.train], images[rows.test])
