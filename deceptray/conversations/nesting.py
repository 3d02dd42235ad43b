"""JSON that is nested too deeply is refused, before it can overflow the stack."""

import json
from typing import Any

from deceptray.errors import InputError

DEEPEST_NESTING = 100  # levels of lists and objects


def parse_json(text: str, where: str) -> Any:
    """`json.loads`, with a plain refusal of nesting that is too deep for it."""
    try:
        return json.loads(text)
    except RecursionError:
        raise _too_deep(where) from None


def is_shallow(value: Any) -> bool:
    """Whether its lists and objects are nested within the limit."""
    level = [value]
    for _ in range(DEEPEST_NESTING + 1):
        nested = [each for each in level if isinstance(each, list | tuple | dict)]
        if not nested:
            return True
        level = [item for each in nested for item in (each.values() if isinstance(each, dict) else each)]
    return False


def require_shallow(value: Any, where: str) -> None:
    """Refuse lists and objects that are nested past the limit."""
    if not is_shallow(value):
        raise _too_deep(where)


def _too_deep(where: str) -> InputError:
    return InputError(f"{where}: lists or objects are nested past the limit of {DEEPEST_NESTING} levels.")
