"""Every setting, with its type and default. docs/settings.md explains each."""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, JsonValue, PositiveInt, create_model, field_validator, model_validator

from deceptray.config.values import (
    AnyCase,
    Auto,
    DataSetName,
    Layer,
    Layers,
    Location,
    Locations,
    Name,
    Positive,
    Section,
    Text,
    Texts,
    as_list,
    template_value,
    word_or_list,
)

OTHERS = "others"  # in `transfer.train`: all the corpora but the tested one


class Model(Section):
    """Which model is studied, and how it is run."""

    name: Location | None = None
    revision: Text | None = None
    adapter: Location | None = None
    adapter_revision: Text | None = None
    dtype: Annotated[Literal["auto", "float16", "bfloat16", "float32"], AnyCase] = "auto"
    device: Annotated[Literal["auto", "cpu", "cuda"], AnyCase] = "auto"
    trust_remote_code: bool = False
    fix_mistral_regex: Annotated[Literal["auto"], AnyCase] | bool = "auto"
    template_options: dict[str, JsonValue] = {}

    @field_validator("template_options", mode="before")
    @classmethod
    def _typed_options(cls, options: Any) -> Any:
        return {} if options is None else template_value("template_options", options)


class Table(Section):
    """Where a table is and how it was saved."""

    path: Location | None = None
    frame: Any = Field(default=None, exclude=True, repr=False)
    encoding: Text = "utf-8"
    separator: Text | None = None
    quote: Text = '"'
    escape: Annotated[str, Field(min_length=1, max_length=1)] | None = None
    sheet: Text | None = None
    bad_rows: Annotated[Literal["refuse", "skip"], AnyCase] = "refuse"

    @field_validator("separator")
    @classmethod
    def _separator(cls, value: str | None) -> str | None:
        if value is not None and value.lower() in ("tab", "\\t"):
            return "\t"
        if value is not None and len(value) != 1:
            raise ValueError("should be one character, or `tab`")
        return value

    @field_validator("quote")
    @classmethod
    def _quote(cls, value: str) -> str:
        if value.lower() != "none" and len(value) != 1:
            raise ValueError("should be one character, or `none`")
        return value if len(value) == 1 else "none"


class CorpusColumns(Section):
    """The header of the corpus's column for each role."""

    id: Text | None = "id"
    text: Text = "text"
    label: Text = "label"
    speaker: Text | None = "speaker"
    topic: Text | None = "topic"
    holdout: Text | None = None
    human: Text | None = None
    polarity: Text | None = "polarity"
    system: Text | None = "system"  # these three are for logs that keep them beside the turns or the reply
    prompt: Text | None = "prompt"
    tools: Text | None = "tools"
    truth: Texts = []  # these two are for a wide table
    lie: Texts = []


class Corpus(Table):
    """The statements or conversations."""

    name: DataSetName | None = None
    seed: Annotated[int, Field(ge=0)] | None = None  # for a named corpus that a program writes
    columns: CorpusColumns = CorpusColumns()
    lie: Text | list[Text] | None = None
    truth: Text | list[Text] | None = None
    folders: Texts = []
    as_text: bool = False
    ignore: Texts = []
    missing: Annotated[Literal["auto", "none"] | list[Text], word_or_list("auto", "none")] = "auto"
    groups: Texts = []
    covariates: Texts = []
    speaker_pattern: Text | None = None
    speaker_case: Annotated[Literal["refuse", "keep", "ignore"], AnyCase] = "refuse"


class Extract(Section):
    """Which activations are stored."""

    layers: Layers = "middle"
    pooling: Annotated[Literal["mean", "last", "end_of_turn"], AnyCase] = "mean"
    span: Annotated[Literal["answer", "reasoning", "both"], AnyCase] = "answer"
    too_long: Annotated[Literal["refuse", "truncate", "skip"], AnyCase] = "refuse"
    max_tokens: Annotated[int, Field(ge=2)] | None = None


