import os
import re
import signal
import tracemalloc
from pathlib import Path

import faiss
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
from click.testing import CliRunner
from scipy.spatial.distance import cdist

from rhash_cli import ITQ, load_model
from rhash_cli.tool import encode, query
from rhash_cli.tool.fit import Sample, held_out_recall
from sigexp.cli import main
from sigexp.io.vectors import open_vectors

_ALL = np.random.default_rng(0).normal(5, np.linspace(1, 4, 24), (420, 24)).astype(np.float32)
BASE, QUERIES = _ALL[:400], _ALL[400:]


def run(line, status=0):
    result = CliRunner().invoke(main, ["hash", *line.split()], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def neighbours(flags="", queries="queries.npy"):
    run(f"search model codes.npy {queries} -k 5 -o found.csv {flags}")
    return pd.read_csv("found.csv")


def contents():
    return {path: path.read_bytes() for path in Path().iterdir()}


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("base.npy", BASE)
    np.save("queries.npy", QUERIES)
    run("fit base.npy --bits 20 --method itq -o model")
    run("encode model base.npy -o codes.npy")


def test_faiss_finds_the_same_distances_from_the_exported_codes(monkeypatch):
    monkeypatch.setattr(query, "_BLOCK_QUERIES", 7)
    run("encode model queries.npy -o query_codes.npy")
    index = faiss.IndexBinaryFlat(24)
    index.add(np.load("codes.npy", mmap_mode="r"))
    distances, _ = index.search(np.load("query_codes.npy"), 5)
    table = neighbours()
    assert list(table) == ["query", "rank", "index", "distance"]
    assert table["query"].tolist() == np.repeat(np.arange(20), 5).tolist()
    assert table["rank"].tolist() == [1, 2, 3, 4, 5] * 20
    assert table["distance"].tolist() == distances.ravel().tolist()


def test_the_default_method_is_nnhash_and_the_seed_decides_the_model():
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        result = run(f"fit base.npy --bits 12 --set steps=2e1 --seed {seed} --quiet -o {name}")
    assert (result.stderr, result.stdout.splitlines()[-1]) == ("", "c")
    model = load_model("a")
    assert (type(model).__name__, model.metric, model.n_iter_) == ("NNHash", "angular", 20)
    assert Path("a").read_bytes() == Path("b").read_bytes()
    assert not np.array_equal(model.transform(BASE), load_model("c").transform(BASE))


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_reranking_uses_the_metric_that_the_model_records(metric):
    run(f"fit base.npy --bits 16 --method lsh --metric {metric} -o model")
    run("encode model base.npy -o codes.npy")
    table = neighbours("--asymmetric --rerank base.npy --candidates 9999")
    every = cdist(QUERIES, BASE, metric)
    assert table["index"].tolist() == np.argsort(every)[:, :5].ravel().tolist()
    np.testing.assert_allclose(table["distance"], np.sort(every)[:, :5].ravel(), rtol=1e-4)


def test_printed_recall_is_that_of_searching_for_the_held_out_rows():
    printed = run("fit base.npy --bits 20 --method itq --metric euclidean -k 5 -o model").stdout
    sample = Sample.draw(open_vectors("base.npy"), 1000, seed=0)
    assert cdist(sample.held_out, sample.database).min() > 0
    np.save("base.npy", sample.database)
    np.save("queries.npy", sample.held_out)
    run("encode model base.npy -o codes.npy")
    truth = np.argsort(cdist(sample.held_out, sample.database))[:, None, :5]
    recalls = [
        (neighbours(flags + more)["index"].to_numpy().reshape(-1, 5, 1) == truth).any(2).mean()
        for flags in ("", "--asymmetric")
        for more in ("", " --rerank base.npy")
    ]
    assert re.findall(r"(\d\.\d+) ±", printed) == [f"{recall:.3f}" for recall in recalls]
    assert recalls[0] < recalls[2] < recalls[3]


def test_duplicated_rows_count_as_correct():
    repeated = np.repeat(BASE[:8], 30, axis=0)
    model = ITQ(24, random_state=0).fit(repeated)
    recalls = held_out_recall(model, Sample(repeated, repeated, BASE[:8]), 10)
    assert [recall.mean for recall in recalls] == [1, 1, 1, 1]


def test_a_tiny_file_is_all_used_for_training():
    result = run("fit queries.npy --bits 8 -o model")
    assert "on 20 vectors" in result.stderr
    assert "No recall" in result.stdout


def test_every_format_gives_the_same_codes(monkeypatch):
    monkeypatch.setattr(encode, "_CHUNK_ELEMENTS", 1000)
    monkeypatch.setattr(encode, "_PIECE_ELEMENTS", 300)
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    np.savez("base.npz", other=QUERIES, mine=BASE)
    np.column_stack([np.full(400, 24, "<i4").view("<f4"), BASE]).tofile("base.fvecs")
    scipy.io.savemat("base.mat", {"X": BASE})
    np.savetxt("base.txt", BASE)
    pd.DataFrame({"id": range(400), "embedding": list(BASE)}).to_parquet("base.parquet")
    pd.DataFrame(BASE.astype(float)).add_prefix("x").to_csv("base.csv", sep=";", index=False)
    for source in ("npz --key mine", "fvecs", "mat", "txt", "parquet --key embedding", "csv"):
        run(f"encode model base.{source} -o other.npy")
        assert Path("other.npy").read_bytes() == Path("codes.npy").read_bytes(), source


def test_an_ann_benchmarks_file_serves_as_database_and_queries():
    with h5py.File("data.hdf5", "w") as file:
        file["train"], file["test"] = BASE, QUERIES
    expected = neighbours("--rerank base.npy")
    run("encode model data.hdf5 -o codes.npy")
    pd.testing.assert_frame_equal(neighbours("--rerank data.hdf5", "data.hdf5"), expected)


@pytest.mark.filterwarnings("ignore:.*left out")
@pytest.mark.parametrize("flags", ["", "--rerank base.npy"])
def test_rows_keep_their_numbers_when_bad_ones_are_left_out(flags):
    expected = neighbours(flags)
    np.save("base.npy", np.insert(BASE, 0, np.nan, axis=0))
    np.save("queries.npy", np.insert(QUERIES, [0, 0], np.inf, axis=0))
    run("encode model base.npy -o codes.npy --drop-missing")
    expected[["query", "index"]] += [2, 1]
    pd.testing.assert_frame_equal(neighbours(f"{flags} --drop-missing"), expected)


def test_plain_codes_from_python_can_be_searched():
    expected = neighbours()
    np.save("codes.npy", load_model("model").transform(BASE))
    pd.testing.assert_frame_equal(neighbours(), expected)


def test_encoding_holds_a_chunk_and_not_the_file(monkeypatch):
    monkeypatch.setattr(encode, "_CHUNK_ELEMENTS", 24_000)
    np.save("large.npy", np.tile(BASE, (500, 1)))
    tracemalloc.start()
    result = run("encode model large.npy -o large_codes.npy")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < Path("large.npy").stat().st_size / 10
    assert "200000/200000 vectors" in result.stderr
    np.testing.assert_array_equal(np.load("large_codes.npy")[-400:], np.load("codes.npy"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit base.npy --bits 8 --method itqq -o model", "Did you mean 'itq'"),
        ("fit base.npy --bits 30 --method pcah -o model", "at most 24 bits"),
        ("fit base.npy --bits 8 --set stepz=3 -o model", "Did you mean 'steps'"),
        ("fit base.npy --bits 8 --set steps -o model", "KEY=VALUE"),
        ("fit base.npy --bits 8 --set n_bits=3 -o model", "use --bits"),
        ("fit nan.npy --bits 8 -o model", "row 399, column 3"),
        ("fit absent.npy --bits 8 -o model", "no such file"),
        ("fit base.npy --bits 8 -o ./base.npy", "overwrite the input"),
        ("fit base.npy --bits 8 -o link", "overwrite the input"),
        ("fit base.npy --bits 8 -o absent/model", "no folder"),
        ("fit base.npy --bits 8 -o .", "not a regular file"),
        ("encode model nan.npy -o codes.npy", "row 399, column 3"),
        ("encode model turned.npy -o codes.npy", "400 dimensions.*fitted on 24.*transpose"),
        ("encode model cut.npy -o codes.npy", "truncated"),
        ("encode base.npy model -o codes.npy", "not a model"),
        ("encode model base.npy -o model", "overwrite the input"),
        ("search model codes.npy nan.npy -o old.csv", "row 399, column 3"),
        ("search model codes.npy turned.npy -o old.csv", "fitted on 24"),
        ("search model codes.npy queries.npy -k 401 -o old.csv", "from 1 to 400"),
        ("search model base.npy queries.npy -o old.csv", "packed codes are uint8"),
        ("search model cut_codes.npy queries.npy -o old.csv", "truncated"),
        ("search model long_codes.npy queries.npy -o old.csv", "codes of 20 bits"),
        ("search other codes.npy queries.npy -o old.csv", "another model"),
        ("search model codes.npy queries.npy --rerank queries.npy -o old.csv", "has 20 vectors"),
        ("search model codes.npy queries.npy --rerank reversed.npy -o old.csv", "another order"),
        ("search model codes.npy queries.npy --rerank base.npy --candidates 3 -o x", "at least 10"),
        ("search model codes.npy queries.npy --candidates 30 -o old.csv", "Add --rerank"),
        ("search model codes.npy queries.npy --rerank base.npy -o link", "overwrite the input"),
    ],
)
def test_bad_input_is_explained_and_changes_no_file(line, message, monkeypatch):
    # Small chunks put a bad row after output has begun.
    monkeypatch.setattr(encode, "_CHUNK_ELEMENTS", 1000)
    monkeypatch.setattr(query, "_BLOCK_QUERIES", 100)
    broken = BASE.copy()
    broken[399, 3] = np.nan
    np.save("nan.npy", broken)
    np.save("turned.npy", BASE.T)
    np.save("reversed.npy", BASE[::-1])
    np.save("long_codes.npy", np.full((400, 3), 255, np.uint8))
    Path("cut.npy").write_bytes(Path("base.npy").read_bytes()[:-9])
    Path("cut_codes.npy").write_bytes(Path("codes.npy").read_bytes()[:500])
    Path("old.csv").write_text("earlier results")
    Path("link").symlink_to("base.npy")
    if " other " in line:
        run("fit base.npy --bits 20 --method itq --seed 1 -o other")
    before = contents()
    assert re.search(message, run(line, status=2).stderr)
    assert contents() == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_command_keeps_the_old_output_and_leaves_no_partial_one(number, monkeypatch):
    monkeypatch.setattr(encode.Progress, "advance", lambda *_: os.kill(os.getpid(), number))
    before = contents()
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        run("encode model queries.npy -o codes.npy", status=128 + number)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert contents() == before
