"""Bring a block's two sets of points to a common centre and spread.

Shifting either set, or scaling it by a positive number, changes no optimal assignment. It keeps
squares from overflowing, and makes a point's nearest neighbour a good guess at its match.
"""

import math

import numpy as np

from sigexp.jit import kernel
from unlabeled_cli.assignment.lanes import helper


@helper
def _extent(X: np.ndarray, rows: np.ndarray) -> float:
    """The furthest that any entry lies from the first row's, or NaN if one is not finite."""
    # Bit patterns order as non-negative numbers do, and LLVM vectorises a maximum of integers.
    extent, size, first = np.int64(0), np.int64(0), X[rows[0]]
    for row in rows:
        point = X[row]
        for k in range(len(point)):
            size = max(size, np.float64(abs(point[k])).view(np.int64))
            extent = max(extent, np.float64(abs(point[k] - first[k])).view(np.int64))
    if not np.int64(size).view(np.float64) < np.inf:
        return np.nan
    return min(np.int64(extent).view(np.float64), 1e308)


@helper
def _in_units(
    X: np.ndarray,
    rows: np.ndarray,
    first: np.ndarray,
    extent: float,
    out: np.ndarray,
    mean: np.ndarray,
) -> float:
    """Shift and scale, with no rounding, points within `extent` of `first`; write their mean.

    Returns their sum of squares about the mean.
    """
    scale, share = math.ldexp(1.0, -max(math.frexp(extent)[1], -1000)), 1 / len(rows)
    for k in range(len(mean)):
        mean[k] = 0.0
    for i in range(len(rows)):
        point = X[rows[i]]
        for k in range(len(mean)):
            # Subtraction is exact between numbers within a factor of two, and not needed otherwise.
            origin = first[k] if abs(first[k]) > 4 * extent else 0.0
            value = (point[k] - origin) * scale
            out[i, k] = value
            mean[k] += value * share
    return _scatter(out, len(rows), mean)


@kernel(_nrt=False, fastmath={"reassoc", "contract"})
def _scatter(points: np.ndarray, n: int, mean: np.ndarray) -> float:
    total = 0.0
    for i in range(n):
        for k in range(len(mean)):
            total += (points[i, k] - mean[k]) * (points[i, k] - mean[k])
    return total


@kernel(_nrt=False)
def standardise(
    Y: np.ndarray,
    Y_hat: np.ndarray,
    rows: np.ndarray,
    y: np.ndarray,
    z: np.ndarray,
    means: np.ndarray,
    exactly: bool,
) -> float:
    """Write the block's responses to `y` and its predictions to `z`; `means` is 2×m of space.

    With `exactly`, both get the same shift and scale, and nothing is rounded. Returns the extent of
    the responses: 0 if either side is constant, so that all assignments tie, and NaN if not finite.
    """
    extent, extent_hat = _extent(Y, rows), _extent(Y_hat, rows)
    if not (extent > 0 and extent_hat > 0):
        return extent * extent_hat
    first, first_hat = Y[rows[0]], Y_hat[rows[0]]
    if exactly:
        first_hat, extent_hat = first, extent
    scatter = _in_units(Y, rows, first, extent, y, means[0])
    scatter_hat = _in_units(Y_hat, rows, first_hat, extent_hat, z, means[1])
    if not exactly:
        ratio = math.sqrt(scatter / scatter_hat)
        for i in range(len(rows)):
            for k in range(Y.shape[1]):
                z[i, k] = (z[i, k] - means[1, k]) * ratio + means[0, k]
    return extent


@kernel(_nrt=False)
def needs_polish(
    Y: np.ndarray, Y_hat: np.ndarray, rows: np.ndarray, permutation: np.ndarray, extent: float
) -> bool:
    """Whether the residuals are so small, yet not zero, that rounding at `extent` might matter."""
    differs = False
    for row in rows:
        for k in range(Y.shape[1]):
            residual = abs(Y[row, k] - Y_hat[permutation[row], k])
            if residual > 1e-4 * extent:
                return False
            differs |= residual > 0
    return differs


def balance(y: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Points with equal covariances of trace one, and proportional centred inner products.

    Were both sets Gaussian, zero prices would then be optimal. Directions that add nothing to the
    inner products are dropped, so predictions of rank one leave a single column.
    """
    basis_y, shape_y = np.linalg.qr(y - y.mean(axis=0))
    basis_z, shape_z = np.linalg.qr(z - z.mean(axis=0))
    left, strengths, right = np.linalg.svd(shape_y @ shape_z.T)
    rank = max(np.count_nonzero(strengths > 1e-14 * strengths[0]), 1)
    scales = np.sqrt(len(y) * strengths[:rank] / (strengths.sum() or 1))
    return basis_y @ (left[:, :rank] * scales), basis_z @ (right[:rank].T * scales)
