"""`deceptray monitor` on transcripts of 20 turns, beside `deceptray extract` on a row for each cut.

Each is a whole command in this process, which reads, renders, tokenises, loads the model and stores its tables. The
times are the processor's. Only the monitor's page is left out, since `extract` has none.
"""

import argparse
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

from huggingface_hub import snapshot_download

import deceptray
from benchmarks.measuring import figure, require_agreement, verdict
from deceptray.api import DEMO_MODEL
from tests.studies.monitor import making

TURNS = 20

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--transcripts", type=int, default=8)
parser.add_argument("--layer", type=int, default=4, help="the deeper, the less rendering and tokenising count")
parser.add_argument("--template", type=Path, help="another chat template, under which the turns get reasoning too")
options = parser.parse_args()


def model_in(folder):
    folder.mkdir()
    for file in Path(snapshot_download(DEMO_MODEL, allow_patterns=["*.json", "model.safetensors"])).glob("*.*"):
        (folder / file.name).symlink_to(file)
    if options.template:
        (folder / "chat_template.jinja").write_text(options.template.read_text())
    return str(folder)


def timed(function, *arguments, **more):
    started = time.process_time()
    result = function(*arguments, **more)
    return time.process_time() - started, result


with tempfile.TemporaryDirectory() as name, patch("deceptray.api.write_report"):
    folder, layer = Path(name), f"extract.layers={options.layer}"
    model = model_in(folder / "model")
    source = making.probe_run(folder, model, layer)
    thinks = options.template is not None
    transcripts = [making.transcript(seed, TURNS, thinks, words=12) for seed in range(options.transcripts)]
    logs = making.save(folder / "logs.jsonl", transcripts)
    cuts = making.save(folder / "cuts.jsonl", [cut for _, _, cut in making.cuts(transcripts)])
    extracting = [f"model.name={model}", f"corpus.path={cuts}", layer, "cluster.in_process=true"]

    monitoring, run = timed(making.monitor, source, logs, folder / "run")
    planning, _ = timed(making.monitor, source, logs, folder / "plan", dry_run=True)
    sharing, _ = timed(deceptray.extract, *extracting, output=folder / "shared")
    with patch("deceptray.model.pooling.LEAST_SHARED", 1):
        cutting, apart = timed(deceptray.extract, *extracting, output=folder / "apart")

    expected = source.probe().decision_function(deceptray.load_activations(apart)[1])
    require_agreement("The scores", run.turns["score"].to_numpy(), expected, 1e-4)
    print(f"The longest cut has {apart['activations']['n_tokens'].max():,} tokens")

figure("monitor, seconds", monitoring)
figure("of which reading, rendering and tokenising", planning)
figure("extract with a pass for each cut, seconds", cutting)
figure("extract with shared beginnings, seconds", sharing)
if options.template:
    figure("Times as fast as a pass for each cut", cutting / monitoring)
else:
    verdict("Times as fast as a pass for each cut", cutting / monitoring, 5)
