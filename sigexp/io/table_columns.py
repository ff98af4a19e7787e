"""One column of a table, read as text or as numbers when it is first asked for."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

from sigexp.io.table_layout import Grid
from sigexp.io.table_names import tidy_name
from sigexp.io.table_numbers import (
    BLANKS,
    TEXT,
    Parsed,
    cell_text,
    contains,
    is_gap,
    is_number,
    is_quantity,
    parse_list,
    parse_numbers,
    proven_mark,
)

_SAMPLE = 200


def _as_text(cells: np.ndarray) -> np.ndarray:
    if cells.dtype == TEXT:
        return cells
    return np.array([cell_text(cell) for cell in cells.tolist()], dtype=TEXT)


def _sample(cells: np.ndarray) -> np.ndarray:
    return cells[:: max(1, len(cells) // _SAMPLE)]


def _written(cells: np.ndarray) -> np.ndarray:
    """The cells that are text. A number stored as a number has no decimal mark to find."""
    if cells.dtype == TEXT:
        return cells
    return np.array([cell if isinstance(cell, str) else "" for cell in cells], dtype=TEXT)


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    cells: np.ndarray
    chosen_mark: str | None
    """The decimal mark that the user named."""
    table_mark: Callable[[], str | None]
    """The decimal mark that the table's columns agree on."""
    point_is_decimal: bool

    @cached_property
    def text(self) -> np.ndarray:
        return _as_text(self.cells)

    @cached_property
    def is_numeric(self) -> bool:
        if self._is_stored:
            return True
        known = [cell for cell in _as_text(_sample(self.cells)) if not is_gap(cell)]
        known = known or [cell for cell in self.text.tolist() if not is_gap(cell)]
        return 2 * sum(map(is_quantity, known)) >= len(known)

    @cached_property
    def blank(self) -> NDArray[np.bool_]:
        blank = self.text == ""
        for index in np.flatnonzero(np.strings.startswith(self.text, "#")):
            blank[index] = self.text[index] in BLANKS
        return blank

    @cached_property
    def missing(self) -> NDArray[np.bool_]:
        if self.is_numeric:
            return ~np.isfinite(self.parsed.values) & ~self.parsed.unreadable
        if self.holds_lists:
            return self.blank | np.array([not np.isfinite(values).all() for values in self.lists])
        return self.blank

    @cached_property
    def holds_lists(self) -> bool:
        first = next((cell for cell in self.cells if cell != ""), "")
        return isinstance(first, str) and len(parse_list(first)) > 1

    @cached_property
    def lists(self) -> list[NDArray[np.float64]]:
        return [parse_list(cell) for cell in self.text]

    @cached_property
    def parsed(self) -> Parsed:
        if self._is_stored:
            return Parsed(self.cells.astype(np.float64), np.zeros(len(self.cells), dtype=bool))
        parsed = parse_numbers(self._written, self._mark or ".")
        if self.cells.dtype == object:
            stored = np.array([not isinstance(cell, str) for cell in self.cells])
            parsed.values[stored] = self.cells[stored]
        return parsed

    @cached_property
    def ambiguous(self) -> NDArray[np.bool_]:
        """The numbers whose value depends on a decimal mark that nothing settles."""
        if self._is_stored or self._mark is not None:
            return np.zeros(len(self.cells), dtype=bool)
        marked = contains(self._written, ",") | contains(self._written, ".")
        return marked & ~self.parsed.unreadable & np.isfinite(self.parsed.values)

    @property
    def why_unreadable(self) -> str:
        if not self.is_numeric:
            return "is not a number. This column holds text; choose another."
        mark = "comma" if not self._is_stored and self._mark == "," else "point"
        return f"is not a plain number with a decimal {mark}. Correct the cell, or clear it."

    @property
    def _is_stored(self) -> bool:
        return self.cells.dtype.kind in "iuf"

    @cached_property
    def _written(self) -> np.ndarray:
        return _written(self.cells)

    @cached_property
    def _mark(self) -> str | None:
        """The user's choice, or the column's own proof, or the table's, or the format's habit."""
        cells = self._written
        if mark := self.chosen_mark or proven_mark(_sample(cells)):
            return mark
        commas = contains(cells, ",")
        marked = cells[commas | contains(cells, ".")]
        if not any(map(is_number, marked)):
            return "."
        habit = "." if self.point_is_decimal and not commas.any() else None
        return proven_mark(marked) or self.table_mark() or habit


def make_columns(grid: Grid, decimal: str | None) -> list[Column]:
    """Drop the columns with neither name nor cells, and name the nameless by their position."""
    columns: list[Column] = []

    @cache
    def table_mark() -> str | None:
        numeric = (column for column in columns if column.is_numeric)
        marks = {proven_mark(_written(_sample(column.cells))) for column in numeric} - {None}
        return marks.pop() if len(marks) == 1 else None

    for index, cells in enumerate(grid.columns):
        name = tidy_name(grid.names[index]) if grid.names else ""
        if name or (_as_text(cells) != "").any():
            name = name or f"{'unnamed_' if grid.names else ''}{len(columns) + 1}"
            columns.append(Column(name, cells, decimal, table_mark, grid.point_is_decimal))
    return columns
