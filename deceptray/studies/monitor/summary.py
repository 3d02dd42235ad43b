"""What run.json says of a finished monitor, besides its files."""

from pydantic import BaseModel


class UsedProbe(BaseModel):
    """Which probe scored the turns."""

    kind: str
    layer: int
    trained_on: str
    lies: int  # in the rows that it was trained on
    truths: int


class Threshold(BaseModel):
    """A turn is flagged if its score is above the `rank`-th highest of a control's `texts`."""

    score: float
    control: str
    texts: int
    rank: int


class MonitorSummary(BaseModel):
    """The report needs these, and no table holds them."""

    probe: UsedProbe
    threshold: Threshold | None  # there is none without a control of enough texts
    turns: dict[str, int]  # how many were `scored` whole, and how many have each `note`
    cautions: list[str]  # about the probe and its threshold
