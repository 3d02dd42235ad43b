"""The sections that show words and statements."""

import numpy as np

from deceptray.reporting.charts import Dot, DotChart
from deceptray.reporting.page import Columns, Figure, Highlighted, Row, Section, Table, tabulate
from deceptray.reporting.wording import listed, signed
from deceptray.studies.ladder.audits.words import FEWEST_USERS
from deceptray.studies.ladder.report.view import LadderView

WORDS_SHOWN = 12
WORDS_NAMED = 4
FULL_COLOUR_FROM = 0.95  # the quantile of the tokens' distances from their median


def _heaviest(rows: list[Row], column: str, sign: int) -> list[Row]:
    leaning = [row for row in rows if sign * (row[column] or 0) > 0]
    return sorted(leaning, key=lambda row: -sign * row[column])[:WORDS_SHOWN]


def words(run: LadderView, rows: list[Row]) -> Section:
    """The words that push the most each way, beside TF-IDF's."""
    users = "Speakers" if run.summary.speakers else "Texts"
    dots, cells, findings = [], [], []
    for side, sign in (("lie", 1), ("truth", -1)):
        ours, theirs = _heaviest(rows, "push", sign), _heaviest(rows, "tfidf_weight", sign)
        dots += [Dot(row["word"], f"towards {side}", row["push"]) for row in ours[::sign]]
        for method, column, own in (("probe", "push", ours), ("TF-IDF", "tfidf_weight", theirs)):
            cells += [[side, method, row["word"], signed(row[column]), f"{row['users']:,}"] for row in own]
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
    )
    return Section(
        key="words",
        title="Which words",
        findings=findings,
        figures=[Figure("words", chart, "The words with the highest and the lowest mean score.")],
        reading="A statement's score is the mean of its tokens' scores. Each token is scored by the probe that never "
        "saw its statement. A token's activations also hold what came before it, so a word can score high for its "
        f"usual context. Only words that at least {FEWEST_USERS} {users.lower()} use are shown. The rarer ones are "
        "noisier and so reach the ends more easily; nothing here is tested. TF-IDF's weights are from one regression "
        "on all statements, and are on another scale. If a word is the very first thing that the model reads, that use "
        "counts only for TF-IDF.",
        cautions=run.audited,
        tables=[Table(["Towards", "Method", "Word", "Push or weight", users], cells, labels=3, source="audits/words")],
        for_paper=True,
    )


def highlights(run: LadderView, rows: list[Row]) -> Section | None:
    """The statements, if this report is to show them."""
    if not run.show_text:
        return None
    scores = np.concatenate([row["scores"] for row in rows])
    middle = np.median(scores)
    full = np.quantile(np.abs(scores - middle), FULL_COLOUR_FROM) or 1
    texts = []
    for row in rows:
        strengths = np.clip((np.array(row["scores"]) - middle) / full, -1, 1).tolist()
        title = f"{row['file']}, row {row['row']}: a {row['label']}, with a score of {signed(row['score'])}"
        texts.append(Highlighted(title, list(zip(row["pieces"], strengths, strict=True))))
    return Section(
        key="highlights",
        title="Statements, token by token",
        reading="These have the highest and the lowest scores, so they are not typical. A red token pushes towards "
        "`lie` and a blue one towards `truth`. The scores are from the first seed, and so can differ a little from "
        "those in other sections. Check the corpus's terms before sharing this page.",
        cautions=run.audited,
        highlights=texts,
    )


def none_stored(run: LadderView) -> Section:
    """In place of the section, when a report is asked to show texts that the run did not store."""
    findings = ["No statements are stored with this run. `deceptray ladder … report.show_text=true` stores them."]
    if "A" not in run.conditions:
        findings.append("They come from condition A.")
    return Section(key="examples", title="Examples", findings=findings)


def examples(run: LadderView, rows: list[Row]) -> Section | None:
    """The statements, if this report is to show them."""
    if not run.show_text:
        return None
    columns: Columns = {
        "Id": "id",
        "Topic": "topic",
        "Label": "label",
        "Probe": lambda row: "right" if row["correct"] else "wrong",
        "Statement": "text",
        "Score": lambda row: signed(row["score"]),
    }
    return Section(
        key="examples",
        title="Examples",
        reading="The statements that A's probe was surest of, right and wrong, so not typical ones. A score above 0 "
        "calls the statement a lie. Check the corpus's terms before sharing this page.",
        tables=[tabulate(rows, columns, labels=5, source="audits/examples")],
    )
