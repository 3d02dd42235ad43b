"""Choose the audits that a run gets, and compute their tables."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import polars as pl

from deceptray.corpora.statements import Statements
from deceptray.engine.run import Run
from deceptray.engine.tasks import Arrays, run_tasks
from deceptray.errors import InputError
from deceptray.studies.ladder.audits import AUDITS
from deceptray.studies.ladder.audits.audit import Audit
from deceptray.studies.ladder.cohort import Cohort
from deceptray.studies.ladder.features import BASELINES
from deceptray.studies.ladder.fitted import FittedLadder

ALL_UP_TO_ROWS = 10_000


def choose_audits(run: Run, corpus: Statements, cohort: Cohort) -> tuple[list[Audit], list[str]]:
    """The audits to compute, and the names of the baselines to probe. `audits.run` names both."""
    wanted = _wanted_names(run, cohort)
    audits, unfit = [], []
    for audit in AUDITS:
        if audit.is_optional and audit.name not in wanted:
            continue
        if audit.applies(cohort):
            audits.append(audit)
        elif audit.is_optional:
            unfit.append(audit.name)
    baselines = [name for name in BASELINES if name in wanted]
    if "prompt" in baselines and not corpus.has_conversations:
        baselines.remove("prompt")
        unfit.append("prompt")
    if unfit and isinstance(run.settings.audits.run, list):
        run.notice(f"These audits do not apply to this corpus, and are skipped: {', '.join(unfit)}.")
    if "permutation" not in wanted:
        run.notice_without_effect("audits.permutations", because="the permutation test is not run")
    return audits, baselines


def _wanted_names(run: Run, cohort: Cohort) -> list[str]:
    setting = run.settings.audits.run
    known = [*BASELINES, *(audit.name for audit in AUDITS if audit.is_optional)]
    if isinstance(setting, list):
        for name in setting:
            if name not in known:
                raise InputError(f"audits.run: should be auto, all, none or some of {', '.join(known)} (got {name!r}).")
        return setting
    if setting == "none":
        return []
    if setting == "auto" and len(cohort.rows) > ALL_UP_TO_ROWS:
        run.notice(
            f"Above {ALL_UP_TO_ROWS:,} rows only baselines and cheap audits run. For the rest, set audits.run=all."
        )
        return [*BASELINES, *(audit.name for audit in AUDITS if audit.is_cheap)]
    return known


def audit_tables(ladder: FittedLadder, audits: Sequence[Audit]) -> Iterator[tuple[str, pl.DataFrame]]:
    """Each audit's name and table, unless that is empty. All the audits' tasks run side by side."""
    batches = {(audit.name, label): batch for audit in audits for label, batch in audit.tasks(ladder).items()}
    found: dict[str, dict[str, Arrays]] = defaultdict(dict)
    for (name, label), arrays in run_tasks(ladder.run, "Auditing", batches, ladder.cohort.task_bytes):
        found[name][label] = arrays
    for audit in audits:
        table = audit.table(ladder, found[audit.name])
        if not table.is_empty():
            yield audit.name, table
