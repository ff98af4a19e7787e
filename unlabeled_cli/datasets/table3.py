"""The tables of the paper's Table 3 that are blocked by a rounded feature."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.io import loadmat

from unlabeled_cli.datasets.base import Sample
from unlabeled_cli.datasets.published import AUTHORS, Published, prepare, remote_at, rounded_key

GPML = "https://gaussianprocess.org/gpml/data/"


@dataclass(frozen=True)
class Ftp(Published):
    """Flight ticket prices (atp1d): 335 rows, 6 responses, 46 blocks."""

    remote = remote_at(
        AUTHORS,
        "ftp_processed.mat",
        "a6ffaf2501c2ae9cc143f0f87c7b9b7bf15c0a7b77d2883cff0dbdc470b9ee90",
    )

    def read(self, path: Path) -> Sample:
        file = loadmat(path)
        features, prices = file["X"].astype(float), file["Y"].astype(float)
        return prepare(features, prices, 30, rounded_key(features[:, 1], -2))


@dataclass(frozen=True)
class Ames(Published):
    """House prices in Ames, Iowa: 2,747 rows, 1 response, 61 blocks."""

    remote = remote_at(
        AUTHORS, "Ames.mat", "ad66fe2c051f6e658e3de309a09ec066244fa3611322c1935b216f0ed0e03022"
    )

    def read(self, path: Path) -> Sample:
        file = loadmat(path)
        table = np.hstack([file["X"], file["Y"]]).astype(float)
        table = table[~np.isnan(table).any(axis=1)]
        year_remodelled = table[:, 4]
        return prepare(table[:, :-1], np.log10(table[:, -1:]), 29, rounded_key(year_remodelled, 0))


@dataclass(frozen=True)
class Scm(Published):
    """Supply chain prices (scm20d): 8,966 rows, 16 responses, 1,137 blocks."""

    remote = remote_at(
        AUTHORS, "scm.csv", "ab78933412b59f8438a931b3630c9f7749c1f004d5bf4eb8d3b436523117f2a2"
    )

    def read(self, path: Path) -> Sample:
        table = np.loadtxt(path, delimiter=",", skiprows=1)[:, 1:]
        return prepare(table[:, :61], table[:, 61:], 35, rounded_key(table[:, 6], 1))


@dataclass(frozen=True)
class Scs(Published):
    """Torques of the SARCOS robot arm: 44,484 rows, 6 responses, 356 blocks."""

    remote = remote_at(
        GPML, "sarcos_inv.mat", "b8a249733253ba6097372fedee7696833fcf30de42037d5b4a7227f21a6d1d97"
    )

    def read(self, path: Path) -> Sample:
        table = loadmat(path)[Path(self.remote.name).stem]
        # The paper leaves out the first of the seven torques.
        return prepare(table[:, :21], table[:, 22:28], 10, rounded_key(table[:, 8], 2))


@dataclass(frozen=True)
class SarcosTest(Scs):
    """The SARCOS test set under the recipe of scs: 4,449 rows, 6 responses, 286 blocks."""

    remote = remote_at(
        GPML,
        "sarcos_inv_test.mat",
        "161a59b5c3b4f4b404584323f181607b2acbe620eb134dc720760dc3f38f5cec",
    )
