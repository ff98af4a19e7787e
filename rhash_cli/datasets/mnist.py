"""The MNIST handwritten digits of LeCun, Cortes and Burges."""

import gzip
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from rhash_cli.datasets.base import Sizes, Split, VectorDataset, draw
from sigexp.io.downloads import Remote, fetch

_SITE = "https://ossci-datasets.s3.amazonaws.com/mnist/"
_CHECKSUMS = {
    "train": "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
    "t10k": "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
}
_SIDE = 28


@dataclass(frozen=True)
class MNIST(VectorDataset):
    """Handwritten digits of 28×28 pixels: 60,000 for training and 10,000 for testing."""

    def __post_init__(self) -> None:
        self._require_within(Sizes(60_000, 10_000))

    def files(self) -> list[Path]:
        names = {f"{part}-images-idx3-ubyte.gz": sha256 for part, sha256 in _CHECKSUMS.items()}
        return [fetch(Remote(name, _SITE + name, sha256)) for name, sha256 in names.items()]

    def load(self, rng: np.random.Generator) -> Split:
        train, test = map(read_images, self.files())
        return Split(self._draw(train, self.train, rng), self._draw(test, self.test, rng))

    def _draw(self, images: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        return draw(images, count, rng).reshape(count, -1)


@dataclass(frozen=True)
class RotatedMNIST(MNIST):
    """MNIST turned by 0°, 90°, 180° and 270°: 240,000 for training and 40,000 for testing."""

    def __post_init__(self) -> None:
        self._require_within(Sizes(240_000, 40_000))

    def _draw(self, images: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        chosen, turns = np.divmod(rng.choice(4 * len(images), count, replace=False), 4)
        drawn = images[chosen]
        for turn in (1, 2, 3):
            drawn[turns == turn] = np.rot90(drawn[turns == turn], turn, axes=(1, 2))
        return drawn.reshape(count, -1)


@lru_cache(maxsize=2)
def read_images(path: Path) -> np.ndarray:
    """The read-only images of a gzipped IDX file, which follow its header of 16 bytes."""
    pixels = np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=16)
    return pixels.reshape(-1, _SIDE, _SIDE)
