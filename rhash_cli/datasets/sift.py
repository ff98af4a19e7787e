"""The small SIFT set of the TEXMEX corpus, by Jégou, Douze and Schmid."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rhash_cli.datasets.base import Sizes, Split, VectorDataset, draw
from sigexp.io.downloads import Archive, Remote, fetch
from sigexp.io.vectors import open_vectors

_ARCHIVE = Archive(
    "siftsmall.tar.gz",
    "ftp://ftp.irisa.fr/local/texmex/corpus/siftsmall.tar.gz",
    md5="0b8324a7a82d7f2663d7dcbd57642df7",
)
# The published queries are left out, because each of them is also in the learn file.
_CHECKSUMS = {
    "siftsmall_learn.fvecs": "8e232080ad8b4b07024c51b9b1933346d62e70fa2560ad184e697d40277a9a15",
    "siftsmall_base.fvecs": "1e90414a3254361aba48a0d58e461f7661fb135dabb3da985290e94de8f60fe0",
}


@dataclass(frozen=True)
class SIFT(VectorDataset):
    """128-dimensional SIFT descriptors: 25,000 for training and 10,000 for testing."""

    def __post_init__(self) -> None:
        self._require_within(Sizes(25_000, 10_000))

    def files(self) -> list[Path]:
        return [
            fetch(Remote(name, sha256=sha256, archive=_ARCHIVE))
            for name, sha256 in _CHECKSUMS.items()
        ]

    def load(self, rng: np.random.Generator) -> Split:
        learn, base = (open_vectors(path).read() for path in self.files())
        return Split(draw(learn, self.train, rng), draw(base, self.test, rng))
