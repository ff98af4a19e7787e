"""The entry points of the assignment solver."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from sigexp.errors import InputError
from unlabeled_cli.blocks import Blocks


class Assigner:
    """Matches fixed responses `Y` (n×m) to one prediction after another, within `blocks`."""

    def __init__(self, Y: np.ndarray, blocks: Blocks) -> None:
        self._Y = Y.reshape(len(Y), -1)
        self._members = np.split(blocks.order, np.cumsum(blocks.sizes)[:-1])

    def solve(self, Y_hat: np.ndarray) -> np.ndarray:
        """The permutation that minimises ‖Y − Y_hat[perm]‖ within the blocks."""
        Y_hat = Y_hat.reshape(self._Y.shape)
        permutation = np.arange(len(Y_hat))
        for rows in self._members:
            left, right = self._Y[rows], Y_hat[rows]
            if left.shape[1] == 1:
                permutation[rows[np.argsort(left[:, 0])]] = rows[np.argsort(right[:, 0])]
            elif len(rows) > 1:
                left, right = left - left.mean(axis=0), right - right.mean(axis=0)
                cost = cdist(left / (left.std() or 1), right / (right.std() or 1), "sqeuclidean")
                permutation[rows] = rows[assign_costs(cost)]
        return permutation


def assign(Y: ArrayLike, Y_hat: ArrayLike, blocks: ArrayLike | None = None) -> np.ndarray:
    """The permutation that minimises ‖Y − Y_hat[perm]‖, moving rows only within their block."""
    Y, Y_hat = np.asarray(Y, dtype=float), np.asarray(Y_hat, dtype=float)
    if Y.shape != Y_hat.shape:
        raise InputError(f"Y has shape {Y.shape} but Y_hat has shape {Y_hat.shape}.")
    return Assigner(Y, Blocks.from_labels(blocks, len(Y))).solve(Y_hat)


def assign_costs(cost: np.ndarray) -> np.ndarray:
    """The permutation that minimises Σ cost[i, perm[i]] for a square matrix."""
    return linear_sum_assignment(cost)[1]
