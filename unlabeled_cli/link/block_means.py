"""Means over blocks, which are the same however a block's rows are paired."""

import numpy as np
from scipy import stats

from unlabeled_cli.blocks import Blocks
from unlabeled_cli.link.data import LinkData

EXCESS = 1.4


def block_means(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """The mean row of each block, in the order of the codes, which have no gaps."""
    blocks = Blocks.from_labels(codes, len(codes))
    means = np.empty((len(blocks), values.shape[1]))
    means[codes[blocks.order[blocks.starts[:-1]]]] = blocks.sums(values) / blocks.sizes[:, None]
    return means


def excess_variance(
    data: LinkData, coef: np.ndarray, noise: np.ndarray, weights: np.ndarray | None = None
) -> float | None:
    """How many times the blocks' mean residuals vary more than noise would, if clearly more.

    Only blocks with equal counts are used. `weights` are for the given links of one table.
    """
    weights = np.ones((len(data.Y), 1)) if weights is None else weights[:, None]
    fitted = data.B @ coef * (weights if data.linked else 1)
    means = block_means(data.Y * weights, data.response_blocks)
    means -= block_means(fitted, data.feature_blocks)
    variances = block_means(weights**2, data.response_blocks) / data.sizes[:, :1]
    usable = (np.ptp(data.sizes, axis=1) == 0) & (data.sizes[:, 0] > 1) & (variances[:, 0] > 0)
    scaled = means[usable] / np.sqrt(variances[usable])
    squares = np.sum(scaled.T * np.linalg.solve(noise, scaled.T), axis=0)
    # If both files lack rows, some blocks have equal counts by chance: trust only their majority.
    both_short = (data.sizes < data.sizes[:, ::-1]).any(axis=0).all()
    if not len(squares) or (
        both_short and np.median(squares) < 2.5 * stats.chi2.median(len(noise))
    ):
        return None
    # Capped, so that one outlier raises no alarm.
    total = np.minimum(squares, stats.chi2.isf(1e-4, len(noise))).sum()
    if total > EXCESS * scaled.size and stats.chi2.sf(total, scaled.size) < 1e-3:
        return float(total / scaled.size)
    return None
