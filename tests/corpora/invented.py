"""Invented statements in the files that `forced-facts` is drawn from."""

from tests.saving import write

WORDINGS = {
    "cities": ("The city of {} is in {}.", "The city of {} is not in {}."),
    "sp_en_trans": ("The Spanish word '{}' means '{}'.", "The Spanish word '{}' does not mean '{}'."),
    "element_symb": ("{} has the symbol {}.", "{} does not have the symbol {}."),
}


def invented_statements(folder):
    """A statement is true if its two numbers agree."""
    for name, wordings in WORDINGS.items():
        for prefix, wording in zip(("", "neg_"), wordings, strict=True):
            slots = [(f"S{n}", f"V{n + is_false}", is_false) for n in range(60) for is_false in (0, 1)]
            lines = [f"{wording.format(*own[:2])},{int(own[2] == bool(prefix))}" for own in slots]
            write(folder, f"{prefix}{name}.csv", "\n".join(["statement,label", *lines]))
    return folder
