"""Bad input exits 2, names the cause and makes no folder."""

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(40, 2)), columns=["age", "wage"])
    return table.assign(town=table.index // 4, name=[f"n{row}" for row in table.index], one=1)


def refused(run, *phrases):
    return (
        run.exit_code == 2
        and all(phrase in run.stderr for phrase in phrases)
        and not run.parent.exists()
    )


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        ("--x agee --y wage", "Did you mean 'age'?"),
        ("--x , --y wage", "name at least one column"),
        ("--x age,AGE --y wage", "'age' is named twice"),
        ("--x age,wage --y wage", "Give it one role"),
        ("--x name --y wage", "40 levels"),
        ("--x age --y name", "is not a number"),
        ("--x age --y one", "'one' is constant"),
        ("--x age --y wage --categorical town", "'town' is not among --x"),
        ("--x age --y wage --safe town", "neither true nor false"),
        ("--x age --y wage --id nam", "Did you mean 'name'?"),
        ("--x age --y wage --mismatch-rate 5", "--mismatch-rate"),
        ("--x age --y wage --mismatch-rate nan", "--mismatch-rate"),
        ("--x age --y wage --method mixtur", "Did you mean 'mixture'?"),
        ("--x age --y wage --method oracle", "needs the true pairs"),
        ("--x age --y wage --method altmin --mismatch-rate 0.1", "altmin cannot use"),
        ("--x age --y wage --block town --errors pldamixture", "needs --method mixture"),
    ],
)
def test_one_table(link, table, flags, phrase):
    assert refused(link(table, flags), phrase)


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        ("--x age --y wage", "two files need blocking columns"),
        ("--x wage --y age --block town", "features file first"),
        ("--x age --y wage --block name", "table1.csv: there is no column 'name'"),
        ("--x age --y wage --block town --mismatch-rate 0.1", "no links yet"),
        ("--x age --y wage --block town --method mixture", "Use soft_altmin"),
        ("--x age --y wage --block town --method altmin", "as many rows in both files"),
        ("--x age --y wage --block town --safe one", "Give --id"),
        ("--x age --y wage --block town --safe one --id name", "has no --id column"),
        ("--x age --y wage --block town --safe one --id town", "exactly once"),
    ],
)
def test_two_files(link, table, flags, phrase):
    assert refused(link(table.drop(columns="wage"), table[["town", "wage"]][1:], flags), phrase)


@pytest.mark.parametrize("cell", [np.nan, np.inf])
@pytest.mark.parametrize(("column", "file"), [("age", "table0.csv"), ("wage", "table1.csv")])
def test_a_blank_or_infinite_cell_is_named(link, table, cell, column, file):
    table.loc[5, column] = cell
    run = link(table, table, "--x age --y wage --block town")
    assert refused(run, f"{file}, row 7, column {column!r}", "--drop-missing")


def test_keys_that_never_agree(link, table):
    run = link(table, table.assign(town=table.town + 0.0), "--x age --y wage --block town")
    assert refused(run, "no block is in both files", "'0.0'")


def test_too_few_rows(link, table):
    assert refused(link(table[:4], "--x age --y wage"), "4 pairs are too few for 2 terms")


def test_a_block_past_the_limit(link):
    table = pd.DataFrame({"x": np.arange(20_000), "y": np.arange(20_000) % 97, "town": "a"})
    assert refused(link(table, table, "--x x --y y --block town"), "Add a --block column")
