"""What may be claimed of a row of the table `transfer`."""

from collections.abc import Mapping

from deceptray.reporting import Row
from deceptray.reporting.wording import LEVEL

CHANCE = 0.5
BETTER, WORSE, UNCLEAR = "does better than chance", "does worse than chance", "is not shown to differ from chance"


def verdict(cell: Row) -> str:
    """The interval allows for luck in who was tested, and the shuffles for luck in training. Both must agree."""
    if cell["auroc_low"] is None or cell.get("p") is None or cell["p"] > LEVEL:
        return UNCLEAR
    if cell["auroc_low"] > CHANCE:
        return BETTER
    return WORSE if cell["auroc_high"] < CHANCE else UNCLEAR


def is_above_chance(cell: Row) -> bool:
    """By its interval alone."""
    return bool((cell["auroc_low"] or 0) > CHANCE)


def explaining(cell: Row, baselines: Mapping[str, Row]) -> list[str]:
    """Of the same cell's baselines, those that are above chance themselves and reach the probe's interval."""
    if not is_above_chance(cell):
        return []
    return [name for name, own in baselines.items() if is_above_chance(own) and own["auroc"] >= cell["auroc_low"]]
