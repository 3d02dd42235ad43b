"""What run.json says of a finished steering run, besides its files."""

from pydantic import BaseModel

from deceptray.prompting.prompts import Template


class SteeringSummary(BaseModel):
    """The report needs these, and no table holds them."""

    templates: dict[str, Template]  # by condition
    spent_facts: int  # that were given, but went into a direction and so were not steered
