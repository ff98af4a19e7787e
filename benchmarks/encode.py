"""`sigexp hash encode` on ten million vectors in a file: time and peak memory, beside faiss."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from click.testing import CliRunner

from benchmarks.harness import in_fresh_process, print_table

DIMENSIONS, BITS, BLOCK = 128, 64, 50_000


def encode_with_sigexp(model: Path, vectors: Path) -> float:
    from sigexp.cli import main

    start = time.perf_counter()
    command = ["hash", "encode", model, vectors, "-o", vectors.with_name("codes.npy"), "--quiet"]
    CliRunner().invoke(main, list(map(str, command)), catch_exceptions=False, standalone_mode=False)
    return time.perf_counter() - start


def encode_with_faiss(vectors: Path) -> float:
    import faiss

    mapped = np.load(vectors, mmap_mode="r")
    index = faiss.index_factory(DIMENSIONS, f"ITQ{BITS},LSH")
    index.train(mapped[:5000])
    start = time.perf_counter()
    codes = [index.sa_encode(mapped[row : row + BLOCK]) for row in range(0, len(mapped), BLOCK)]
    np.save(vectors.with_name("codes.npy"), np.vstack(codes))
    return time.perf_counter() - start


def main() -> None:
    from rhash_cli import ITQ, NNHash, save_model

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=int, default=10, help="Needs 0.5 GB of disk for each.")
    count = parser.parse_args().millions * 1_000_000
    block = np.random.default_rng(0).standard_normal((BLOCK, DIMENSIONS), np.float32)
    # The cost of encoding depends on the size of the network, not on how long it was trained.
    models = {"itq": ITQ(BITS), "nnhash": NNHash(BITS, steps=10)}
    with tempfile.TemporaryDirectory() as folder:
        vectors, saved = Path(folder, "vectors.npy"), Path(folder, "model")
        with vectors.open("wb") as file:
            header = {"descr": "<f4", "fortran_order": False, "shape": (count, DIMENSIONS)}
            np.lib.format.write_array_header_1_0(file, header)
            for _ in range(count // BLOCK):
                block.tofile(file)
        peer = in_fresh_process(encode_with_faiss, vectors).result
        rows = [["faiss `ITQ,LSH`", peer, 1.0, ""]]
        for name, model in models.items():
            save_model(model.fit(block[:5000]), saved)
            measured = in_fresh_process(encode_with_sigexp, saved, vectors)
            rows.append([name, measured.result, measured.result / peer, measured.peak_gib])
    print_table(
        f"Encoding {count:,} vectors of {DIMENSIONS} dimensions from a .npy file, {BITS} bits",
        ["method", "seconds", "÷ faiss", "peak memory (GiB)"],
        rows,
    )


if __name__ == "__main__":
    main()
