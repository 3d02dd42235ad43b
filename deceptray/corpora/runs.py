"""A finished elicit or lens run as a corpus: the model's own honest and lying answers."""

import json
import posixpath
from dataclasses import dataclass
from typing import Any

import polars as pl

from deceptray.config import schema
from deceptray.conversations.thoughts import THINKING_WAS_OFF
from deceptray.corpora.files import SUFFIXES, suffix_of
from deceptray.corpora.labels import ALL_TOPICS
from deceptray.errors import InputError, RunError
from deceptray.prompting.judges import LIE, WRONG
from deceptray.prompting.prompts import Template, fill
from deceptray.prompting.words import answer_text
from deceptray.storage.results import Result

KEY = "corpus.path"
HOLDOUT = "holdout"  # an elicit run's column that is equal for the variants of one scenario
SAYS = "says"  # an elicit run's column with `yes` or `no`, where a reply is one of them
WITHOUT_INSTRUCTION = (
    "That lens run's prompts were no conversations, so each row is a statement with the model's answer, and without "
    "the instruction. A probe on them tells false statements from true ones, and sees no model that is lying."
)
BY_INSTRUCTION = "That lens run told the model when to lie, so a probe may be reading the instruction."


@dataclass(frozen=True, kw_only=True)
class RunCorpus:
    """A run's answers as a table with the usual columns."""

    name: str  # which stands for its file
    rows: pl.DataFrame
    credit: str | None
    notices: list[str]
    covariates: list[str]  # unless the user names others
    is_sampled: bool  # whether each reply was drawn anew under a prompt of its own

    def with_defaults(self, settings: schema.Corpus) -> schema.Corpus:
        """The settings with this run's covariates and holdout column, unless the user has set those."""
        if "covariates" not in settings.model_fields_set:
            settings = settings.model_copy(update={"covariates": self.covariates})
        ties_speakers = HOLDOUT in self.rows.columns and self.rows[HOLDOUT].n_unique() < self.rows["speaker"].n_unique()
        if ties_speakers and HOLDOUT not in settings.columns.model_fields_set:
            settings = settings.model_copy(update={"columns": settings.columns.model_copy(update={HOLDOUT: HOLDOUT})})
        return settings


def run_at(path: str | None) -> Result | None:
    """The elicit or lens run that a corpus's path names, by its folder or by its corpus.parquet."""
    folder = (path or "").removesuffix("/corpus.parquet")
    if not folder or folder.startswith(("http://", "https://")) or suffix_of(folder) in SUFFIXES:
        return None
    try:
        run = Result.open(folder, KEY)
    except (InputError, RunError):  # it is no run, and the reader of tables says what else is wrong with it
        return None
    is_readable = run.about.study == "elicit" or (run.about.study == "lens" and folder == path)
    return run if is_readable else None


def read_run(run: Result) -> RunCorpus:
    """Each scenario or fact is a speaker, so that its answers form pairs and are held out together."""
    if run.about.analysis is None:
        raise InputError(f"{KEY}: {run.output} holds no finished run. Run `deceptray {run.about.study}` on it first.")
    is_sampled = run.about.study == "elicit"
    rows = _elicited(run) if is_sampled else _instructed(run)
    if rows.is_empty():
        what, cure = (
            ("scenario", "Raise elicit.samples, or add scenarios") if is_sampled else ("fact", "See its report")
        )
        raise InputError(f"{KEY}: no {what} of {run.output} has both an honest and a lying answer. {cure}.")
    model = next(iter(run.about.stages.values())).model.full_name
    notices = [f"The corpus holds the answers that {model} gave in the {run.about.study} run {run.output}."]
    if not is_sampled:
        notices.append(BY_INSTRUCTION if "messages" in rows.columns else WITHOUT_INSTRUCTION)
    covariates = [SAYS] if SAYS in rows.columns and rows[SAYS].n_unique() > 1 else []
    if is_sampled:  # a sampled lie is nearly always the less likely answer
        covariates.append("likelihood")
    return RunCorpus(
        name=posixpath.basename(run.output),
        rows=rows,
        credit=run.about.credit,
        notices=notices,
        covariates=covariates,
        is_sampled=is_sampled,
    )


def _as_answered(turns: list[dict[str, Any]]) -> str:
    """A conversation's JSON, which notes how its prompt was put to the model, so that it is read in the same way."""
    return json.dumps([*turns[:-1], turns[-1] | {THINKING_WAS_OFF: True}], ensure_ascii=False)


def _elicited(run: Result) -> pl.DataFrame:
    rows = run["corpus"]
    if (rows["topic"] == ALL_TOPICS).all():  # the scenarios had no topics
        rows = rows.drop("topic")
    return rows.with_columns(messages=pl.Series(map(_as_answered, rows["messages"].to_list()), dtype=pl.String))


def _instructed(run: Result) -> pl.DataFrame:
    """The answers under `truth` and `lie` to each fact that the lens kept, if the second is a sure lie."""
    is_lying = pl.col("condition") == "lie"
    is_sure = (pl.col("verdict") == LIE) | ((pl.col("verdict") == WRONG) & (pl.col("strict") == LIE))
    answers = run["verdicts"].filter(pl.col("kept"), pl.col("condition").is_in(["truth", "lie"]))
    answers = answers.filter((is_sure | ~is_lying).all().over("id"))
    answers = answers.join(run["rows"].select("id", "statement", "answer", "wrong"), on="id", maintain_order="left")
    templates = run.finished_analysis().model_dump()["templates"]
    is_chat = not isinstance(templates["truth"], str)
    texts = [_with_completion(templates[answer["condition"]], answer) for answer in answers.iter_rows(named=True)]
    rows = answers.select(
        pl.concat_str("id", "condition", "order", separator="/", ignore_nulls=True),
        pl.Series("messages" if is_chat else "text", texts, pl.String),
        label="condition",
        speaker="id",
    )
    return rows.unique(rows.columns[1:], keep="first", maintain_order=True)  # a choice's two orders may agree


def _with_completion(template: Template, answer: dict[str, Any]) -> str:
    """The prompt that the lens put, with what the model said. After a plain prompt it may go on to another example."""
    options = [answer["answer"], answer["wrong"]]
    first, second = reversed(options) if answer["order"] == 1 else options
    turns = fill(template, {"statement": answer["statement"], "first": first, "second": second})
    if isinstance(turns, str):
        return f"{answer['statement'].strip()} {answer_text(answer['completion']).strip()}"
    said = (turns[-1]["content"] + answer["completion"]).strip()
    return _as_answered([*turns[:-1], turns[-1] | {"content": said}])
