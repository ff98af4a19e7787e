"""SIFT descriptors of the Notre Dame patches of Photo Tourism (Snavely, Seitz and Szeliski)."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rhash_cli.datasets.base import Sizes, Split, VectorDataset
from rhash_cli.datasets.file import File
from sigexp.io.downloads import Remote, fetch


@dataclass(frozen=True)
class PhotoTourism(VectorDataset):
    """128-dimensional SIFT descriptors of Photo Tourism patches; you supply the file."""

    path: Path | None = None
    """Your copy of the file, if it is not in the data folder."""

    def files(self) -> list[Path]:
        return [self.path or fetch(Remote("notredame.mtx"))]

    def sizes(self) -> Sizes:
        return self._as_file().sizes()

    def load(self, rng: np.random.Generator) -> Split:
        return self._as_file().load(rng)

    def _as_file(self) -> File:
        # Despite its suffix, the file is plain rows of numbers and not MatrixMarket.
        (path,) = self.files()
        return File(
            path=path,
            key="1:128",
            train=self.train,
            test=self.test,
            delimiter="space",
            header_row=0,
        )
