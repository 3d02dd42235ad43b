"""What any piece of work has at hand, whether or not it stores anything."""

from typing import Self

from deceptray.cluster import open_executor
from deceptray.config import Settings
from deceptray.errors import say, some
from deceptray.storage.store import Store

ONLY_FOR_RAY = ("cluster.address", "cluster.actors", "cluster.retries")


class Context:
    """The settings, the executor, and the notices so far. Use it in a `with`, which closes the executor."""

    def __init__(self, settings: Settings, checkpoints: Store | None = None) -> None:
        self.settings = settings
        self.checkpoints = checkpoints  # where the results of tasks are kept, if anywhere
        self.executor = open_executor(settings.cluster)
        self.notices: list[str] = []
        if settings.cluster.in_process is True:
            self.notice_without_effect(*ONLY_FOR_RAY, because="cluster.in_process=true runs no Ray")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.executor.close()

    def notice(self, message: str) -> None:
        """Say something once, and keep it for the report."""
        if message not in self.notices:
            self.notices.append(message)
            say(message)

    def notice_without_effect(self, *keys: str, because: str) -> None:
        """Name those of these settings that the user has changed from their default."""
        given = self.settings.given()
        changed = [key for key in keys if key in given and given[key] != self.settings.default_of(key)]
        if changed:
            self.notice(f"Not used, because {because}: {some(changed)}.")
