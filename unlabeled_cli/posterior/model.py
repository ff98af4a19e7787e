"""The regression with an unknown matching, and one round of EM on it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sigexp.jit import kernel
from unlabeled_cli.least_squares import LeastSquares
from unlabeled_cli.posterior.layout import Chunk, Layout, block_means, within_blocks
from unlabeled_cli.posterior.marginals import Marginals, marginals
from unlabeled_cli.posterior.prior import LinkPrior, Trust
from unlabeled_cli.posterior.student import Student

_LEAST_NOISE = 1e-10
"""As a share of each response's variance. Below it, rounding would decide the distances."""


@dataclass(frozen=True)
class State:
    """What the posterior over matchings depends on."""

    predictions: np.ndarray
    """For each column, the response expected if the fit had not seen that row."""
    root: np.ndarray
    """The lower Cholesky factor of the noise's scatter matrix."""
    dof: float
    trust: np.ndarray
    """The coefficients of the link prior."""
    prices: np.ndarray
    """Where belief propagation starts."""


@dataclass(frozen=True)
class Round:
    """The outcome of one E step and M step."""

    state: State
    coef: np.ndarray
    """Least squares on the expected responses, in the model's basis."""
    log_likelihood: float
    """Of the state that the round began from, up to a constant."""
    fixed: np.ndarray
    """Each given link's posterior probability."""


@dataclass(frozen=True)
class Tables:
    """The pairs of one chunk."""

    chunk: Chunk
    stretch: np.ndarray
    log_weights: np.ndarray
    posterior: Marginals


class Model:
    """B and Y in the order of `layout`. Without a `prior`, all matchings are equally likely."""

    def __init__(
        self, B: np.ndarray, Y: np.ndarray, layout: Layout, prior: LinkPrior | None
    ) -> None:
        self.layout, self.prior = layout, prior
        self.design = LeastSquares(B[layout.features] * layout.real[:, None])
        self.basis = np.ascontiguousarray(self.design.basis)
        self.Y = Y[layout.responses]
        self.m = Y.shape[1]
        self.centre = self.Y.mean(axis=0)
        spread = self.Y.var(axis=0) + _LEAST_NOISE * self.centre**2
        self.least_scatter = np.diag(_LEAST_NOISE * np.where(spread > 0, spread, 1))
        self.real_columns = np.add.reduceat(layout.real, layout.columns.cumsum() - layout.columns)
        self.pairs = int(np.minimum(layout.rows, self.real_columns).sum())
        self.optional = np.repeat(layout.columns > layout.rows, layout.columns)
        """Whether each column may stay without a response."""
        self.leverage = self._leverage()
        self._strays = None if layout.real.all() else _Strays(self)

    def factor(self, scatter: np.ndarray) -> np.ndarray:
        """The Cholesky factor of a scatter matrix that may be singular."""
        return np.linalg.cholesky(scatter + self.least_scatter)

    def weigh(self, state: State) -> "Weighing":
        """Prepare the pairs' weights under `state`."""
        unmix = np.linalg.inv(state.root).T
        responses = (self.Y - self.centre) @ unmix
        predictions = (state.predictions - self.centre) @ unmix
        m, n = self.m, len(responses)
        # A row's prediction is the less sure the higher its leverage.
        precision = (1 - self.leverage) * self.layout.real
        scale = precision / state.dof
        left, right = np.empty((n, m + 3)), np.empty((len(predictions), m + 3))
        left[:, :m], right[:, :m] = responses, -2 * scale[:, None] * predictions
        left[:, m], right[:, m] = 1, self.layout.real + scale * _squares(predictions)
        left[:, m + 1], right[:, m + 1] = _squares(responses), scale
        left[:, m + 2] = 1 if self._strays is None else self._strays.stretch(state)
        right[:, m + 2] = ~self.layout.real
        trust = None if self.prior is None else self.prior.at(state.trust)
        return Weighing(self, Student(state.dof, m), trust, predictions, precision, left, right)

    def step(self, state: State) -> Round:
        """One E step and one M step."""
        weighing, m, real = self.weigh(state), self.m, self.layout.real
        noise, left, precision = weighing.noise, weighing.left, weighing.precision
        # Column m is 1, so its sums are masses; the last is to take the strays out of Σ log T.
        values = left.copy()
        values[:, m + 2] = np.log(left[:, m + 2])
        plain, damped = np.empty_like(weighing.right), np.empty_like(weighing.right)
        row_weights, fixed = np.empty(len(left)), np.zeros(len(left))
        log_total = log_weight = 0.0
        prices = state.prices.copy()
        for tables in weighing.tables(prices):
            chunk, shares = tables.chunk, tables.posterior.probabilities
            i, j = chunk.responses, chunk.features
            log_total += tables.posterior.log_total
            log_weight += shares @ tables.log_weights
            if weighing.trust is not None:
                fixed[i] = shares[chunk.diagonal]
            shape = chunk.rows, chunk.columns
            _sum_columns(shares, *shape, values[i], plain[j])
            shares /= tables.stretch
            _sum_columns(shares, *shape, values[i], damped[j])
            _sum_rows(shares, *shape, precision[j], row_weights[i])

        trust = state.trust
        if self.prior is not None and weighing.trust is not None:
            log_weight -= fixed @ weighing.trust.log_weights
            log_total -= weighing.trust.log_total
            trust = self.prior.improve(trust, weighing.trust, fixed)
        log_total += len(left) * (noise.log_constant - np.log(np.diag(state.root)).sum())

        damping = damped[:, m] @ real
        log_stretch = -log_weight / noise.power - plain[:, m + 2] @ ~real
        tails = noise.scoring_step(log_stretch / self.pairs, damping / self.pairs)
        own, guess = left[:, :m], weighing.predictions
        cross = damped[:, :m].T @ (guess * precision[:, None])
        scatter = (own.T * row_weights) @ own + (guess.T * (damped[:, m] * precision)) @ guess
        # Dividing by the weights' sum and not the rows' has the same fixed point, and is faster.
        scatter = (scatter - cross - cross.T) * (np.exp(tails.log_scale) / damping)
        root = self.factor(state.root @ scatter @ state.root.T)

        # From residuals, so that columns which do not quite sum to 1 cost little.
        mass = np.where(self.optional, plain[:, m], real)
        residuals = (plain[:, :m] - plain[:, m, None] * guess) @ state.root.T
        expected = residuals + mass[:, None] * state.predictions
        coef = self.basis.T @ expected
        if self.optional.any():
            coef = np.linalg.lstsq((self.basis.T * mass) @ self.basis, coef)[0]
        predictions = self.leave_one_out(coef, expected, mass)
        return Round(State(predictions, root, tails.dof, trust, prices), coef, log_total, fixed)

    def leave_one_out(self, coef: np.ndarray, expected: np.ndarray, mass: np.ndarray) -> np.ndarray:
        """Predictions less each row's pull on itself, which would confirm any match once made."""
        fitted = self.basis @ coef
        pull = self.leverage / (1 - self.leverage)
        return fitted - pull[:, None] * (expected - mass[:, None] * fitted)

    def _leverage(self) -> np.ndarray:
        # Only differences within a block sway its matching, so a block's own level does not count.
        sizes = np.repeat(self.real_columns, self.real_columns)
        within = within_blocks(self.basis[self.layout.real], self.real_columns)
        leverage = np.zeros(len(self.basis))
        leverage[self.layout.real] = _squares(within) * sizes / np.maximum(sizes - 1, 1)
        return np.minimum(leverage * len(sizes) / self.pairs, 0.9)


