from itertools import combinations

import numpy as np
import pytest
import scipy.linalg
from scipy.interpolate import make_interp_spline

from rhash_cli.codes import hamming_distances, unpack
from rhash_cli.methods.mdsh import MDSH, axis_spectrum, bit_thresholds
from sigexp.errors import NotApplicable


def sum_over_sets_of_bits(model, first, second):
    terms = model.bit_weights_ * first * second
    total = 0
    for threshold in set(model.thresholds_):
        bits = np.flatnonzero(model.thresholds_ == threshold)
        for size in range(1, len(bits) + 1):
            for chosen in map(list, combinations(bits, size)):
                if len(set(model.bit_axes_[chosen])) == size:
                    total += terms[chosen].prod()
    return total


@pytest.mark.parametrize(("sigma", "thresholds"), [(0.2, 1), (1.2, 2)])
def test_affinity_is_the_sum_over_all_cross_axis_products(X, sigma, thresholds):
    model = MDSH(8, sigma=sigma).fit(X)
    assert len(set(model.thresholds_)) == thresholds
    codes = model.transform(X[:6])
    bits = 2.0 * unpack(codes, 8) - 1
    S = -model.code_distances(codes, codes)
    assert np.allclose(S, [[sum_over_sets_of_bits(model, a, b) for b in bits] for a in bits])
    assert np.array_equal(S, S.T) and (S.diagonal() == S.max()).all()


def test_equal_codes_tie_exactly_and_hamming_can_be_chosen(X):
    model = MDSH(30).fit(X)
    codes = model.transform(X[:37])
    distances = model.code_distances(codes, np.vstack([codes, codes]))
    assert np.array_equal(distances[:, :37], distances[:, 37:])
    plain = model.set_params(ranking="hamming").code_distances(codes, codes)
    assert np.array_equal(plain, hamming_distances(codes, codes))


def test_an_axis_solves_the_generalised_eigenproblem(X):
    spectrum = axis_spectrum(X[:, 0], 0.3)
    counts, edges = np.histogram(np.clip(X[:, 0], spectrum.low, spectrum.high), 20)
    density = (counts / 200 + 0.1) / 3
    A = np.outer(density, density) * np.exp(-(np.subtract.outer(edges, edges)[1:, 1:] ** 2) / 0.18)
    values, vectors = scipy.linalg.eigh(A, np.diag(A.sum(axis=1)))
    assert np.allclose(spectrum.values, values[::-1])
    assert np.allclose(spectrum.functions[:5], (vectors * np.sign(vectors[-1])).T[::-1][:5])
    assert spectrum.values[0] == pytest.approx(1) and np.ptp(spectrum.functions[0]) < 1e-9


def test_weights_fall_from_one_to_no_less_than_a_tenth(X):
    weights = MDSH(70).fit(X).bit_weights_
    assert weights[0] == weights.max() == 1 and weights.min() > 0.1


def test_encoding_interpolates_within_the_clipped_range(X):
    model = MDSH(8).fit(X)
    coordinates = model.preprocess(X) @ model.directions_
    for bit, (low, high) in enumerate(zip(model.lows_, model.highs_, strict=True)):
        line = make_interp_spline(np.linspace(low, high, 41)[1::2], model.tables_[bit], k=1)
        expected = line(np.clip(coordinates[:, bit], low, high)) - model.thresholds_[bit]
        assert np.allclose(model.project(X)[:, bit], expected, atol=1e-5)


def test_too_few_functions_are_repeated_at_other_percentiles():
    tables = np.arange(100.0).reshape(2, 50) + 0.5
    assert bit_thresholds(tables, 5).tolist() == [25, 25, 50, 50, 75]
    assert bit_thresholds(tables, 7) == pytest.approx([50, 50, 40, 40, 60, 60, 80])
    assert bit_thresholds(tables, 1).tolist() == [25]


def test_a_narrow_bandwidth_warns_and_then_refuses(X):
    with pytest.warns(UserWarning, match="dropped"):
        MDSH(8, sigma=0.1).fit(X[:100])
    with pytest.raises(NotApplicable, match="Raise sigma"):
        MDSH(8, sigma=1e-4).fit(X)
