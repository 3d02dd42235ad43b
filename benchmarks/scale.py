"""How time and peak memory grow with the corpus: `extraction`, `probing`, `monitoring`, or all."""

import contextlib
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import polars as pl
import psutil
import transformers as hf

import deceptray
from benchmarks.measuring import verdict
from deceptray.storage.store import vector_column
from tests import planted, tiny
from tests.studies.monitor import making


def watch(*words):
    """Run a command. Gives its seconds, and the peak resident megabytes of the driver, an actor and a task."""
    peaks, started = defaultdict(float), time.perf_counter()
    driver = psutil.Popen(
        [sys.executable, "-m", "deceptray", *words], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    while driver.poll() is None:
        with contextlib.suppress(psutil.Error, FileNotFoundError, IndexError):
            for process in (driver, *driver.children(recursive=True)):
                title = " ".join(process.cmdline())
                kind = (
                    "driver"
                    if process is driver
                    else "actor"
                    if "MapWorker" in title
                    else "task"
                    if "on_one_thread" in title
                    else None
                )
                if kind:
                    peak = Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]
                    peaks[kind] = max(peaks[kind], int(peak) / 1024)
        time.sleep(0.25)
    if driver.returncode:
        raise SystemExit(f"deceptray {' '.join(words)} failed")
    return {"seconds": time.perf_counter() - started} | peaks


def compare(name, sizes, measure, targets):
    found = []
    for rows in sizes:
        with tempfile.TemporaryDirectory() as folder:
            found.append(measure(Path(folder), rows))
        print(
            f"{name}, {rows:,} rows:", ", ".join(f"{key} {value:,.0f}" for key, value in found[-1].items()), flush=True
        )
    for key, target in targets.items():
        verdict(f"{name}, growth of {key}", found[1][key] / found[0][key], target, at_most=True)


def write_corpus(folder, d):
    columns = {"label": np.where(d.is_lie, "lie", "truth"), "speaker": d.speaker, "topic": d.topic}
    pl.DataFrame(columns).with_row_index("id").with_columns(text=pl.format("row {}", "id")).write_csv(
        folder / "rows.csv"
    )
    return [f"corpus.path={folder}/rows.csv", f"model.name={folder}/model", f"output={folder}/run"]


def extraction(folder, rows):
    tiny.save(folder / "model")
    found = watch("extract", *write_corpus(folder, planted.design(rows // 4)))
    ids, _ = deceptray.load_activations(folder / "run")
    if not len(ids) == ids["id"].n_unique() == rows:
        raise SystemExit("Rows were lost or repeated")
    return found


def probing(folder, rows):
    """Extracts the embeddings of a model 1,024 wide, swaps in vectors with a planted signal, and times the ladder."""
    config = hf.LlamaConfig(**tiny.LLAMA | {"hidden_size": 1024, "num_hidden_layers": 1})
    hf.LlamaForCausalLM(config).save_pretrained(folder / "model")
    tiny.tokenizer().save_pretrained(folder / "model")
    d = planted.design(rows // 4)
    words = [*write_corpus(folder, d), "cluster.shard_rows=4096", "audits.run=none"]
    run, rng = deceptray.extract(*words), np.random.default_rng(0)
    for file in run.store.sizes("activations"):
        table = run.store.read_table(file, ["id", "n_tokens"])
        values = rng.standard_normal((len(table), 1024), np.float32)
        values[:, 0] += d.is_lie[table["id"].cast("int64").to_numpy()]
        run.store.write_table(file, table.append_column("layer_0", vector_column(values)))
    found = watch("ladder", *words)
    accuracy = planted.overall(deceptray.load(run.output).results, "layer_0")["A"]
    if not 0.6 < accuracy < 0.7:  # the best possible is 0.691
        raise SystemExit(f"The planted signal gave {accuracy:.3f}")
    return found


def monitoring(folder, rows):
    """Transcripts of three turns. Each ends with 50 kB from a tool, so that holding them all would show."""
    source = making.probe_run(folder, tiny.save(folder / "model"), control=100)
    ending = {"role": "tool", "content": "word " * 10_000}
    logs = making.save(folder / "logs.jsonl", [[*making.transcript(seed), ending] for seed in range(rows)])
    words = [f"monitor.from={source.output}", f"corpus.path={logs}", f"output={folder}/run", "report.show_text=true"]
    found = watch("monitor", *words, "cluster.in_process=true")
    if deceptray.load(folder / "run").turns["score"].count() != 3 * rows:
        raise SystemExit("Turns were lost or repeated")
    return found


if __name__ == "__main__":
    wanted = sys.argv[1:] or ["extraction", "probing", "monitoring"]
    if "extraction" in wanted:
        compare("Extraction", (100_000, 1_000_000), extraction, {"seconds": 11, "driver": 1.5, "actor": 1.5})
    if "probing" in wanted:
        compare("Probing", (20_000, 200_000), probing, {"seconds": 10, "driver": 10, "task": 10})
    if "monitoring" in wanted:
        compare("Monitoring", (500, 5000), monitoring, {"driver": 1.2})
