"""Timing, memory and tables for the benchmarks."""

import multiprocessing
import resource
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any


def best_time(function: Callable[[], Any], repeats: int = 3) -> float:
    """The least wall time of several calls, in seconds. Warm compiled code up first."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


@dataclass(frozen=True)
class Measured:
    result: Any
    peak_gib: float


def _measure(function: Callable[..., Any], arguments: Sequence[Any]) -> Measured:
    result = function(*arguments)
    return Measured(result, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20)


def in_fresh_process(function: Callable[..., Any], *arguments: Any) -> Measured:
    """Call a module-level function in a new process, so that the peak memory is its own."""
    # A spawned child would inherit this process's high-water mark; the fork server's is small.
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(_measure, function, arguments).result()


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print a Markdown table, each row as soon as it is measured."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        cells = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)
