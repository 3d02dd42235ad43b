"""What run.json says of a finished transfer run, besides its files."""

from pydantic import BaseModel


class TransferSummary(BaseModel):
    """The report needs these, and no table holds them."""

    headline: str  # the features that the grid shows
    kinds: list[str]  # the first is the headline's
    corpora: list[str]  # that are tested, some of which may be topics
    training_sets: list[str]
    repeats: list[tuple[str, str]]  # the `train` and `test` of cells that are other cells again, and are not shown
    control: str | None
    components_layer: int
    cautions: list[str]  # that bear on what the grid means
