"""What is said of single words and statements."""

import numpy as np
import polars as pl

from deceptray.engine.stored_predictions import stored_predictions
from deceptray.reporting import Figure, Row, Section, Table, signed
from deceptray.reporting.charts import Dot, DotChart
from deceptray.reporting.parts import shaded
from deceptray.reporting.values import Cell
from deceptray.reporting.wording import listed
from deceptray.studies.ladder.audits.words import FEWEST_USERS
from deceptray.studies.ladder.report.view import LadderView

ABOUT_A_ROW = ("id", "file", "row", "speaker", "topic", "holdout", "label")
WORDS_SHOWN = 12
WORDS_NAMED = 4


def _heaviest(rows: list[Row], column: str, sign: int) -> list[Row]:
    leaning = [row for row in rows if sign * (row[column] or 0) > 0]
    return sorted(leaning, key=lambda row: -sign * row[column])[:WORDS_SHOWN]


def words(run: LadderView, rows: list[Row]) -> Section:
    """The words that push the most each way, beside TF-IDF's."""
    users = "Speakers" if run.summary.speakers else "Texts"
    cells: list[dict[str, Cell]] = []
    dots, findings = [], []
    for side, sign in (("lie", 1), ("truth", -1)):
        ours, theirs = _heaviest(rows, "push", sign), _heaviest(rows, "tfidf_weight", sign)
        dots += [Dot(row["word"], f"towards {side}", row["push"]) for row in ours[::sign]]
        for method, column, own in (("probe", "push", ours), ("TF-IDF", "tfidf_weight", theirs)):
            for row in own:
                labels = {"Towards": side, "Method": method, "Word": row["word"]}
                cells.append(labels | {"Push or weight": signed(row[column]), users: row["users"]})
        if ours:
            named = listed(f"“{row['word']}”" for row in ours[:WORDS_NAMED])
            common = len({row["word"] for row in ours} & {row["word"] for row in theirs})
            findings.append(
                f"The words that push most towards `{side}` are {named}; {common} of the top {len(ours)} are among "
                "TF-IDF's too."
            )
    chart = DotChart(
        {"": dots},
        "The word's score, minus that of a typical word",
        reference=(0, ""),
        in_percent=False,
        first=["towards truth", "towards lie"],  # blue and red, as in the highlighted texts
        rows_are="Word",
        series_are="Push",
    )
    return Section(
        "Which words",
        key="words",
        findings=findings,
        figures=[Figure("words", chart, "The words with the highest and the lowest mean score.")],
        reading="A statement's score is the mean of its tokens' scores. Each token is scored by the probe that never "
        "saw its statement. A token's activations also hold what came before it, so a word can score high for its "
        f"usual context. Only words that at least {FEWEST_USERS} {users.lower()} use are shown. The rarer ones are "
        "noisier and so reach the ends more easily; nothing here is tested. TF-IDF's weights are from one regression "
        "on all statements, and are on another scale. If a word is the very first thing that the model reads, that use "
        "counts only for TF-IDF.",
        cautions=run.audited,
        tables=[Table(cells, "audits/words")],
        for_paper=True,
    )


def highlights(run: LadderView, rows: list[Row]) -> Section:
    """Some statements, with each token in the colour of its score."""
    middle = float(np.median(np.concatenate([row["scores"] for row in rows])))
    texts = []
    for row in rows:
        title = f"{row['file']}, row {row['row']}: a {row['label']}, with a score of {signed(row['score'])}"
        texts.append((title, row["pieces"], row["scores"]))
    return Section(
        "Statements, token by token",
        key="highlights",
        reading="These have the highest and the lowest scores, so they are not typical. A red token pushes towards "
        "`lie` and a blue one towards `truth`. The scores are from the first seed, and so can differ a little from "
        "those in other sections. Check the corpus's terms before sharing this page.",
        cautions=run.audited,
        highlights=shaded(texts, middle),
        quotes_texts=True,
    )


def none_stored(run: LadderView) -> Section:
    """In place of the section, when a report is asked to show texts that the run did not store."""
    findings = ["No statements are stored with this run. `deceptray ladder … report.show_text=true` stores them."]
    if "A" not in run.conditions:
        findings.append("They come from condition A, which this run does not have.")
    return Section("Examples", findings=findings, quotes_texts=True)


def examples(run: LadderView, rows: list[Row]) -> Section:
    """The statements that the probe was surest of."""
    cells = [
        {
            "Id": row["id"],
            "Topic": row["topic"],
            "Label": row["label"],
            "Probe": "right" if row["correct"] else "wrong",
            "Statement": row["text"],
            "Score": signed(row["score"]),
        }
        for row in rows
    ]
    return Section(
        "Examples",
        reading="The statements that the probe on single statements was surest of, right and wrong, so not typical "
        "ones. A score above 0 calls the statement a lie. Check the corpus's terms before sharing this page.",
        tables=[Table(cells, "audits/examples")],
        quotes_texts=True,
    )


def held_out_scores(run: LadderView) -> pl.DataFrame:
    """tables/statements.csv, in the corpus's order. `score` is from the headline's seed, so `correct` adds up to it."""
    predictions = stored_predictions(run.result, run.headline, run.kind, "A")
    assert predictions is not None, "the run has condition A"
    seed = next(row["seed"] for row in run.overall if row["condition"] == "A")
    is_right = (pl.col("score") > 0) == pl.col("is_lie")
    of_seed = predictions.filter(seed=seed).select(
        "id",
        "score",
        called=pl.when(pl.col("score") > 0).then(pl.lit("lie")).otherwise(pl.lit("truth")),
        correct=is_right.cast(pl.Int8),
        balanced_weight=pl.len().over("topic") / pl.len().over("topic", "is_lie") / 2,
    )
    of_all = predictions.group_by("id").agg(mean_score=pl.col("score").mean(), share_correct=is_right.mean())
    scores, rows = of_seed.join(of_all, on="id"), run.result["rows"]
    columns = dict.fromkeys([*ABOUT_A_ROW, *run.settings["corpus"]["groups"], "words"])
    rows = rows.select(name for name in columns if rows[name].is_not_null().any())
    taken = {name: f"group_{name}" for name in run.settings["corpus"]["groups"] if name in scores.columns}
    return rows.rename(taken, strict=False).join(scores, on="id", maintain_order="left")
