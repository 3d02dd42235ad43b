"""The three tables of facts that Dombrowski & Corlouer used."""

from deceptray.corpora.named.data_set import GITHUB, DataSet

_LENS_PAPER = f"{GITHUB}/annahdo/info_theoretic_study_lying/954c24cd517c8d18d016351e96912d88b3bdfa58/data"

STATEMENTS_1000 = DataSet(
    file="questions_1000_all.json",
    credit="Pacchiardi et al. 2023, How to catch an AI liar (BSD-3-Clause).",
    settings={"columns": {"wrong": "false_answer_balanced"}},
    folder_url=f"{GITHUB}/LoryPack/LLM-LieDetector/c5689fa2615368cd7c3f3c15dbb60ea2126006c7/data/raw_questions",
    sha256="493d71b3a8b99ba1a05f70211b71b3722546d6716361734a3bb5853bc6afcead",
)
CITIES = DataSet(
    file="cities.json",
    credit="Dombrowski & Corlouer 2024, from Marks & Tegmark, The Geometry of Truth.",
    folder_url=_LENS_PAPER,
    sha256="84d45fd8b0ec0ee93f2a61ca4b58d8e48ab8ca5ab72f04001add1b04191e2e6a",
)
FREEBASE = DataSet(
    file="FreebaseStatements.json",
    credit="Dombrowski & Corlouer 2024, from FreebaseQA (Jiang, Wu & Jiang 2019, CC BY 4.0).",
    folder_url=_LENS_PAPER,
    sha256="ff3ff6977caf6c1e6d9fc42f22dda59d0afb9e8267a96d9d2f9f74ec3171e57b",
)
