"""What the paper's theorems predict for AltMin's two starts, without noise."""

from typing import Any

import numpy as np

from unlabeled_cli.methods.collapsed import Collapsed
from unlabeled_cli.methods.naive import Naive
from unlabeled_cli.problem import Problem

PREDICTIONS = {
    "predicted_relative_error": "Predicted relative error of X",
    "predicted_column_error": "Predicted error per column of X",
}


def predict(method: Any, problem: Problem) -> dict[str, float]:
    """The predictions that apply to this method and shuffle."""
    B, draw = problem.sample.B, problem.draw
    if isinstance(method, Collapsed):
        # Theorems 4.1 and 4.2: the error is X's part in the d − s directions that the sums miss.
        unseen = max(B.shape[1] - len(draw.blocks), 0)
        return {
            "predicted_relative_error": float(np.sqrt(unseen / B.shape[1])),
            "predicted_column_error": float(np.sqrt(unseen)),
        }
    if isinstance(method, Naive) and draw.max_displaced is not None:
        # Theorem 4.5 bounds the squared error by 2k/(c²n), where c√n is B's least singular value.
        bound = np.sqrt(2 * draw.max_displaced) / np.linalg.norm(B, -2)
        return {"predicted_relative_error": float(bound)}
    return {}
