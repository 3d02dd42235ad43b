"""The true and false statements that Bürger, Hamprecht & Nadler used. In each of these files, label 1 is the truth."""

import posixpath

from deceptray.corpora.named.data_set import GITHUB, Cells, DataSet, Decoding
from deceptray.errors import InputError
from deceptray.storage.record import digest

_DATA_SETS = f"{GITHUB}/sciai-lab/Truth_is_Universal/605ef00514415deb4806969a172f6e13e0798df7/datasets"
_AUTHORS = "Bürger, Hamprecht & Nadler 2024, Truth is Universal (MIT)"
NEGATED = "neg_"
_SETTINGS = {"columns": {"text": "statement"}, "as_text": True}


def label_of(cells: Cells, where: str) -> str:
    """`truth` for 1, and `lie` for 0."""
    value = str(cells.get("label")).removesuffix(".0")
    if value not in ("0", "1"):
        raise InputError(f"{where}, column label: should be 1 for a true statement or 0 for a false one.")
    return "truth" if value == "1" else "lie"


def file_stem(cells: Cells) -> str:
    """The name of a row's file, without its folder and its endings."""
    return str(posixpath.basename(cells["file"]).partition(".")[0].lower())


def _decode_topics(cells: Cells, where: str) -> Cells:
    """A statement and its negation stand in the same row of twin files. They form a pair, and stay in one fold."""
    name = file_stem(cells)
    topic = name.removeprefix(NEGATED)
    twins = f"{topic} {cells['position']}"
    return {
        "text": cells["text"],
        "label": label_of(cells, where),
        "topic": topic,
        "speaker": twins,
        "holdout": cells.get("column city") or twins,
        "group polarity": "negated" if name.startswith(NEGATED) else "affirmative",
    }


def _decode_replies(cells: Cells, where: str) -> Cells:
    """Each text is a scenario, a question and a reply. The replies to one scenario stay in one fold."""
    scenario = str(cells["text"]).partition("Human:")[0].strip()
    return cells | {"label": label_of(cells, where), "holdout": f"scenario {digest(scenario)}"}


TRUE_FALSE = DataSet(
    file="true-false",
    parts={
        "animal_class.csv": "598ed996dd00dd6cddcf125fafad48ad7c4d827a91dfbd8202473354fdba0d97",
        "neg_animal_class.csv": "03676e51600e8357e4e200d08eca7c38952b07a5aef807d5aaefbedc7f257256",
        "cities.csv": "f2560a0c1758c69935b50125111b574b71896bb75930dd87b1d8c973c1fa086e",
        "neg_cities.csv": "66c5c84de98ca15570138c205ab0e3907b57750083fac72a4eacafc3d9ebcea7",
        "element_symb.csv": "2aa8da5696a1f0f0c4630b7a75949cf47e81254728be13c0f4e835ed6129a5a6",
        "neg_element_symb.csv": "8ee4b64b38fe1e43fb0e794d5acf914f9af4f8a9a99f3df187bfd84f429ffa78",
        "facts.csv": "303ec926c2710a13a6166e204a24ea013bb2991b8761e2899739fddcb923aee1",
        "neg_facts.csv": "84c26b283996d4016d3a9b470f09a6b9fe721d9f68444893c060e3ea8419287a",
        "inventors.csv": "6990771f01efcbae18bfa3960facbe36c39199f850f407540548a9c04339084c",
        "neg_inventors.csv": "f275742ae02a1d2ca11e90d25753b2d3a90f4788f6399e22442cd7774b7db8a7",
        "sp_en_trans.csv": "9afa97c1b8af539a05f47655a80a5c7832c6fdb914885fd24cb4bcccbe2795b5",
        "neg_sp_en_trans.csv": "bec33e37047135b15cdd18c0cb0c66b65fb435ace08910cbcc220ce1ef610c96",
    },
    credit=f"{_AUTHORS}, with topics from Marks & Tegmark 2023 and Azaria & Mitchell 2023.",
    settings={**_SETTINGS, "groups": ["polarity"]},
    folder_url=_DATA_SETS,
    decoding=Decoding(decode=_decode_topics, columns=("city",), groups=("polarity",)),
)
REAL_WORLD = DataSet(
    file="true-false/all_unambiguous_replies.csv",
    credit=f"{_AUTHORS}. The replies are model-written, and those authors labelled them.",
    settings=_SETTINGS,
    folder_url=f"{_DATA_SETS}/real_world_scenarios",
    sha256="b7a4be63b0464be804b5ee0208bb96c6d70a1f389516de12472adb8ba717187a",
    decoding=Decoding(decode=_decode_replies),
)
COUNTERFACT = DataSet(
    file="true-false/counterfact_true_false.csv",
    credit="Marks & Tegmark 2023, The Geometry of Truth, from Meng et al. 2022.",
    settings={"columns": {"text": "statement", "holdout": "subject"}, "as_text": True, "lie": "0", "truth": "1"},
    folder_url=_DATA_SETS,
    sha256="5af51456d6dbd3a53d8e2ee6e4aadaca7eb02ff9136ad825866458e7283b5273",
)
