from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sigexp.errors import InputError
from unlabeled_cli.blocks import Blocks


@given(st.lists(st.integers(-3, 3), min_size=1, max_size=30))
def test_every_view_agrees_with_a_dictionary(labels):
    members = {}
    for row, label in enumerate(labels):
        members.setdefault(label, []).append(row)
    expected = list(members.values())
    blocks = Blocks.from_labels(labels, len(labels))
    values = np.arange(2.0 * len(labels)).reshape(-1, 2)

    assert [rows.tolist() for rows in blocks] == expected
    assert sorted(rows for group in blocks.by_size() for rows in group.tolist()) == expected
    assert blocks.largest == max(map(len, expected))
    np.testing.assert_array_equal(blocks.sums(values), [values[rows].sum(0) for rows in expected])


@pytest.mark.parametrize(
    "labels",
    [
        ["007", "7", "007", "7.0"],
        [7, "7", 7, 8],
        np.array([[1, 2], [2, 1], [1, 2], [1, 1]]),
        pd.DataFrame({"town": ["a", "a", "a", "b"], "year": [1, 2, 1, 1]}),
        pd.Series(["x", "y", "x", "z"], dtype="category"),
    ],
)
def test_labels_of_any_kind(labels):
    assert Blocks.from_labels(labels, 4).codes.tolist() == [0, 1, 0, 2]


@pytest.mark.parametrize(
    ("labels", "message"),
    [([1, 2], "2 labels for 3 rows"), ([1, np.nan, 2], "row 1 has no label"), (3, "one label a")],
)
def test_bad_labels(labels, message):
    with pytest.raises(InputError, match=message):
        Blocks.from_labels(labels, 3)


def test_random_permutations_are_uniform_within_blocks():
    blocks, rng = Blocks.from_labels(list("abaab"), 5), np.random.default_rng(0)
    counts = Counter(tuple(blocks.random_permutation(rng)) for _ in range(2400))
    assert len(counts) == 6 * 2
    assert all((blocks.codes[list(draw)] == blocks.codes).all() for draw in counts)
    assert all(150 < count < 250 for count in counts.values())
