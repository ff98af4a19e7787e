"""The baseline that ignores the shuffle."""

import numpy as np

from unlabeled_cli.blocks import Blocks
from unlabeled_cli.least_squares import LeastSquares
from unlabeled_cli.methods.base import ShuffledRegressor, Solution


class Naive(ShuffledRegressor):
    """Least squares on the rows as they are given."""

    def _solve(self, B: np.ndarray, Y: np.ndarray, blocks: Blocks) -> Solution:
        return Solution(LeastSquares(B).solve(Y), np.arange(len(Y)))
