"""The Deceptive Opinion Spam corpus: real and invented reviews of 20 hotels."""

from deceptray.corpora.named.data_set import DataSet

CORPUS = DataSet(
    file="deceptive-opinion.csv",
    credit="Ott, Choi, Cardie & Hancock 2011; Ott, Cardie & Hancock 2013 (CC BY-NC-SA 3.0).",
    settings={"columns": {"label": "deceptive", "topic": "polarity", "holdout": "hotel", "polarity": None}},
    how_to_obtain=(
        "It is at myleott.com/op-spam.html; a table of it needs the columns deceptive, hotel, polarity, text."
    ),
    is_of_people=True,
)
