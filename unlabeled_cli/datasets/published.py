"""The preparation that the paper applies to all of its real tables."""

from abc import abstractmethod
from functools import cache
from pathlib import Path
from typing import ClassVar

import numpy as np

from sigexp.io.downloads import Remote, fetch
from unlabeled_cli.datasets.base import RegressionDataset, Sample

AUTHORS = (
    "https://raw.githubusercontent.com/aabbas02/ksparse-and-rlocal/"
    "291e7c84461b99b70659f5c89099bef70ececa33/dataSets/"
)


class Published(RegressionDataset):
    """A published table, the same in every repetition."""

    remote: ClassVar[Remote]

    def files(self) -> list[Path]:
        return [fetch(self.remote)]

    def sample(self, rng: np.random.Generator | None = None) -> Sample:
        return _read_once(type(self), fetch(self.remote))

    @abstractmethod
    def read(self, path: Path) -> Sample:
        """Apply this dataset's recipe to a file in the publisher's format."""


@cache
def _read_once(dataset: type[Published], path: Path) -> Sample:
    return dataset().read(path)


def remote_at(folder: str, name: str, sha256: str) -> Remote:
    """A file in a publisher's folder."""
    return Remote(name, folder + name, sha256)


def prepare(features: np.ndarray, responses: np.ndarray, d: int, labels: np.ndarray) -> Sample:
    """Centre both tables, and replace the features by their leading d left singular vectors."""
    left = np.linalg.svd(features - features.mean(axis=0), full_matrices=False).U
    return Sample(np.ascontiguousarray(left[:, :d]), responses - responses.mean(axis=0), labels)


def rounded_key(column: np.ndarray, decimals: int) -> np.ndarray:
    """Block labels: the centred column, rounded with halves away from zero as in MATLAB."""
    scaled = (column - column.mean()) * 10.0**decimals
    return np.trunc(scaled + np.copysign(0.5, scaled)).astype(np.int64)
