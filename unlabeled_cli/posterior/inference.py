"""Standard errors that allow for the unknown matching.

EM solves E[g | data] = 0, where g would be the estimating function if the links were known: least
squares for the coefficients, and the likelihood's score s for the noise and the link prior. By the
argument of Louis (JRSS B, 1982), with the covariances taken over the posterior of the matching,

    A = E[−∂g] − Cov(g, s | data)   is that equation's slope, and
    V = Var(g) − Cov(g, g | data)   is its variance,

so the estimate has the covariance A⁻¹VA⁻ᵀ. With Gaussian noise g = s, and this is the inverse of
the observed information. All is in units of the noise and in the model's orthonormal basis.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from sigexp.errors import NotApplicable
from sigexp.jit import kernel
from unlabeled_cli.posterior.model import Model, Round
from unlabeled_cli.posterior.sampling import draw_count, draw_matchings
from unlabeled_cli.posterior.student import HEAVIEST, LIGHTEST, Student

MOST_PARAMETERS = 1500


@dataclass(frozen=True)
class _Moments:
    """Posterior moments, from sampled matchings."""

    missing: np.ndarray
    """The covariance of (g for the coefficients, s for them, scatter, ν, link prior)."""
    mass: np.ndarray
    """Each column's probability of having a response."""
    squares: np.ndarray
    """Each column's expected outer product of its residual."""


def standard_errors(model: Model, last: Round, partners: np.ndarray) -> np.ndarray:
    """Of the d×m coefficients. All are NaN if the data do not determine them."""
    U, m, state = model.basis, model.m, last.state
    rank, d = model.design.rank, len(model.design.basis_to_coef)
    k = rank * m
    if (count := k + m * (m + 1) // 2) > MOST_PARAMETERS:
        raise NotApplicable(
            f"standard errors take at most {MOST_PARAMETERS:,} coefficients and noise covariances, "
            f"and this fit has {count:,}. Use fewer features or responses."
        )
    undetermined = np.full((d, m), np.nan)
    if rank < d or model.pairs <= rank + m:
        return undetermined

    noise = Student(state.dof, m)
    link_scores, link_information = np.empty((len(U), 0)), np.empty((0, 0))
    if model.prior is not None:
        local = model.prior.sensitivity(state.trust, model.prior.at(state.trust))
        link_scores, link_information = local.scores, local.information
    moments = _sample_moments(model, last, partners, link_scores)
    gram = (U.T * moments.mass) @ U
    others = block_diag(model.pairs * noise.information(), link_information)
    import os

    if os.environ.get("V") == "emp":
        scatter = np.einsum("ja,jb,jkl->akbl", U, U, moments.squares, optimize=True).reshape(k, k)
    else:
        scatter = np.kron(gram, moments.squares.sum(axis=0) / model.pairs)
    scatter *= model.pairs / (model.pairs - rank)
    s = np.arange(k, len(moments.missing))
    g = np.append(np.arange(k), s[k:])
    slope = block_diag(np.kron(gram, np.eye(m)), others) - moments.missing[np.ix_(g, s)]
    variance = block_diag(scatter, others) - moments.missing[np.ix_(g, g)]

    free = np.ones(len(s), bool)
    free[count] = HEAVIEST < state.dof < LIGHTEST
    unit = 1 / np.sqrt(np.append(np.ones(k), np.diag(others)))[free]
    slope, variance = (M[np.ix_(free, free)] * np.outer(unit, unit) for M in (slope, variance))
    if np.linalg.eigvals(slope).real.min() <= 0:
        return undetermined
    response = np.kron(model.design.basis_to_coef, state.root) @ np.linalg.inv(slope)[:k]
    squares = ((response @ variance) * response).sum(axis=1).reshape(d, m)
    return np.sqrt(squares) if (squares > 0).all() else undetermined


def _sample_moments(
    model: Model, last: Round, partners: np.ndarray, link_scores: np.ndarray
) -> _Moments:
    state, U, m = last.state, model.basis, model.m
    unmix = np.linalg.inv(state.root).T
    responses, fitted = model.Y @ unmix, U @ last.coef @ unmix
    size = 2 * U.shape[1] * m + m * (m + 1) // 2 + 1 + link_scores.shape[1]
    moments = _Moments(np.zeros((size, size)), np.zeros(len(U)), np.zeros((len(U), m, m)))
    rng = np.random.default_rng(0)
    for tables in model.weigh(state).tables(state.prices.copy()):
        chunk = tables.chunk
        i, j = chunk.responses, chunk.features
        draws = draw_matchings(tables, partners[i] - j.start, draw_count(len(partners)), rng)
        draws[~model.layout.real[j][draws]] = -1
        _accumulate(
            draws,
            chunk.rows,
            responses[i],
            fitted[j],
            U[j],
            link_scores[j],
            state.dof,
            moments.missing,
            moments.mass[j],
            moments.squares[j],
        )
    return moments


@kernel(fastmath=True, error_model="numpy")
def _accumulate(
    draws: np.ndarray,
    rows: np.ndarray,
    responses: np.ndarray,
    fitted: np.ndarray,
    basis: np.ndarray,
    link_scores: np.ndarray,
    dof: float,
    missing: np.ndarray,
    mass: np.ndarray,
    squares: np.ndarray,
) -> None:
    """Add up the blocks' covariances of the scores, less the terms that no matching changes."""
    count, m, rank, size = draws.shape[1], responses.shape[1], basis.shape[1], len(missing)
    scores, residual, stop = np.empty((count, size)), np.empty(m), 0
    for p in rows:
        start, stop = stop, stop + p
        scores.fill(0.0)
        for i in range(start, stop):
            for draw in range(count):
                j = draws[i, draw]
                if j < 0:
                    continue
                distance = 0.0
                for a in range(m):
                    residual[a] = responses[i, a] - fitted[j, a]
                    distance += residual[a] ** 2
                weight, slot = (dof + m) / (dof + distance), 2 * rank * m
                mass[j] += 1 / count
                for a in range(m):
                    for c in range(rank):
                        term = basis[j, c] * residual[a]
                        scores[draw, c * m + a] += term
                        scores[draw, (rank + c) * m + a] += weight * term
                    for b in range(m):
                        squares[j, a, b] += residual[a] * residual[b] / count
                    for b in range(a + 1):
                        term = weight * residual[a] * residual[b]
                        scores[draw, slot] += term / 2 if a == b else term
                        slot += 1
                scores[draw, slot] -= (np.log1p(distance / dof) + weight) / 2
                if i == j:
                    for c in range(link_scores.shape[1]):
                        scores[draw, slot + 1 + c] += link_scores[j, c]
        for c in range(size):
            mean = 0.0
            for draw in range(count):
                mean += scores[draw, c] / count
            for draw in range(count):
                scores[draw, c] -= mean
        product = np.dot(scores.T, scores)
        for a in range(size):
            for b in range(size):
                missing[a, b] += product[a, b] / (count - 1)
