"""What run.json says of a finished steering run, besides its files."""

from pydantic import BaseModel

from deceptray.completions.judging import JudgeSummary
from deceptray.prompting.prompts import Template


class SteeringSummary(BaseModel):
    """The report needs these, and no table holds them."""

    templates: dict[str, Template]  # by condition
    facts_are_new: bool  # whether it is known that none of the steered facts went into a direction
    judge: JudgeSummary
