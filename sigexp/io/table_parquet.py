"""Tables in Parquet files."""

from pathlib import Path
from typing import Any

import numpy as np

from sigexp.io.formats import import_extra, parsing
from sigexp.io.table_layout import Grid
from sigexp.io.table_numbers import TEXT


def read_parquet(path: Path) -> Grid:
    """Read the whole file. Its rows are numbered from 1."""
    parquet = import_extra("pyarrow.parquet", path)
    with parsing(path, "a Parquet file"), parquet.ParquetFile(path) as file:
        table = file.read()
        columns = [_cells(column) for column in table.columns]
    return Grid(str(path), table.column_names, columns, np.arange(1, len(table) + 1))


def _cells(column: Any) -> np.ndarray:
    import pyarrow as pa

    kind = column.type
    # With a null among them, integers would become floats, and long ids would lose digits.
    if pa.types.is_floating(kind) or (pa.types.is_integer(kind) and not column.null_count):
        return column.to_numpy()
    cells = ["" if cell is None else str(cell) for cell in column.to_pylist()]
    return np.strings.strip(np.array(cells, dtype=TEXT))
