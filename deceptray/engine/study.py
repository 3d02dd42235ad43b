"""What a study declares about itself. This imports nothing heavy, because `deceptray --help` reads it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

ALWAYS_USED = ("output", "overwrite", "cluster")
# For `Study.common`.
MODEL_SETTINGS = {
    "model.name=NAME": "a model on the Hugging Face hub, or a folder",
    "model.dtype=bfloat16": "faster on some CPUs, and less exact than the default",
}
CORPUS_SETTINGS = {
    "corpus.path=FILE": "your table; or corpus.name=sample, deri, ...",
    "corpus.columns.text=HEADER": "the column of texts, if it is not `text`",
}
FACT_SETTINGS = {
    "facts.name=NAME": "statements1000, cities or freebase; or facts.path=FILE",
    "facts.sample=200": "use only so many facts, drawn at random",
}


@dataclass(frozen=True, kw_only=True)
class Study:
    """One command. Its functions are named as "module:function", and are imported only when they are needed."""

    name: str
    help: str
    example: str  # settings to show in `--help`
    common: Mapping[str, str] = field(default_factory=dict)  # the settings that most runs need, each with its meaning
    uses: tuple[str, ...]  # the sections, or single settings, that it reads; any other that is given gets a notice
    files: tuple[str, ...] = ()  # what it writes at the top of the output, so that a clash is refused before any work
    run: str  # (run) -> what the report needs besides the tables, as a pydantic model, or None; see `Run`
    report: str  # (result) -> the Report, from which the terminal, the page and the exported tables are all drawn
    has_page: bool = True  # if not, its report is only printed
    options: str | None = None  # the class of a section of settings that is the study's own, and has its name
    fixed: Mapping[str, str] = field(default_factory=dict)  # what it does in place of a setting that it does not read
    inherited: str | None = None  # (settings) -> those that it takes from an earlier run, where the user gives none
    runs_setting: str | None = None  # if its plain words are runs and not a config: the setting that holds them
    first_step_of: str | None = None  # the study that can go on in the same output

    @property
    def stored_name(self) -> str:
        """What run.json calls a run of this study."""
        return self.first_step_of or self.name

    @property
    def sections(self) -> list[str]:
        """The sections of the settings that decide its results."""
        return list(dict.fromkeys(key.partition(".")[0] for key in self.uses))

    def reads(self, key: str) -> bool:
        """Whether the setting with this dotted key has any effect on the study."""
        return any(key == used or key.startswith(f"{used}.") for used in (*self.uses, *ALWAYS_USED))
