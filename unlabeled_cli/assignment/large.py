"""Solve one block that is too large for a cost matrix, in memory linear in its rows.

One side's distinct points are the items and the other side's points bid for them. Coarser copies
of the problem give first prices, an auction improves them, and shortest augmenting paths finish.
The first prices decide how long that takes, not where it ends.
"""

import numpy as np

from unlabeled_cli.assignment.auction import Auction, Mapper
from unlabeled_cli.assignment.lanes import padded
from unlabeled_cli.assignment.scaling import balance, needs_polish, standardise
from unlabeled_cli.assignment.tiles import tree_order

COARSEST = 600
"""Bidders up to this many start from zero prices."""
FIRST_PATIENCE = 4.0
"""The effort for each bidder up to which a problem counts as easy, and gets no auction."""


def match_large_block(
    Y: np.ndarray,
    Y_hat: np.ndarray,
    rows: np.ndarray,
    prices: np.ndarray,
    permutation: np.ndarray,
    mapper: Mapper = map,
) -> None:
    """Do as `small.match_blocks` does for the one block `rows`, whose values must be finite."""
    m = Y.shape[1]
    y, z = np.empty((2, len(rows), padded(m)))
    permutation[rows] = rows
    for polish in (False, True):
        extent = standardise(Y, Y_hat, rows, y, z, np.empty((2, padded(m))), polish)
        if extent == 0:
            return
        block_prices = np.zeros(len(rows)) if polish else prices[rows]
        permutation[rows] = rows[_match(y[:, :m], z[:, :m], block_prices, polish, mapper)]
        prices[rows] = block_prices
        if not needs_polish(Y, Y_hat, rows, permutation, extent):
            return


def _match(
    y: np.ndarray, z: np.ndarray, prices: np.ndarray, plain: bool, mapper: Mapper
) -> np.ndarray:
    """The row of `z` for each row of `y`. `prices` are NaN or a guess, and are updated.

    With `plain`, the points are taken as they are and there is no auction: see `dense.solve`.
    """
    labels, labels_z = _labels(y), _labels(z)
    if not plain:
        y, z = balance(y, z)
    match = np.empty(len(y), np.intp)
    if y.shape[1] == 1:
        match[y[:, 0].argsort(kind="stable")] = z[:, 0].argsort(kind="stable")
        return match
    # Equal items merge, which equal bidders cannot, so a side with many repeats is the items.
    if swapped := 2 * labels_z.max() < labels.max():
        y, z, labels = z, y, labels_z
    _, firsts, seats = np.unique(labels, return_index=True, return_counts=True)
    item_order, bidder_order = tree_order(y[firsts]), tree_order(z)
    firsts, item_of_row = firsts[item_order], item_order.argsort()[labels]
    sides = z[bidder_order], y[firsts], seats[item_order]

    auction = Auction(*sides, np.nan_to_num(prices[firsts]), mapper)
    if not auction.finish(np.inf if plain else FIRST_PATIENCE):
        if np.isnan(prices[0]):
            auction = Auction(*sides, _coarse_prices(*sides, mapper), mapper)
        auction.solve()

    prices[:] = auction.tiles.prices[item_of_row] - auction.tiles.prices.min()
    rows = item_of_row.argsort(kind="stable")
    partners = bidder_order[auction.market.item_of.argsort(kind="stable")]
    if swapped:
        rows, partners = partners, rows
    match[rows] = partners
    return match


def _labels(points: np.ndarray) -> np.ndarray:
    """Numbers from 0 that are equal where the points are."""
    as_bytes = (points + 0.0).view(f"V{points.itemsize * points.shape[1]}")  # -0.0 becomes 0.0.
    return np.unique(as_bytes[:, 0], return_inverse=True)[1]


def _coarse_prices(
    bidders: np.ndarray, items: np.ndarray, seats: np.ndarray, mapper: Mapper
) -> np.ndarray:
    """Prices from the problem on every fourth point, which in tree order is an even sample."""
    kept, few_seats = np.unique(np.repeat(np.arange(len(items)), seats)[2::4], return_counts=True)
    if len(bidders) <= COARSEST or len(kept) < 2:
        return np.zeros(len(items))
    few = bidders[2::4].copy()
    sides = few, items[kept], few_seats
    auction = Auction(*sides, _coarse_prices(*sides, mapper), mapper)
    auction.approximate(0.2)
    # An item's price is the most that any of those bidders would pay: a search with roles swapped.
    reverse = Auction(items, few, np.ones(len(few), np.intp), -auction.best_values(), mapper)
    return -reverse.best_values()
