"""Codes trained for retrieval itself."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field, PositiveInt

from rhash_cli.adam import Adam
from rhash_cli.chunks import row_chunks, sample_rows
from rhash_cli.listwise.batches import Batches
from rhash_cli.listwise.loss import Objective, loss_gradient, spread
from rhash_cli.listwise.network import Network
from rhash_cli.methods.base import Bits, Hasher
from rhash_cli.methods.itq import itq_rotation
from rhash_cli.pca import principal_axes
from rhash_cli.preprocessing import Metric

Search = Literal["hamming", "asymmetric"]
K = dict(share=.85, temp=15.5, c=6, m=18, jit=.3, j0=1, lr=1e-2, s0=1.2, s1=3.6, st=25, B=512, tp=.35, hid=1)

MIN_COMPONENTS = 128
SAMPLE = 20_000
WARM_UP_STEPS = 30


class NNHash(Hasher):
    """A small network, started from ITQ and trained to rank true neighbours first."""

    def __init__(
        self,
        n_bits: Bits = 32,
        metric: Metric = "angular",
        search: Search = "hamming",
        hidden: Annotated[int, Field(ge=0, le=16_384)] = 1024,
        steps: PositiveInt | None = None,
        random_state: int | None = None,
    ) -> None:
        super().__init__(n_bits, metric)
        self.search = search
        self.hidden = hidden
        self.steps = steps
        self.random_state = random_state

    def _fit(self, X: np.ndarray, rng: np.random.Generator) -> None:
        count = len(X)
        pca = principal_axes(sample_rows(X, 3 * SAMPLE, rng), max(MIN_COMPONENTS, 2 * self.n_bits))
        leading = min(self.n_bits, pca.rank)
        scale = 1 / np.sqrt(pca.variances[:leading].mean())
        self.centre_ = pca.mean.astype(np.float32)
        self.axes_ = (scale * pca.axes[:, : pca.rank]).astype(np.float32)
        X -= self.centre_
        points = X @ self.axes_
        squares = np.einsum("ij,ij->i", X, X) * np.float32(scale**2)
        sample = sample_rows(points, SAMPLE, rng)
        linear = np.zeros((pca.rank, self.n_bits))
        linear[:leading, :leading] = itq_rotation(np.ascontiguousarray(sample[:, :leading]), rng)
        linear[:, leading:] = rng.standard_normal((pca.rank, self.n_bits - leading)) / pca.rank**0.5
        length = float(scale * np.sqrt(pca.variances.sum()))
        network = Network.around(linear, min(self.hidden, int(count*K['hid'])), length, rng)
        size = min(max(2 * count, 128), K['B'])
        batches = Batches(points, squares, size, K['j0']*min(1.0, (100 / count) ** K['jit']), rng)
        steps = self.steps or min(4000, int(K['st'] * count**0.5))
        k = round(size / K['m'])
        objective = Objective(K['temp'] / 32 * (32 / self.n_bits) ** (1-K['tp']), 1 / K['c'], K['share'])
        optimisers = [Adam(array) for array in network]
        for step in range(steps):
            done = step / steps
            batch = batches.draw(k)
            activations = network.activations(batch.points)
            responses = network.responses(batch.points, activations)
            slope = K['s0'] * (K['s1'] / K['s0']) ** done
            upstream = loss_gradient(responses, batch.neighbours, slope, objective)
            gradients = network.gradient(batch.points, activations, upstream)
            rate = K['lr'] * min(1, (step + 1) / WARM_UP_STEPS) * (1 - done)
            for optimiser, gradient in zip(optimisers, gradients, strict=True):
                optimiser.step(gradient, rate)
        self.linear_, self.bias_, self.inner_, self.inner_bias_, self.outer_ = network
        self.spread_ = spread(network.responses(sample, network.activations(sample)))
        self.n_iter_ = steps

    def _project(self, X: np.ndarray) -> np.ndarray:
        network = Network(self.linear_, self.bias_, self.inner_, self.inner_bias_, self.outer_)
        points = (X - self.centre_) @ self.axes_
        return network.responses(points, network.activations(points)) / self.spread_

    def _row_width(self) -> int:
        return max(super()._row_width(), len(self.inner_bias_))
