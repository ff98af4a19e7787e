"""Solve one block that is too large for a cost matrix, in memory linear in its rows.

One side's distinct points are the items and the other side's points bid for them. Coarser copies
of the problem give first prices, an ε-scaling auction improves them, and shortest augmenting paths
finish. Only that last step bears on exactness; the others decide how long it takes.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from unlabeled_cli.assignment.market import Market, bid, make_market, refresh, reseat
from unlabeled_cli.assignment.paths import augment_all, make_paths
from unlabeled_cli.assignment.scaling import needs_polish, standardise
from unlabeled_cli.assignment.tiles import make_found, make_tiles, tighten, tree_order

Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]

LISTED = 32
COARSEST = 600
SHARE = 2048
FIRST_PATIENCE = 4.0


class Auction:
    """Bidders, items with their numbers of seats, and prices. Both sides are in tree order."""

    def __init__(
        self,
        bidders: np.ndarray,
        items: np.ndarray,
        seats: np.ndarray,
        prices: np.ndarray,
        mapper: Mapper,
    ) -> None:
        self.market: Market = make_market(bidders, seats, LISTED)
        self.tiles = make_tiles(items, prices)
        self._found = make_found(self.tiles)
        self._mapper = mapper
        self._refresh()

    def best_values(self) -> np.ndarray:
        """What each bidder's best item costs it, price included."""
        self._refresh()
        return self._values(slice(None)).min(axis=1)

    def run(self, precision: float) -> float:
        """Bid with a falling ε until it is `precision` of a shortlist's range; return the next."""
        epsilon = self._phase(0.4 * self._window(), first=True)
        while epsilon > precision * self._window():
            epsilon = self._phase(epsilon / 4)
        return epsilon / 4

    def finish(self, patience: float) -> bool:
        """Seat everybody optimally, unless the effort a bidder looks like passing `patience`."""
        self._reseat(0.0)
        paths = make_paths(self.market)
        # In tree order, each would find the seats nearby just taken.
        waiting = np.random.default_rng(0).permutation(self._waiting())
        effort = patience * len(self.market.item_of)
        while len(waiting):
            done = augment_all(self.market, self.tiles, paths, waiting, effort, self._found)
            if done < 0:
                return False
            waiting = waiting[done:]
            tighten(self.tiles)
        return True

    def solve(self) -> None:
        """Seat everybody optimally, bidding on for as long as paths look slower."""
        epsilon, patience = self.run(0.02), 200.0
        while not self.finish(patience):
            for _ in range(3):
                epsilon = self._phase(epsilon) / 4
            patience *= 2

    def _phase(self, epsilon: float, first: bool = False) -> float:
        """Seat everybody within ε of their best, and return the ε that was used."""
        self._reseat(epsilon)
        for step in range(1, 200):
            if not len(waiting := self._waiting()):
                break
            bid(self.market, self.tiles, waiting, epsilon, self._found)
            tighten(self.tiles)
            if first and step >= 12 and step % 4 == 0:  # The first prices were far off.
                epsilon *= 2
        return epsilon

    def _window(self) -> float:
        """The typical range of values on a shortlist, for each seat of an item: the unit of ε."""
        market = self.market
        sample = slice(None, None, max(len(market.item_of) // 256, 1))
        values = self._values(sample)
        best = values.min(axis=1)
        # Bids raise listed prices at random, but the floor shows how far the list first reached.
        top = np.minimum(
            market.floors[sample], values.max(axis=1, where=values < np.inf, initial=-np.inf)
        )
        width = float(np.median(np.abs(top - best)))
        return max(width, 1e-11)

    def _values(self, bidders: slice) -> np.ndarray:
        return self.market.costs[bidders] + self.tiles.prices[self.market.shortlists[bidders]]

    def _waiting(self) -> np.ndarray:
        return np.flatnonzero(self.market.item_of < 0)

    def _reseat(self, slack: float) -> None:
        self._refresh()
        reseat(self.market, self.tiles.prices, slack)

    def _refresh(self) -> None:
        n = len(self.market.item_of)

        def renew(start: int) -> None:
            refresh(self.market, self.tiles, start, min(start + SHARE, n), make_found(self.tiles))

        list(self._mapper(renew, range(0, n, SHARE)))


def _coarse_prices(
    bidders: np.ndarray, items: np.ndarray, seats: np.ndarray, mapper: Mapper
) -> np.ndarray:
    """Prices from the problem on every fourth point, which in tree order is an even sample."""
    if len(bidders) <= COARSEST:
        return np.zeros(len(items))
    few = np.ascontiguousarray(bidders[2::4])
    kept, few_seats = np.unique(np.repeat(np.arange(len(items)), seats)[2::4], return_counts=True)
    if len(kept) < 2:
        return np.zeros(len(items))
    prices = _coarse_prices(few, items[kept], few_seats, mapper)
    auction = Auction(few, items[kept], few_seats, prices, mapper)
    auction.run(0.2)
    # Each item gets the most that any of those bidders would pay: a search with the roles swapped.
    return -Auction(
        items, few, np.ones(len(few), np.intp), -auction.best_values(), mapper
    ).best_values()


def _balance(y: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Points with equal covariances and, up to a factor, the same centred inner products.

    Were both clouds Gaussian, zero prices would then be optimal. Directions that add nothing to
    the inner products are dropped.
    """
    basis_y, shape_y = np.linalg.qr(y - y.mean(axis=0))
    basis_z, shape_z = np.linalg.qr(z - z.mean(axis=0))
    left, strengths, right = np.linalg.svd(shape_y @ shape_z.T)
    rank = max(np.count_nonzero(strengths > 1e-14 * strengths[0]), 1)
    scales = np.sqrt(len(y) * strengths[:rank] / (strengths.sum() or 1))
    return basis_y @ (left[:, :rank] * scales), basis_z @ (right[:rank].T * scales)


def _labels(points: np.ndarray) -> np.ndarray:
    """Numbers from 0 that are equal where points are."""
    as_bytes = (points + 0.0).view(f"V{points.itemsize * points.shape[1]}")  # -0.0 becomes 0.0.
    return np.unique(as_bytes[:, 0], return_inverse=True)[1]


def _match(
    y: np.ndarray, z: np.ndarray, prices: np.ndarray, polish: bool, mapper: Mapper
) -> np.ndarray:
    """The row of `z` for each row of `y`. `prices` are NaN or a guess, and are updated."""
    labels, labels_z = _labels(y), _labels(z)
    if not polish:
        y, z = _balance(y, z)
    match = np.empty(len(y), np.intp)
    if y.shape[1] == 1:
        match[np.argsort(y[:, 0], kind="stable")] = np.argsort(z[:, 0], kind="stable")
        return match
    # Equal items merge, which equal bidders cannot, so the side with many repeats is priced.
    if swapped := 2 * labels_z.max() < labels.max():
        y, z, labels = z, y, labels_z
    _, firsts, seats = np.unique(labels, return_index=True, return_counts=True)
    item_order, bidder_order = tree_order(y[firsts]), tree_order(z)
    firsts, seats = firsts[item_order], seats[item_order]
    items, bidders = y[firsts], z[bidder_order]
    item_of_row = np.argsort(item_order)[labels]

    warm = not (polish or np.isnan(prices[0]))
    auction = Auction(
        bidders, items, seats, prices[firsts] if warm else np.zeros(len(items)), mapper
    )
    if not auction.finish(np.inf if polish else FIRST_PATIENCE):
        if not warm:
            auction = Auction(
                bidders, items, seats, _coarse_prices(bidders, items, seats, mapper), mapper
            )
        auction.solve()

    prices[:] = auction.tiles.prices[item_of_row]
    prices -= prices.min()
    rows = np.argsort(item_of_row, kind="stable")
    partners = bidder_order[np.argsort(auction.market.item_of, kind="stable")]
    if swapped:
        rows, partners = partners, rows
    match[rows] = partners
    return match


def match_large_block(
    Y: np.ndarray,
    Y_hat: np.ndarray,
    rows: np.ndarray,
    prices: np.ndarray,
    permutation: np.ndarray,
    mapper: Mapper = map,
) -> bool:
    """`small.match_blocks` for the one block `rows`. `mapper` is `map`, or a thread pool's."""
    y, z = np.empty((2, len(rows), Y.shape[1]))
    permutation[rows] = rows
    for polish in (False, True):
        extent = standardise(Y, Y_hat, rows, y, z, np.empty((2, Y.shape[1])), polish)
        if not extent > 0:
            return extent == 0
        block_prices = prices[rows]
        permutation[rows] = rows[_match(y, z, block_prices, polish, mapper)]
        prices[rows] = block_prices
        if not needs_polish(Y, Y_hat, rows, permutation, extent):
            break
    return True
