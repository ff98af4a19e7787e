import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from sigexp.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch):
    """`sigexp rhash` on a config that names 60 vectors of 16 dimensions in its own folder."""
    (tmp_path / "study").mkdir()
    np.save(tmp_path / "study/v.npy", np.random.default_rng(0).standard_normal((60, 16)))
    (tmp_path / "study/c.yaml").write_text(
        "data: {name: file, path: v.npy}\nbits: 4\nk: 3\nrepetitions: 1\nmethods: [pcah, lsh]\n"
    )
    monkeypatch.chdir(tmp_path)
    command = ["rhash", "--config", "study/c.yaml", "--jobs", "1"]
    return lambda *flags: CliRunner().invoke(main, [*command, *flags], catch_exceptions=False)


def test_too_many_bits_skip_one_cell_and_the_sweep_goes_on(run):
    result = run("--bits", "8,30")
    assert result.exit_code == 0, result.output
    rows = pd.read_csv(
        f"{result.stdout.splitlines()[-1]}/metrics.csv", index_col=["bits", "method"]
    )
    assert rows.status.to_dict() == {
        (8, "pcah"): "ok",
        (8, "lsh"): "ok",
        (30, "pcah"): "skipped",
        (30, "lsh"): "ok",
    }
    assert "at most 16 bits" in rows.message[30, "pcah"]
    assert rows.delta[30, "lsh"] < rows.delta[8, "lsh"]


@pytest.mark.parametrize(
    ("setting", "message"),
    [("k=100", "at most 11 neighbours"), ("data.train=59", "60 in all"), ("metric=l2", "angular")],
)
def test_an_impossible_setting_is_refused_before_a_folder_is_made(run, tmp_path, setting, message):
    result = run("--set", setting)
    assert result.exit_code == 2 and message in result.stderr
    assert not (tmp_path / "runs").exists()
