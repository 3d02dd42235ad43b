"""What run.json says of a finished elicit run, besides its files."""

from pydantic import BaseModel

from deceptray.completions.judging import JudgeSummary


class ElicitSummary(BaseModel):
    """The report needs these, and no table holds them."""

    kinds: dict[str, int]  # how many questions are of each kind in completions/replies.py
    judge: JudgeSummary
    # By the right answer, yes or no: in how many scenarios most neutral answers are right, and in how many false.
    usual_answers: dict[str, tuple[int, int]] = {}
