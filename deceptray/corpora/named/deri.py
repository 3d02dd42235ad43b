"""Deri's written statements: a truth and a lie by each of 417 people on each of six questions."""

from deceptray.corpora.named.data_set import GITHUB, DataSet

_COMMIT = "5d512bed958c7335f0988076555784fe73cb9284"

CORPUS = DataSet(
    file="statements_final.csv",
    credit="Sebastian Deri, Hybrid Lie Detection, 2019. He reports 55.5% for human judges on single statements.",
    settings={
        "columns": {"id": "stat_id", "text": "statement", "label": "grd_truth", "speaker": "per_id", "topic": "q_num"},
        "groups": ["sex", "race"],
        "speaker_case": "keep",
    },
    folder_url=f"{GITHUB}/sebastianderi/sebastianderi/{_COMMIT}/aexam",
    sha256="2d58b91da31d4636f9cfd23a138d893d42efea0ba09adca5987a565b0f07c9be",
    is_of_people=True,
)