@dataclass(frozen=True)
class Weighing:
    """The weights of all pairs, as factors: a pair's stretch is `left[i] @ right[j]`."""

    model: Model
    noise: Student
    trust: Trust | None
    predictions: np.ndarray
    """Centred, and in units of the noise."""
    precision: np.ndarray
    left: np.ndarray
    right: np.ndarray

    def tables(self, prices: np.ndarray) -> Iterator[Tables]:
        """Multiply out one chunk after another, and update `prices`."""
        for chunk in self.model.layout.chunks:
            i, j, shape = chunk.responses, chunk.features, (chunk.rows, chunk.columns)
            stretch = np.empty(chunk.rows @ chunk.columns)
            _multiply(self.left[i], self.right[j], *shape, stretch)
            log_weights = np.log(stretch)
            log_weights *= -self.noise.power
            if self.trust is not None:
                log_weights[chunk.diagonal] += self.trust.log_weights[i]
            posterior = marginals(log_weights, *shape, prices[j])
            yield Tables(chunk, stretch, log_weights, posterior)


class _Strays:
    """The law of a response whose feature row is missing: that of its block's responses."""

    def __init__(self, model: Model) -> None:
        Y, sizes = model.Y - model.centre, model.layout.rows
        within, means = within_blocks(Y, sizes), block_means(Y, sizes)
        root = model.factor(within.T @ within / (len(Y) - len(sizes)))
        unmix = np.linalg.inv(root).T
        means = means @ unmix
        # A small block's mean is mostly noise, so it is shrunk as a random effect is.
        spread, axes = np.linalg.eigh(means.T @ means / len(sizes))
        between = np.maximum(spread - np.mean(1 / sizes), 0)
        levels = (means @ axes * between / (between + 1 / sizes[:, None])) @ axes.T
        self._distances = _squares(Y @ unmix - np.repeat(levels, sizes, axis=0))
        self._log_volume = np.log(np.diag(root)).sum()

    def stretch(self, state: State) -> np.ndarray:
        """The stretch at which the noise would have each response's density as a stray."""
        wider = self._log_volume - np.log(np.diag(state.root)).sum()
        return (1 + self._distances / state.dof) * np.exp(2 * wider / (state.dof + len(state.root)))


def _squares(values: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", values, values)


@kernel()
def _multiply(
    left: np.ndarray, right: np.ndarray, rows: np.ndarray, columns: np.ndarray, out: np.ndarray
) -> None:
    cell = i = j = 0
    for block in range(len(rows)):
        p, q = rows[block], columns[block]
        np.dot(left[i : i + p], right[j : j + q].T, out[cell : cell + p * q].reshape(p, q))
        cell, i, j = cell + p * q, i + p, j + q


@kernel()
def _sum_columns(
    tables: np.ndarray, rows: np.ndarray, columns: np.ndarray, values: np.ndarray, out: np.ndarray
) -> None:
    cell = i = j = 0
    for block in range(len(rows)):
        p, q = rows[block], columns[block]
        np.dot(tables[cell : cell + p * q].reshape(p, q).T, values[i : i + p], out[j : j + q])
        cell, i, j = cell + p * q, i + p, j + q


@kernel()
def _sum_rows(
    tables: np.ndarray, rows: np.ndarray, columns: np.ndarray, values: np.ndarray, out: np.ndarray
) -> None:
    cell = i = j = 0
    for block in range(len(rows)):
        p, q = rows[block], columns[block]
        np.dot(tables[cell : cell + p * q].reshape(p, q), values[j : j + q], out[i : i + p])
        cell, i, j = cell + p * q, i + p, j + q
