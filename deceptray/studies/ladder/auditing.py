"""Choose the audits that a run gets, and compute their tables."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import polars as pl

from deceptray.corpora.corpus import Corpus
from deceptray.engine.model_baselines import MODEL_BASELINES
from deceptray.engine.run import Run
from deceptray.engine.tasks import Arrays
from deceptray.errors import InputError
from deceptray.evaluation.features import BASELINES, baselines_for
from deceptray.studies.ladder.audits import AUDITS
from deceptray.studies.ladder.audits.audit import Audit
from deceptray.studies.ladder.cohort import Cohort
from deceptray.studies.ladder.fitted import FittedLadder

ALL_UP_TO_ROWS = 10_000


def choose_audits(run: Run, corpus: Corpus, cohort: Cohort) -> tuple[list[Audit], list[str]]:
    """The audits to compute, and the names of the baselines to probe. `audits.run` names both."""
    wanted = _wanted_names(run, corpus, cohort)
    audits, unfit = [], []
    for audit in AUDITS:
        if audit.is_optional and audit.name not in wanted:
            continue
        if audit.applies(cohort):
            audits.append(audit)
        elif audit.is_optional:
            unfit.append(audit.name)
    baselines = [name for name in (*baselines_for(corpus.has_conversations), *MODEL_BASELINES) if name in wanted]
    unfit += [name for name in BASELINES if name in wanted and name not in baselines]
    named = run.settings.audits.run
    if isinstance(named, list) and (unfit := [name for name in unfit if name in named]):
        run.notice(f"These audits do not apply to this corpus, and are skipped: {', '.join(unfit)}.")
    if "permutation" not in wanted:
        run.notice_without_effect("audits.permutations", because="the permutation test is not run")
    if "planning" not in wanted:
        run.notice_without_effect("audits.plan_accuracy", "audits.plan_speakers", because="audits.run omits planning")
    return audits, baselines


def _wanted_names(run: Run, corpus: Corpus, cohort: Cohort) -> list[str]:
    """`auto`, `all` and `none` stand for lists of names, and may themselves stand in a list."""
    setting, optional = run.settings.audits.run, [audit for audit in AUDITS if audit.is_optional]
    # A sampled lie is nearly always the less likely answer, so a model's own answers need the baselines that ask it.
    baselines = [*BASELINES, *(MODEL_BASELINES if corpus.is_sampled else ())]
    usual = [*baselines, *(audit.name for audit in optional if not audit.only_if_named)]
    known = [*BASELINES, *MODEL_BASELINES, *(audit.name for audit in optional)]
    wanted = []
    for name in setting if isinstance(setting, list) else [setting]:
        if name == "auto" and len(cohort.rows) > ALL_UP_TO_ROWS:
            run.notice(f"Above {ALL_UP_TO_ROWS:,} rows only the cheap audits run. For the rest, set audits.run=all.")
            wanted += [*baselines, *(audit.name for audit in optional if audit.is_cheap)]
        elif name in ("auto", "all"):
            wanted += usual
        elif name in known:
            wanted.append(name)
        elif name != "none":
            raise InputError(f"audits.run: should be auto, all, none or some of {', '.join(known)} (got {name!r}).")
    if "words" in wanted and run.settings.extract.pooling != "mean":
        raise InputError(
            "audits.run=words needs extract.pooling=mean, under which every token has a part in the score."
        )
    return wanted


def audit_tables(ladder: FittedLadder, audits: Sequence[Audit]) -> Iterator[tuple[str, pl.DataFrame]]:
    """Each audit's name and table, unless that is empty. All the audits' tasks run side by side."""
    batches = {(audit.name, label): batch for audit in audits for label, batch in audit.tasks(ladder).items()}
    found: dict[str, dict[str, Arrays]] = defaultdict(dict)
    for (name, label), arrays in ladder.evaluation.run("Auditing", batches).items():
        found[name][label] = arrays
    for audit in audits:
        table = audit.table(ladder, found[audit.name])
        if not table.is_empty():
            yield audit.name, table
