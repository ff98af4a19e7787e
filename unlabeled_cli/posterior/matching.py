"""The one matching that is reported, and how sure each of its pairs is."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from unlabeled_cli.assignment import assign_costs
from unlabeled_cli.posterior.marginals import EXACT_COLUMNS
from unlabeled_cli.posterior.model import Model, State
from unlabeled_cli.posterior.sampling import draw_count, draw_matchings


def best_matching(model: Model, state: State) -> np.ndarray:
    """Each response's column in the matching that is expected to have the most right pairs."""
    partners = np.empty(len(model.Y), np.intp)
    for tables in model.weigh(state).tables(state.prices.copy()):
        chunk, shares = tables.chunk, tables.posterior.probabilities
        widths = np.repeat(chunk.columns, chunk.rows)
        tops = np.flatnonzero(
            shares == np.repeat(np.maximum.reduceat(shares, chunk.row_starts), widths)
        )
        chosen = tops[np.searchsorted(tops, chunk.row_starts)] - chunk.row_starts
        chosen += chunk.first_columns
        # Only where two responses want the same column is there a problem to solve.
        firsts = chunk.rows.cumsum() - chunk.rows
        contested = np.logical_or.reduceat(np.bincount(chosen)[chosen] > 1, firsts)
        for block in np.flatnonzero(contested):
            i, p, q = firsts[block], chunk.rows[block], chunk.columns[block]
            cost = -shares[chunk.row_starts[i] :][: p * q].reshape(p, q)
            own = assign_costs(cost) if p == q else linear_sum_assignment(cost)[1]
            chosen[i : i + p] = own + chunk.first_columns[i]
        partners[chunk.responses] = chosen + chunk.features.start
    return partners


def pair_probabilities(model: Model, state: State, partners: np.ndarray) -> np.ndarray:
    """The probability of each pair of `partners`; for a response without one, of having none.

    Belief propagation is too sure between close rivals, so large blocks are sampled instead.
    """
    probabilities = np.empty(len(partners))
    rng = np.random.default_rng(0)
    for tables in model.weigh(state).tables(state.prices.copy()):
        chunk, shares = tables.chunk, tables.posterior.probabilities
        chosen = partners[chunk.responses] - chunk.features.start
        stray, widths = ~model.layout.real[chunk.features], np.repeat(chunk.columns, chunk.rows)
        found = shares[chunk.cells(chosen)]
        if stray.any():
            columns = np.arange(len(shares)) + np.repeat(
                chunk.first_columns - chunk.row_starts, widths
            )
            alone = np.add.reduceat(shares * stray[columns], chunk.row_starts)
            found = np.where(stray[chosen], alone, found)
        if (large := widths > EXACT_COLUMNS).any():
            draws = draw_matchings(tables, chosen, draw_count(len(partners)), rng)[large]
            wanted = chosen[large, None]
            found[large] = ((draws == wanted) | (stray[draws] & stray[wanted])).mean(axis=1)
        probabilities[chunk.responses] = found
    return probabilities.clip(0, 1)
