"""`mixture` with standard errors and re-matching, beside least squares and a general optimiser.

The R package pldamixture cannot run here. Its place is taken by SciPy's BFGS on the same
likelihood with an exact gradient, which gives neither standard errors nor pairs.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import optimize, stats
from scipy.special import expit

from benchmarks.harness import best_time, print_table
from unlabeled_cli import Mixture

FEATURES = 10


def maximise_likelihood(B: np.ndarray, y: np.ndarray) -> np.ndarray:
    marginal = stats.norm.pdf(y, y.mean(), y.std())

    def loss(theta: np.ndarray) -> tuple[float, np.ndarray]:
        sigma, prior = np.exp(theta[-2]), expit(theta[-1])
        z = (y - B @ theta[:-2]) / sigma
        right = prior * np.exp(-z * z / 2) / (sigma * np.sqrt(2 * np.pi))
        density = right + (1 - prior) * marginal
        w = right / density
        gradient = np.append((w * z) @ B / sigma, [w @ (z * z - 1), np.sum(w - prior)])
        return -np.log(density).mean(), -gradient / len(y)

    start = np.linalg.lstsq(B, y)[0]
    theta = np.append(start, [np.log(np.std(y - B @ start)), 0])
    return optimize.minimize(loss, theta, jac=True).x[:-2]


def measure(n: int) -> list[Any]:
    rng = np.random.default_rng(0)
    B, coef = rng.normal(size=(n, FEATURES)), rng.normal(size=FEATURES)
    y = B @ coef + 0.5 * rng.normal(size=n)
    y[: 3 * n // 10] = np.roll(y[: 3 * n // 10], 1)
    model = Mixture().fit(B, y)
    gap = (model.coef_[:, 0] - maximise_likelihood(B, y)) / model.standard_errors_[:, 0]
    repeats = 3 if n < 10**6 else 1
    ours = best_time(lambda: Mixture().fit(B, y), repeats)
    plain = best_time(lambda: np.linalg.lstsq(B, y), repeats)
    general = best_time(lambda: maximise_likelihood(B, y), repeats)
    return [f"{n:,}", ours, 1e6 * ours / n, ours / plain, ours / general, float(abs(gap).max())]


def rows() -> Iterator[list[Any]]:
    return map(measure, (10**4, 10**5, 10**6))


if __name__ == "__main__":
    print_table(
        f"mixture with standard errors and re-matching: {FEATURES} features, 30% mismatched",
        [
            "Rows",
            "Seconds",
            "µs a row",
            "Time over least squares'",
            "Time over BFGS's (coefficients only)",
            "Largest gap to BFGS, in standard errors",
        ],
        rows(),
    )
