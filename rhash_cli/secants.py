"""The pairs of points whose distances a hasher is asked to keep (the paper's Ω)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import euclidean_distances

NEAR_SHARE = 0.05
FAR_SHARE = 0.02


@dataclass(frozen=True)
class Secants:
    """Pair p joins the rows `first[p] < second[p]`, whose codes should lie `target[p]` apart."""

    first: NDArray[np.int32]
    second: NDArray[np.int32]
    target: NDArray[np.floating]

    def __len__(self) -> int:
        return len(self.target)

    def take(self, chosen: NDArray[np.integer] | NDArray[np.bool_]) -> "Secants":
        """The pairs at the given positions, or under a mask."""
        return Secants(self.first[chosen], self.second[chosen], self.target[chosen])


def all_pairs(X: NDArray[np.floating]) -> Secants:
    """Every pair, with its Euclidean distance as the target. Memory is quadratic in len(X)."""
    first, second = (index.astype(np.int32) for index in np.triu_indices(len(X), k=1))
    return Secants(first, second, euclidean_distances(X.astype(np.float64))[first, second])


def bre_pairs(X: NDArray[np.floating]) -> Secants:
    """The nearest 5% of pairs, with target 0, and the farthest 2%, with their distances.

    The rule of Kulis and Darrell (2009). Counts round down, to at least one.
    """
    pairs = all_pairs(X)
    order = np.argsort(pairs.target, kind="stable")
    n_far = max(1, int(FAR_SHARE * len(pairs)))
    n_near = min(max(1, int(NEAR_SHARE * len(pairs))), len(pairs) - n_far)
    pairs.target[order[:n_near]] = 0
    return pairs.take(np.sort(np.concatenate([order[:n_near], order[-n_far:]])))