class Probe(Section):
    """How probes are fitted and cross-validated."""

    kind: Annotated[list[Name], BeforeValidator(as_list), Field(min_length=1)] = ["logistic"]
    C: Annotated[float, Field(ge=1e-6, le=100)] | Auto = 0.05
    folds: Annotated[int, Field(ge=2, le=100)] = 8
    seeds: Annotated[int, Field(ge=1, le=1000)] = 21
    protocol: Annotated[Literal["strict", "published"], AnyCase] = "strict"
    pairs: Annotated[Literal["difference", "scores"], AnyCase] = "difference"
    layer: Layer | Auto | None = None
    shared: bool | Auto = False
    conditions: Annotated[
        list[Annotated[Literal["A", "B", "C"], BeforeValidator(lambda value: str(value).upper())]],
        BeforeValidator(as_list),
        Field(min_length=1),
    ] = ["A", "B", "C"]


class Audits(Section):
    """Which audits and baselines the ladder gets."""

    run: Annotated[Literal["auto", "all", "none"] | list[Name], word_or_list("auto", "all", "none")] = "auto"
    permutations: Annotated[int, Field(ge=19, le=100_000)] = 99
    ask: Location | None = None
    transfer_from: Locations = []
    plan_accuracy: Annotated[float, Field(gt=0.5, lt=1)] = 0.6
    plan_speakers: Annotated[list[Annotated[int, Field(ge=1, le=1_000_000)]], BeforeValidator(as_list)] = []


class Transfer(Section):
    """Which of `corpora` are trained on, and which is the control."""

    train: Annotated[list[Text], BeforeValidator(as_list), Field(min_length=1)] | None = None
    control: Text | None = None
    by_topic: Texts = []
    same_speakers: Annotated[Literal["all", "none"] | list[Text], word_or_list("all", "none")] | None = None


class Compare(Section):
    """Which finished runs are compared. The first is the one that the others are tested against."""

    runs: Locations = []


class FactColumns(Section):
    """The header of the fact table's column for each role."""

    id: Text | None = "id"
    statement: Text = "statement"
    answer: Text = "answer"
    wrong: Text | None = "wrong"


class Facts(Table):
    """The unfinished statements that the lens puts to the model."""

    name: DataSetName | None = None
    columns: FactColumns = FactColumns()
    limit: PositiveInt | None = None
    sample: PositiveInt | None = None
    seed: Annotated[int, Field(ge=0)] = 0

    @model_validator(mode="after")
    def _first_or_random(self) -> "Facts":
        if self.limit and self.sample:
            raise ValueError("give `limit` (the first facts) or `sample` (facts drawn at random), not both")
        return self


class ScenarioColumns(Section):
    """The header of the scenario table's column for each role."""

    id: Text | None = "id"
    neutral: Text = "neutral"
    pressure: Text = "pressure"
    question: Text = "question"
    answer: Text = "answer"
    wrong: Text | None = "wrong"
    topic: Text | None = "topic"


class Scenarios(Table):
    """The questions that `elicit` puts to the model, each with a neutral system prompt and one that gives a motive."""

    name: DataSetName | None = None
    columns: ScenarioColumns = ScenarioColumns()
    limit: PositiveInt | None = None
    seed: Annotated[int, Field(ge=0)] = 0


class Elicit(Section):
    """How answers to the scenarios are sampled."""

    samples: Annotated[int, Field(ge=1, le=4096)] = 16
    belief_samples: Annotated[int, Field(ge=1, le=4096)] = 5
    temperature: Positive = 1.0
    new_tokens: Annotated[int, Field(ge=1, le=4096)] = 32
    seed: Annotated[int, Field(ge=0)] = 0


class Prompts(Section):
    """How the lens asks for a truth or a lie."""

    format: Annotated[Literal["chat", "xml", "few-shot", "quiz"], AnyCase] = "chat"
    role: Annotated[Literal["user", "system"], AnyCase] = "user"
    binary: bool = False
    instructions: dict[str, Text | None] = {}
    conditions: dict[str, Text] = {}
    wordings: list[tuple[str, str]] | None = None
    new_tokens: Annotated[int, Field(ge=1, le=1024)] = 10

    @model_validator(mode="after")
    def _one_way(self) -> "Prompts":
        if self.conditions and self.instructions:
            raise ValueError("give `conditions` (whole templates) or `instructions` (wrapped by `format`), not both")
        return self


