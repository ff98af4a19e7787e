import numpy as np
import pytest

from rhash_cli.codes import pack, unpack
from rhash_cli.methods.shd import SHD, move_centres


@pytest.mark.parametrize(("rows", "n_bits"), [(200, 8), (101, 70), (50, 1)])
def test_each_ball_holds_half_of_the_training_points(X, rows, n_bits):
    bits = unpack(SHD(n_bits, random_state=0).fit_transform(X[:rows]), n_bits)
    assert (bits.sum(axis=0) == rows // 2).all()


def test_converged_balls_share_about_a_quarter(X):
    model = SHD(6, random_state=0).fit(X)
    bits = unpack(model.transform(X), 6).astype(int)
    overlaps = (bits.T @ bits)[np.triu_indices(6, 1)]
    assert model.stop_reason_ == "converged" and model.n_iter_ > 0
    assert abs(overlaps.mean() - 50) < 5 and overlaps.std() < 7.5


def test_a_move_sums_the_pair_forces_and_keeps_the_centroid(rng):
    centres, excess = rng.standard_normal((5, 3)), np.cov(rng.standard_normal((5, 9)))
    moved = move_centres(centres, excess)
    forces = (excess[:, :, None] * (centres[:, None] - centres)).sum(axis=1)
    assert np.allclose(moved, centres + forces / 10)
    assert np.allclose(moved.sum(axis=0), centres.sum(axis=0))


def test_spherical_hamming_distance():
    codes = pack(np.array([[1, 1, 0, 0], [1, 0, 1, 0]]))
    assert np.allclose(SHD(4).code_distances(codes, codes), [[0, 2 / 1.1], [2 / 1.1, 0]])
    assert SHD(4, ranking="hamming").code_distances(codes, codes).tolist() == [[0, 2], [2, 0]]


def test_no_centre_starts_at_the_origin():
    bits = unpack(SHD(40, random_state=0).fit_transform([[1, 0], [-1, 0]]), 40)
    assert (bits.sum(axis=0) == 1).all()
