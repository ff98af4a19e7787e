"""`sigexp hash encode`: from a file of vectors to a file of codes, a chunk at a time."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from rhash_cli.methods.base import Hasher
from rhash_cli.tool.codes_file import write_codes
from sigexp.io.vectors import Vectors
from sigexp.progress import Progress

_CHUNK_ELEMENTS = 2**22


def encode_file(model: Hasher, vectors: Vectors, output: Path, quiet: bool) -> None:
    """Write the code of each vector, with memory that does not grow with their number."""
    last = len(vectors) - 1
    rows = None if vectors.file_rows(last) == last else vectors.file_rows(np.arange(len(vectors)))
    with Progress(len(vectors), "vectors", quiet) as progress:

        def chunks() -> Iterator[np.ndarray]:
            size = max(1, _CHUNK_ELEMENTS // max(vectors.shape[1], model.n_bits // 8))
            for chunk in vectors.chunks(size):
                yield model.transform(chunk)
                progress.advance(len(chunk))

        write_codes(output, model, chunks(), len(vectors), rows)
