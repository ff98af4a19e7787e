"""Writing CSV files in which text stays text when a spreadsheet opens them."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sigexp.io.atomic import replacing

if TYPE_CHECKING:
    import pandas as pd

_FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def protect(cell: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell


def unprotect(cell: str) -> str:
    """Undo `protect`."""
    return cell[1:] if cell.startswith("'") and protect(cell[1:]) == cell else cell


def write_csv(table: "pd.DataFrame", path: Path) -> None:
    """Replace `path` with the table, without its index and with its text protected."""
    safe = table.copy()
    for column in table.select_dtypes(exclude=["number", "bool"]):
        safe[column] = table[column].map(protect)
    with replacing(path) as temporary:
        safe.rename(columns=protect).to_csv(temporary, index=False, lineterminator="\n")
