import faiss
import numpy as np
import pytest

from rhash_cli.codes import hamming_distances, pack, unpack


@pytest.mark.parametrize("n_bits", [1, 30, 63, 64, 65, 300])
def test_hamming_distances_equal_an_unpacked_count(n_bits):
    bits = np.random.default_rng(n_bits).random((40, n_bits)) < 0.5
    bits[1] = ~bits[0]
    codes = pack(bits)
    assert np.array_equal(unpack(codes, n_bits), bits)
    assert np.array_equal(hamming_distances(codes[:7], codes), (bits[:7, None] != bits).sum(axis=2))


def test_bit_order_is_that_of_faiss():
    responses = np.random.default_rng(0).standard_normal((20, 30)).astype(np.float32)
    index = faiss.IndexLSH(30, 30, False, False)
    assert np.array_equal(pack(responses > 0), index.sa_encode(responses))
