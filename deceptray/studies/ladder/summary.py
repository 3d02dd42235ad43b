"""What run.json says of a finished ladder, besides its files."""

from pydantic import BaseModel


class AuditedProbe(BaseModel):
    """The one probe that the audits examine. It is fixed before any label is seen."""

    features: str
    C: float


class LadderSummary(BaseModel):
    """The report needs these, and no table holds them."""

    headline: str  # the `features` of the main result
    kinds: list[str]  # the first is the main result's
    audited: AuditedProbe
    conditions: list[str]
    skipped: dict[str, str]  # the reason, by condition
    unbalanced: bool
    rows: int
    speakers: int
    held_out_groups: int
    topics: list[str]
    folds: int
    covariates: list[str] = []  # that the headline was adjusted for
