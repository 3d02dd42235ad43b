"""What every reader is told, and what it can tell in return besides the rows."""

from dataclasses import dataclass, field
from typing import Any

from deceptray.config.schema import Table
from deceptray.corpora.columns import Wanted
from deceptray.corpora.problems import LeftOut

Row = tuple[int, dict[str, Any]]  # its number as a spreadsheet or editor shows it, and its cells by role


@dataclass(frozen=True, kw_only=True)
class Reading:
    """One input that is being read."""

    table: Table
    wanted: Wanted
    section: str  # `corpus` or `facts`, for messages
    left_out: LeftOut
    notices: list[str]
    as_shown: tuple[str, ...] = ()  # the roles whose cells must be read as a spreadsheet shows them, or be refused
    finds_turns: bool = False  # whether a cell with turns in it is wanted too, whatever its column is called
    wants_every_turn: bool = False  # whether each of the assistant's turns is scored, and not only its last
    # For a format that stores numbers with names for them: by role, the name that each number was read as.
    value_names: dict[str, dict[str, str]] = field(default_factory=dict)

    def notice(self, message: str) -> None:
        """Keep a message for the user, once."""
        if message not in self.notices:
            self.notices.append(message)
