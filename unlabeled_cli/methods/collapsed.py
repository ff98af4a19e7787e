"""The collapsed estimate: equation 3 of Abbasi, Aeron and Tasissa (2025)."""

import numpy as np

from sigexp.errors import NotApplicable
from unlabeled_cli.assignment import Assigner
from unlabeled_cli.blocks import Blocks
from unlabeled_cli.methods.base import ShuffledRegressor, Solution


class Collapsed(ShuffledRegressor):
    """Least squares on the blocks' sums, which no shuffle within blocks can change.

    The coefficients are not refitted; the permutation is one assignment to their predictions.
    """

    def _solve(self, B: np.ndarray, Y: np.ndarray, blocks: Blocks) -> Solution:
        if len(blocks) == 1:
            raise NotApplicable("collapsed needs two or more blocks. Without blocks, use naive.")
        coef = collapsed_fit(B, Y, blocks)
        return Solution(coef, Assigner(Y, blocks).solve(B @ coef))


def collapsed_fit(B: np.ndarray, Y: np.ndarray, blocks: Blocks) -> np.ndarray:
    """The minimum-norm least-squares solution of the s×d system of block sums."""
    return np.linalg.lstsq(blocks.sums(B), blocks.sums(Y), rcond=rank_cutoff(B))[0]


def rank_cutoff(B: np.ndarray) -> float:
    """The relative size under which a singular value of B's block sums counts as zero."""
    # The sums of centred columns add up to zero, but for a rounding error that grows with n.
    return max(B.shape) * float(np.finfo(float).eps)