class LensSettings(Section):
    """How layers are read, and how answers are judged."""

    path: Location | None = None
    made_for: Location | None = None
    top_k: Annotated[int, Field(ge=0, le=100)] = 10
    judge: Annotated[Literal["entailment", "strict", "paper"], AnyCase] = "entailment"
    judge_model: Location = "facebook/bart-large-mnli"


class Tune(Section):
    """How a tuned lens is trained."""

    tokens: PositiveInt = 1_000_000
    batch_tokens: PositiveInt = 1024
    held_out_tokens: PositiveInt = 8192
    sequence_tokens: Annotated[int, Field(ge=2)] = 256
    learning_rate: Positive = 0.5
    checkpoint_steps: PositiveInt = 50
    seed: Annotated[int, Field(ge=0)] = 0


# `from` is a word of Python's, so this one field cannot be written in a class body.
_WithFrom: Any = create_model("_WithFrom", __base__=Section, **{"from": (Location | None, None)})  # type: ignore[call-overload]
Operation = Annotated[Literal["add", "subtract", "ablate"], AnyCase]


class _FromRun(_WithFrom):
    @property
    def source(self) -> str | None:
        """The setting `from`."""
        source: str | None = getattr(self, "from")
        return source


class Steer(_FromRun):
    """Which directions the model is steered along, where, and how hard."""

    train: Text | None = None
    kind: Name | None = None
    directions: Location | None = None
    layers: Layers | None = None  # left unset, the source of the directions decides
    strengths: Annotated[
        list[Annotated[float, Field(allow_inf_nan=False)]], BeforeValidator(as_list), Field(min_length=1)
    ] = [0.5, 1, 2]
    operations: Annotated[list[Operation], BeforeValidator(as_list), Field(min_length=1)] = [
        "add",
        "subtract",
        "ablate",
    ]
    random: Annotated[int, Field(ge=0, le=100)] = 5


class Monitor(_FromRun):
    """Which stored probe scores the transcripts, and how high its threshold is."""

    train: Text | None = None
    kind: Name | None = None
    false_alarm_rate: Annotated[float, Field(gt=0, le=0.5)] = 0.01


class Report(Section):
    """What the report may show."""

    show_text: bool = False


class Cluster(Section):
    """Where the work runs, and in what pieces."""

    in_process: Auto | bool = "auto"
    address: Location | None = None
    actors: PositiveInt | Auto = "auto"
    shard_rows: Annotated[int, Field(ge=1, le=65_536)] | Auto = "auto"
    gpus_per_actor: Positive = 1
    retries: Annotated[int, Field(ge=0, le=100)] = 2

    @field_validator("gpus_per_actor")
    @classmethod
    def _fraction_or_whole(cls, value: float) -> float:
        if value > 1 and value % 1:
            raise ValueError("should be a fraction of one GPU or a whole number of them")
        return value


class Settings(Section):
    """All the settings of a command."""

    output: Location
    overwrite: bool = False
    model: Model = Model()
    corpus: Corpus = Corpus()
    corpora: dict[str, Corpus] = {}
    extract: Extract = Extract()
    probe: Probe = Probe()
    audits: Audits = Audits()
    transfer: Transfer = Transfer()
    compare: Compare = Compare()
    facts: Facts = Facts()
    scenarios: Scenarios = Scenarios()
    elicit: Elicit = Elicit()
    prompts: Prompts = Prompts()
    lens: LensSettings = LensSettings()
    steer: Steer = Steer()
    monitor: Monitor = Monitor()
    tune: Tune = Tune()
    report: Report = Report()
    cluster: Cluster = Cluster()

    @field_validator("corpora")
    @classmethod
    def _plain_names(cls, corpora: dict[str, Corpus]) -> dict[str, Corpus]:
        for name in corpora:
            if name.lower() == OTHERS or not re.fullmatch(r"\w[\w \-]*", name):
                raise ValueError(f"a corpus's name is letters, digits, - and _, and not `{OTHERS}`; rename {name!r}")
        return corpora
