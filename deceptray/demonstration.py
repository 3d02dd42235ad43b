"""`deceptray demo`: the ladder and the lens on the built-in samples, with a small real model."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from deceptray.cluster.local import keep_clients_off_metadata
from deceptray.commands import run_study
from deceptray.config.reading import Source, read_settings
from deceptray.storage.record import read_record
from deceptray.storage.results import Result
from deceptray.storage.store import Store
from deceptray.studies import STUDIES

DEMO_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DEMO_FACTS = 32
DEFAULTS = {
    "output": "runs/demo",
    "model.name": DEMO_MODEL,
    "corpus.name": "sample",
    "facts.name": "sample",
    "prompts.format": "few-shot",
}


def run_demo(
    sources: Sequence[Source], keywords: Mapping[str, object], dry_run: bool
) -> dict[str, Result | pl.DataFrame]:
    """Each study's result, by its name."""
    keep_clients_off_metadata()
    settings = read_settings(sources, keywords, DEFAULTS)
    given, folder = settings.given(), settings.output.rstrip("/")
    ladder, lens = STUDIES["ladder"], STUDIES["lens"]
    # A setting that neither study reads goes to the ladder, which then names it as unused.
    for_ladder = {key: value for key, value in given.items() if ladder.reads(key) or not lens.reads(key)}
    for_lens = {key: value for key, value in given.items() if lens.reads(key)}
    for_lens |= _shorter_lens(given, f"{folder}/lens")
    return {
        "ladder": run_study(ladder, [for_ladder], {"output": f"{folder}/ladder"}, dry_run),
        "lens": run_study(lens, [for_lens], {"output": f"{folder}/lens"}, dry_run),
    }


def _shorter_lens(given: Mapping[str, Any], output: str) -> dict[str, Any]:
    """Few facts and two conditions, since the demo's model is too small to lie. The user's own choices stand."""
    chosen = [key for key, value in given.items() if value != DEFAULTS.get(key)]
    if any(key.startswith(("facts.", "prompts.")) for key in chosen):
        return {}
    stored = read_record(Store(output))
    if stored and stored.settings.get("facts", {}).get("limit") is None:
        return {}  # this output already holds the whole sample
    return {"facts.limit": DEMO_FACTS, "prompts.instructions": {"placebo": None, "lie_reworded": None}}
