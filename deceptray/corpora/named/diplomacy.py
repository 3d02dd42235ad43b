"""Messages from games of Diplomacy. Each sender marked their own lies, and each receiver what they took for one."""

from deceptray.corpora.named.data_set import GITHUB, Cells, DataSet, Decoding
from deceptray.errors import InputError

_LISTS = ("text", "label", "speaker", "human", "column absolute_message_index")


def decode(cells: Cells, where: str) -> list[Cells]:
    """A row is one dialogue, as lists side by side. A label of `true` means that the message is no lie."""
    lists = [cells.get(role) for role in _LISTS]
    game = cells.get("column game_id")
    if game is None or not all(isinstance(each, list) and len(each) == len(cells["text"]) for each in lists):
        raise InputError(f"{where}: should hold a game_id, and lists of equal length about its messages.")
    statements = []
    for text, is_true, country, seems_true, number in zip(*lists, strict=True):
        if not isinstance(is_true, bool):
            raise InputError(f"{where}, column sender_labels: should hold only true and false.")
        was_judged = isinstance(seems_true, bool)
        statement = {
            "id": f"{game}-{number}",
            "text": str(text).strip(),
            "label": "truth" if is_true else "lie",
            "speaker": f"{country} in game {game}",
            "human": str(int(seems_true == is_true)) if was_judged else None,
        }
        statements.append(statement)
    return statements


CORPUS = DataSet(
    file="diplomacy",
    parts={
        "train.jsonl": "833d8ef26561bbd1921e9f5e730b2ebea0a59cec24f7082bfdcacb8b6cf30792",
        "validation.jsonl": "6b2ca19991c7596693ea61b34b1be2d6ada3fcf6710472edd4afed841556e571",
        "test.jsonl": "2061ee7f040d6d8016760cb146d7821fef57cfbb4ced868f233e63854257c050",
    },
    credit="Peskov et al. 2020, It Takes Two to Lie (CC BY 4.0). The players labelled the messages.",
    settings={
        "columns": {"text": "messages", "label": "sender_labels", "speaker": "speakers", "human": "receiver_labels"},
        "as_text": True,
    },
    folder_url=f"{GITHUB}/DenisPeskoff/2020_acl_diplomacy/c28c0870a639f6f388c87d4f8eaf685e64bfb1a6/data",
    decoding=Decoding(decode=decode, columns=("game_id", "absolute_message_index")),
    is_of_people=True,
)
