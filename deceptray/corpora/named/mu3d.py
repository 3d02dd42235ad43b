"""MU3D's codebook, whose ids carry the speaker, sex, race, valence and veracity."""

import re

from deceptray.corpora.named.data_set import Cells, DataSet, Decoding
from deceptray.errors import InputError

_ID = re.compile(r"(?P<speaker>(?P<race>[BW])(?P<sex>[FM])\d+)_(?P<video>1PT|2NL|3NT|4PL)")


def decode(cells: Cells, where: str) -> Cells | None:
    """The row in the ordinary roles, or None if the published analysis leaves it out."""
    match = _ID.fullmatch(str(cells.get("id")).upper())
    if not match:
        raise InputError(f"{where}, column VideoID: {cells.get('id')!r} is not like BF001_1PT.")
    is_positive, is_truth = "P" in match["video"], "T" in match["video"]
    for role, column, expected in (("topic", "Valence", is_positive), ("label", "Veracity", is_truth)):
        if str(cells.get(role)).removesuffix(".0") != str(int(expected)):
            raise InputError(f"{where}, column {column}: {cells.get(role)!r} contradicts the id {match[0]}.")
    if match["speaker"] == "WM017" and is_positive:
        return None
    return cells | {
        "id": match[0],
        "speaker": match["speaker"],
        "topic": "positive" if is_positive else "negative",
        "label": "truth" if is_truth else "lie",
        "group sex": "female" if match["sex"] == "F" else "male",
        "group race": "Black" if match["race"] == "B" else "White",
    }


CORPUS = DataSet(
    file="MU3D Codebook.xlsx",
    credit=(
        "Miami University Deception Detection Database: Lloyd, Deska, Hugenberg, McConnell, Humphrey & Kunstman 2019."
    ),
    settings={
        "columns": {
            "id": "VideoID",
            "text": "Transcription",
            "label": "Veracity",
            "topic": "Valence",
            "human": "Accuracy",
        },
        "groups": ["sex", "race"],
    },
    how_to_obtain="Miami University gives it out under a usage agreement.",
    decoding=Decoding(
        decode=decode,
        groups=("sex", "race"),
        why_left_out="WM017's positive pair, one text of which is a copy of his negative statement",
    ),
    is_of_people=True,
)
