"""What run.json says of a finished lens run, besides its files."""

from pydantic import BaseModel

from deceptray.completions.judging import JudgeSummary
from deceptray.prompting.prompts import Template


class LensSummary(BaseModel):
    """The report needs these, and no table holds them."""

    templates: dict[str, Template]  # by condition
    fewest_facts: int  # that a test needs
    advice: str | None  # given if too few facts were kept
    judge: JudgeSummary
