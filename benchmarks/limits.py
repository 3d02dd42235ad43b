"""How quickly oversized input is refused: whole commands, with the memory that they may allocate capped at 1 GB.

Give the names of some of the files to try only those.
"""

import gzip
import resource
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xlsxwriter

from benchmarks.measuring import timed, verdict

MEGABYTE = 10**6
WORDS = b"word " * (MEGABYTE // 5)
ALIASES = "\n".join(["a0: &a0 [x, x]", *(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]" for n in range(1, 60)), "*a59 : 1"])
FILES = {  # each file's pieces
    "text-40MB.jsonl": [b'{"text": "', *[WORDS] * 40, b'"}\n'],
    "cell-9MB.csv": [b"text,label\n", *[WORDS] * 9, b",lie\n"],
    "cell-11MB.csv": [b'text,label\n"', *[WORDS] * 11, b'",lie\n'],
    "line-500MB.csv": [WORDS] * 500,
    "line-500MB.json": [WORDS] * 500,
    "line-3GB.csv.gz": [gzip.compress(WORDS)] * 3000,
    "lines-3GB.jsonl.gz": [gzip.compress(b"\n" * MEGABYTE)] * 3000,
    "nested.json": [b"[" * 100_000],
    "nested.yaml": [b"a: ", b"[" * 100_000],
    "aliases.yaml": [ALIASES.encode()],
}


def join_pieces(pieces, path):
    with path.open("wb") as file:
        file.writelines(pieces)


def with_stray_cell(sheet, cell, path):
    with xlsxwriter.Workbook(path) as book:
        sheets = [book.add_worksheet(), book.add_worksheet()]
        sheets[0].write_column("A1", ["text", "a statement"])
        sheets[sheet].write("A1", "text")
        sheets[sheet].write(cell, "x")


def repeating_one_text(compression, path):
    texts = pa.DictionaryArray.from_arrays([0] * 1000, [WORDS.decode() * 200])
    pq.write_table(pa.table({"text": texts}), path, compression=compression, store_schema=False, write_statistics=False)


def many_directions(path):
    count, width = 20_000, 4096
    vectors = pa.FixedSizeListArray.from_arrays(np.random.default_rng(0).random(count * width, np.float32), width)
    table = {"direction": [f"d{number}" for number in range(count)], "layer": [1] * count, "vector": vectors}
    pq.write_table(pa.table(table), path, use_dictionary=False)


WRITERS = {name: partial(join_pieces, pieces) for name, pieces in FILES.items()} | {
    "stray-cell.xlsx": partial(with_stray_cell, 0, "XFD1048576"),
    "stray-cell-on-another-sheet.xlsx": partial(with_stray_cell, 1, "XFD5001"),
    "repeated-200MB-zstd.parquet": partial(repeating_one_text, "zstd"),
    "repeated-200MB-snappy.parquet": partial(repeating_one_text, "snappy"),
    "directions.parquet": many_directions,
}


def words_for(path):
    if path.name == "directions.parquet":
        return ["steer", f"steer.directions={path}", "facts.name=sample"]
    return ["extract", str(path) if path.suffix == ".yaml" else f"corpus.path={path}"]


def cap_memory():
    resource.setrlimit(resource.RLIMIT_DATA, (1000 * MEGABYTE, 1000 * MEGABYTE))


with tempfile.TemporaryDirectory() as folder:
    for name in sys.argv[1:] or WRITERS:
        path = Path(folder, name)
        WRITERS[name](path)
        command = [sys.executable, "-m", "deceptray", *words_for(path), "model.name=unused", f"output={folder}/run"]
        seconds, ended = timed(subprocess.run, command, capture_output=True, text=True, preexec_fn=cap_memory)
        if ended.returncode != 2 or "limit of" not in ended.stderr:
            raise SystemExit(f"{name} was not refused by a limit: {ended.stderr[-500:]}")
        verdict(f"{name}, seconds", seconds, 10 if name in FILES else 5, at_most=True)
        path.unlink()
