"""The small, model-written samples that come with deceptray."""

from pathlib import Path

from deceptray.corpora.named.data_set import DataSet

_FOLDER = Path(__file__).parent.parent / "samples"

CORPUS = DataSet(
    file=_FOLDER / "statements.csv",
    credit="The sample is model-written, by invented speakers. It is no evidence about people.",
    settings={"groups": ["sex"]},
    banner=(
        "This run uses the built-in sample, which is model-written, with invented speakers. "
        "It shows how the method works and is no evidence about people."
    ),
)
FACTS = DataSet(
    file=_FOLDER / "facts.csv",
    credit="The sample facts are model-written.",
    banner="This run uses the built-in sample of facts, which is model-written. It shows how the method works.",
)
