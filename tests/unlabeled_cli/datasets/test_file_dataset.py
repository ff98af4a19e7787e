import numpy as np
import pytest

from sigexp.errors import InputError
from unlabeled_cli.datasets.file import File

CLEAN = "zip,year,age,pay\n007,1,1.5,10\n7,1,2.5,20\n007,1,3.5,60\n7,2,4.5,30\n"


def read(tmp_path, text=CLEAN, **settings):
    path = tmp_path / "table.csv"
    path.write_text(text, encoding="utf-8", newline="")
    return File(path=path, **{"x": "age,year", "y": ("pay",)} | settings).sample()


def test_columns_by_name_centred_and_with_keys_as_text(tmp_path):
    sample = read(tmp_path, block=("zip", "year"))
    np.testing.assert_allclose(sample.B[:, 0], [-1.5, -0.5, 0.5, 1.5])
    np.testing.assert_allclose(sample.Y[:, 0], [-20, -10, 30, 0])
    assert sample.labels.tolist() == [0, 1, 0, 2]


def test_a_european_export_reads_like_the_clean_file(tmp_path):
    saved = "\ufeff" + CLEAN.upper().replace(",", ";").replace(".", ",").replace("\n", "\r\n")
    sample = read(tmp_path, saved, center=False)
    assert sample.B.tolist() == [[1.5, 1], [2.5, 1], [3.5, 1], [4.5, 2]]
    assert sample.labels is None


def test_a_blank_cell_is_named_or_dropped(tmp_path):
    text = CLEAN.replace("2.5", "")
    with pytest.raises(InputError, match=r"table\.csv, row 3, column 'age'.*drop_missing"):
        read(tmp_path, text)
    with pytest.warns(UserWarning, match="1 of 4 rows"):
        assert len(read(tmp_path, text, drop_missing=True).B) == 3


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"x": "agee"}, "data.x.*'age'"),
        ({"x": ()}, "data.x.*at least one"),
        ({"y": "Age"}, "data.y: 'age' is in data.x too"),
        ({"x": "age", "y": "zip"}, "data.y: nothing varies"),
    ],
)
def test_bad_columns(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, **settings)
