"""Walking through rows in pieces, so that working memory does not grow with the data."""

from collections.abc import Iterator

CHUNK_ELEMENTS = 2**20


def row_chunks(rows: int, width: int, elements: int = CHUNK_ELEMENTS) -> Iterator[slice]:
    """Slices that cover `rows`, each holding about `elements` numbers in rows of `width`."""
    step = max(1, elements // max(1, width))
    for start in range(0, rows, step):
        yield slice(start, min(start + step, rows))
