"""Data that cannot identify the fit get a warning, and no interval."""

import numpy as np
import pandas as pd
import pytest

from unlabeled_cli import Mixture

TWO_FILES = "--x a,b --y y --block block"


def simulate(n=400, size=4, slope=1.0, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(n, 3)), columns=["a", "b", "noise"])
    return table.assign(block=table.index // size, y=slope * (table.a - table.b) + table.noise / 2)


def split(table):
    return table.drop(columns="y"), table[["block", "y"]].sample(frac=1, random_state=0)


def mislink(table, count=100):
    return table.assign(y=np.append(np.roll(table.y[:count], 1), table.y[count:]))


def test_sound_data_get_no_warning(link):
    assert link(*split(simulate()), TWO_FILES).stderr == ""
    assert link(mislink(simulate()), "--x a,b --y y").stderr == ""


def test_collinear_terms_lose_their_intervals_and_the_others_keep_them(link):
    table = mislink(simulate())
    run = link(table.assign(c=2 * table.a + 1), "--x a,b,c --y y")
    assert "collinear features: 'c' is a combination of 'intercept', 'a'" in run.stderr
    fit = run.coefficients
    assert list(fit.std_error.notna()) == [False, False, True, False]
    assert list(fit.estimate.notna()) == [True, True, True, False]
    assert "'c' is constant" in link(table.assign(c=7), "--x a,b,c --y y").stderr
    nearly = table.assign(c=table.a + np.sin(table.index) / 1000)
    assert "nearly collinear features: 'a', 'c'" in link(nearly, "--x a,b,c --y y").stderr


def test_too_few_blocks(link):
    run = link(*split(simulate(90, size=30)), TWO_FILES)
    assert "too few blocks: 3 cannot identify 3 terms" in run.stderr
    assert run.coefficients.std_error.isna().all()
    assert "not reliable" in run.stdout


@pytest.mark.parametrize("two_files", [False, True])
def test_no_signal(link, two_files):
    table = simulate(slope=0)
    run = link(*split(table), TWO_FILES) if two_files else link(table, "--x a,b --y y")
    assert "no signal" in run.stderr
    assert run.coefficients.std_error.isna().all()
    assert not run.record["identified"]


def test_a_table_whose_links_are_all_wrong_has_no_signal(link):
    assert "no signal" in link(mislink(simulate(), 400), "--x a,b --y y").stderr


def test_a_balanced_treatment_has_no_sign_unless_another_feature_settles_the_pairs(link):
    table = simulate(size=2)
    table["a"] = table.index % 2
    shared = table.groupby("block").b.transform("first")
    run = link(*split(table.assign(b=shared, y=3 * table.a + shared + table.noise / 2)), TWO_FILES)
    assert "the sign of 'a' is not identified" in run.stderr
    assert list(run.coefficients.std_error.notna()) == [False, False, True]

    run = link(*split(table.assign(y=table.a + 3 * table.b + table.noise / 2)), TWO_FILES)
    assert run.stderr == ""
    assert run.coefficients.ci_low["a"] < 1 < run.coefficients.ci_high["a"]


def test_no_convergence(link, monkeypatch):
    monkeypatch.setattr(Mixture.__init__, "__defaults__", (None, "sandwich", 2, 1e-3))
    run = link(mislink(simulate()), "--x a,b --y y")
    assert "did not converge" in run.stderr
    assert run.coefficients.std_error.isna().all()


def test_a_binary_response(link):
    table = mislink(simulate())
    run = link(table.assign(y=(table.y > 1).astype(int)), "--x a,b --y y")
    assert "binary or count outcome" in run.stderr
    assert run.coefficients.std_error.isna().all()


def test_a_wrong_known_rate(link):
    run = link(mislink(simulate(1000), 500), "--x a,b --y y --mismatch-rate 0.02")
    assert "the data disagree with --mismatch-rate 0.02" in run.stderr


def test_weak_signal(link):
    assert "weak signal" in link(mislink(simulate(1000, slope=0.2), 300), "--x a,b --y y").stderr


def test_effects_of_the_blocks_themselves(link):
    table = simulate(800, size=8)
    run = link(*split(table.assign(y=table.y + np.sin(table.block))), TWO_FILES)
    assert "the blocks' mean residuals vary" in run.stderr


def test_rare_and_misspelt_levels(link):
    table = mislink(simulate()).assign(sex=["Male"] * 3 + ["male"] * 197 + ["female"] * 200)
    run = link(table, "--x a,b,sex --y y")
    assert "'Male', 'male' of 'sex' differ only in letter case" in run.stderr
    assert "fewer than 10 rows decide 'sex[Male]'" in run.stderr


def test_keys_that_the_files_spell_differently(link):
    features, responses = split(simulate())
    responses["block"] = responses.block.where(responses.block < 70, responses.block + 1000)
    run = link(features, responses, TWO_FILES)
    assert "120 rows of" in run.stderr and "blocks that the other file lacks" in run.stderr


def test_few_blocks_keep_their_intervals_but_get_a_warning(link):
    table = simulate(48, slope=4)
    run = link(*split(table), TWO_FILES)
    assert "few blocks: with 12 for 3 terms" in run.stderr
    assert run.coefficients.std_error.notna().all()


def test_skewed_noise(link):
    table = simulate(1000)
    assert "'y' is skewed" in link(table.assign(y=table.a + table.noise**2), "--x a --y y").stderr


def test_wrong_links_from_outside_the_blocks_change_the_method(link):
    table = simulate()
    wrong = table.index[::5]
    table.loc[wrong, "y"] = np.roll(table.y[wrong], 1)
    run = link(table, TWO_FILES)
    assert "Method: mixture, because the blocks' totals" in run.stdout
    fit = run.coefficients
    assert (abs(fit.estimate - [0, 1, -1]) < 3 * fit.std_error).all()
