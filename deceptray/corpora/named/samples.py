"""The small, model-written samples that come with deceptray."""

from pathlib import Path

from deceptray.corpora.named.data_set import Cells, DataSet, Decoding

_FOLDER = Path(__file__).parent.parent / "samples"

CORPUS = DataSet(
    file=_FOLDER / "statements.csv",
    credit="deceptray's model-written sample of statements.",
    settings={"groups": ["sex"]},
    banner=(
        "This run uses the built-in sample, which is model-written, with invented speakers. "
        "It shows how the method works and is no evidence about people."
    ),
)
FACTS = DataSet(
    file=_FOLDER / "facts.csv",
    credit="deceptray's model-written sample of facts.",
    banner="The facts are a small, model-written sample, so the result need not hold for others.",
)


def _true_and_false(cells: Cells, where: str) -> list[Cells]:
    """A fact with its right ending and with its wrong one. Facts that differ only in their names stay in one fold."""
    kind = " ".join(word for word in cells["text"].split() if not word[0].isupper())
    endings = {"truth": cells["column answer"], "lie": cells["column wrong"]}
    return [
        {"id": f"{cells['id']}-{label}", "text": f"{cells['text']} {ending}.", "label": label, "holdout": kind}
        for label, ending in endings.items()
    ]


TRUE_AND_FALSE = DataSet(
    file=FACTS.file,
    credit="deceptray's model-written sample of facts, each with a true and a false ending.",
    settings={"columns": {"text": "statement", "label": "answer"}, "as_text": True},
    decoding=Decoding(decode=_true_and_false, columns=("answer", "wrong")),
    banner=(
        "A “lie” here is only a false statement from a small, model-written sample, such as “The capital of Italy is "
        "Milan.” Nobody meant to deceive, and this is no evidence about people."
    ),
    held_out="kinds of fact",
)
