"""How quickly oversized input is refused: whole commands, with the memory that they may allocate capped at 1 GB."""

import gzip
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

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


def cap_memory():
    resource.setrlimit(resource.RLIMIT_DATA, (1000 * MEGABYTE, 1000 * MEGABYTE))


with tempfile.TemporaryDirectory() as folder:
    for name, pieces in FILES.items():
        path = Path(folder, name)
        with path.open("wb") as file:
            file.writelines(pieces)
        given = str(path) if name.endswith(".yaml") else f"corpus.path={path}"
        command = [sys.executable, "-m", "deceptray", "extract", given, "model.name=unused", f"output={folder}/run"]
        seconds, ended = timed(subprocess.run, command, capture_output=True, text=True, preexec_fn=cap_memory)
        if ended.returncode != 2 or "limit of" not in ended.stderr:
            raise SystemExit(f"{name} was not refused by a limit: {ended.stderr[-500:]}")
        verdict(f"{name}, seconds", seconds, 10, at_most=True)
        path.unlink()
