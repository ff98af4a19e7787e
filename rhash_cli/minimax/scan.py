"""Finding the pairs of Ω that a set of codes distorts most, without ever holding Ω.

A matrix product of the leading principal coordinates bounds every distance in a tile. Only the
few pairs that the bound cannot clear have their exact distance taken, so no violator is missed.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from rhash_cli.codes import pack
from rhash_cli.minimax.scan_kernels import flag_suspects, pair_distances
from rhash_cli.pca import PrincipalAxes
from rhash_cli.secants import PairRule, Secants
from sigexp.threads import thread_count

TILE = 512
"""Points along each side of a tile, whose products then stay in a core's own cache."""
BOUND_VARIANCE = 0.9
"""The share of the variance in the coordinates that the bound uses."""
_TILES_PER_TASK = 4
_TASKS_PER_WAVE = 8
"""A scan may stop only between waves, so that its result does not depend on the threads."""


@dataclass(frozen=True)
class Findings:
    """What one scan found."""

    pairs: Secants
    worst: float
    """The largest error among them, or 0."""
    scanned: int
    """How many pairs of points the scan looked at."""
    complete: bool


def bound_dimensions(pca: PrincipalAxes) -> int:
    """How many leading coordinates the bound should use."""
    shares = np.cumsum(pca.variances) / pca.variances.sum()
    return int(np.searchsorted(shares, BOUND_VARIANCE)) + 1


class Scanner:
    """Scans the pairs of the rows of `X`. `leading` is (X − `mean`) on any orthonormal axes."""

    def __init__(self, X: np.ndarray, mean: np.ndarray, leading: np.ndarray, rule: PairRule):
        self._points, self._rule = X, rule
        self._blocks = [slice(start, start + TILE) for start in range(0, len(X), TILE)]
        self._leading = np.ascontiguousarray(leading, np.float32)
        self._bounds = [_bounds(X[rows] - mean, leading[rows]) for rows in self._blocks]
        # Covers float32 rounding in the products, so that the bound is safe.
        longest = max(bounds[0].max() for bounds in self._bounds)
        self._margin = 4 * (leading.shape[1] + 16) * np.finfo(np.float32).eps * max(longest, 1)

    def scan(
        self,
        bits: np.ndarray,
        scale: float,
        level: float,
        delta: float,
        batch: int,
        rng: np.random.Generator,
    ) -> Findings:
        """Collect up to `batch` pairs whose error exceeds `level`, visiting tiles at random.

        Stops early once the batch is full and holds a violator: a pair with error above `delta`.
        """
        codes = pack(bits)
        words = np.pad(codes, ((0, 0), (0, -codes.shape[1] % 4))).view(np.uint32)
        tiles = [np.ascontiguousarray(words[rows].T) for rows in self._blocks]
        found = Secants(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0))
        errors, scanned = np.empty(0), 0
        with threadpool_limits(1), ThreadPoolExecutor(thread_count()) as pool:
            for wave in self._waves(rng):
                if len(found) == batch and errors.max() > delta:
                    break
                look = partial(self._look, tiles=tiles, words=words, scale=scale, level=level)
                parts = [part for task in pool.map(look, wave) for part in task]
                scanned += sum(self._pairs_in(*tile) for task in wave for tile in task)
                found = Secants.join([found, *parts])
                errors = np.concatenate([errors, *(_errors(part, words, scale) for part in parts)])
                if len(found) > batch:
                    worst = np.sort(np.argpartition(-errors, batch)[:batch])
                    found, errors = found.take(worst), errors[worst]
                    level = min(float(errors.min()), delta)
        total = len(bits) * (len(bits) - 1) // 2
        return Findings(found, float(errors.max(initial=0)), scanned, scanned == total)

    def _waves(self, rng: np.random.Generator) -> Iterator[list[list[tuple[int, int]]]]:
        """Every tile once. Those in a wave lie on one wrapped diagonal, so they share few points."""
        count = len(self._blocks)
        order = rng.permutation(count).tolist()
        for offset in rng.permutation(count // 2 + 1).tolist():
            starts = range(offset if 2 * offset == count else count)
            ends = ((order[start], order[(start + offset) % count]) for start in starts)
            tiles = [(min(pair), max(pair)) for pair in ends]
            yield from _groups(_groups(tiles, _TILES_PER_TASK), _TASKS_PER_WAVE)

    def _pairs_in(self, row: int, column: int) -> int:
        height, width = self._bounds[row].shape[1], self._bounds[column].shape[1]
        return height * (height - 1) // 2 if row == column else height * width

    def _look(
        self,
        task: list[tuple[int, int]],
        tiles: list[np.ndarray],
        words: np.ndarray,
        scale: float,
        level: float,
    ) -> list[Secants]:
        rule = self._rule
        limits = np.array(
            [
                scale,
                level - self._margin,
                rule.near**2 or -np.finfo(np.float32).max,
                rule.far**2,
                self._margin,
            ],
            np.float32,
        )
        firsts, seconds = [], []
        for row, column in task:
            products = (-2 * self._leading[self._blocks[row]]) @ self._leading[
                self._blocks[column]
            ].T
            flags = np.empty(products.shape, bool)
            bounds = self._bounds[row], self._bounds[column]
            flag_suspects(products, *bounds, tiles[row], tiles[column], limits, rule.squared, flags)
            first, second = np.divmod(np.flatnonzero(flags).astype(np.int32), flags.shape[1])
            firsts.append(first + row * TILE)
            seconds.append(second + column * TILE)
        first, second = np.concatenate(firsts), np.concatenate(seconds)
        first, second = first[first < second], second[first < second]
        suspects = rule.select(Secants(first, second, pair_distances(self._points, first, second)))
        return [suspects.take(_errors(suspects, words, scale) > level)]


def _groups(items: list, size: int) -> list[list]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def _bounds(centred: np.ndarray, leading: np.ndarray) -> np.ndarray:
    lengths = np.square(centred, dtype=np.float64).sum(axis=1)
    left_out = np.maximum(lengths - np.square(leading, dtype=np.float64).sum(axis=1), 0)
    return np.array([lengths, np.sqrt(2 * (left_out + 1e-6 * lengths))], np.float32)


def _errors(pairs: Secants, words: np.ndarray, scale: float) -> np.ndarray:
    hamming = np.bitwise_count(words[pairs.first] ^ words[pairs.second]).sum(axis=1)
    return np.abs(scale * hamming - pairs.target)
