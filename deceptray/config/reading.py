"""Merge a YAML file, `key=value` words and Python keywords into checked settings."""

import difflib
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

import fsspec
import yaml
from pydantic import ValidationError

from deceptray.config.schema import Corpus, Settings
from deceptray.config.values import Section, as_list
from deceptray.config.yaml_text import NULLS, load_yaml
from deceptray.errors import InputError

LARGEST_CONFIG = 1_000_000  # characters
Source = str | os.PathLike[str] | Mapping[str, object]  # a YAML file, a `key=value` word, or settings by key

_ASSIGNMENT = re.compile(r"\s*([\w.\- ]+?)\s*=(.*)", re.DOTALL)
# Settings whose value is one text, even if it stands in brackets.
_NEVER_A_LIST = re.compile(
    r"prompts\.(conditions|instructions)\..*|.*(path|name|adapter|sheet|output|speaker_pattern|\.from|directions)"
)
_HEADER = re.compile(r"(corpus|corpora\.[^.]*)\.columns\..*")
_TABLE = re.compile(r".*\.(csv|tsv|xlsx?|xlsm|ods|jsonl|ndjson|parquet|z?sav)(\.gz)?", re.IGNORECASE)


def read_settings(
    sources: Sequence[Source],
    keywords: Mapping[str, Any],
    defaults: Mapping[str, Any],
    schema: type[Settings] = Settings,
) -> Settings:
    """Later sources win, and keywords win over all. `schema` may be a subclass with a study's own sections."""
    merged: dict[str, Any] = {}
    for source in (defaults, *sources, keywords):
        _merge(merged, _tree(source), schema, prefix="")
    try:
        return schema.model_validate(merged)
    except ValidationError as error:
        raise InputError(_explain(error, schema)) from None


def _tree(source: Any) -> Mapping[str, Any]:
    if isinstance(source, Mapping):
        return source
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"Settings are a file, `key=value` or a dict, not {type(source).__name__}. Try corpus=frame.")
    assignment = _ASSIGNMENT.fullmatch(source) if isinstance(source, str) else None
    if assignment and not os.path.isfile(source):
        key, text = assignment.groups()
        return {key: _value(key, text)}
    as_corpus = f"For a corpus, write {shlex.quote(f'corpus.path={source}')}."
    if _TABLE.fullmatch(os.fspath(source)) or os.path.isdir(source):
        raise InputError(f"{source}: a command's first word is a YAML file of settings. {as_corpus}")
    try:
        with fsspec.open(os.fspath(source), "rt", encoding="utf-8-sig", compression="infer") as file:
            text = file.read(LARGEST_CONFIG + 1)
        if len(text) > LARGEST_CONFIG:
            raise InputError(f"{source}: is past the limit of {LARGEST_CONFIG:,} characters for settings. {as_corpus}")
        tree = load_yaml(text) or {}
    except FileNotFoundError:
        raise InputError(f"{source}: no such config file. A setting is written key=value.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{source}, line {line}: {error.problem}.") from None
    except (OSError, ValueError, ImportError, yaml.YAMLError) as error:
        raise InputError(f"{source}: cannot be read as UTF-8 YAML ({error}).") from None
    if not isinstance(tree, dict):
        raise InputError(f"{source}: a config holds `key: value` lines. {as_corpus}")
    return tree


def _value(key: str, text: str) -> Any:
    if text in NULLS:
        return None
    if _NEVER_A_LIST.fullmatch(key.lower()) or not text.startswith(("[", "{")):
        return text
    if _HEADER.fullmatch(key.lower()) and not text.endswith("]"):
        return text  # a header such as `[Q1] Your story`
    try:
        return load_yaml(text)
    except yaml.YAMLError as error:
        problem = getattr(error, "problem", error)
        raise InputError(f"{key}: {text[:80]} is not a well-formed list or mapping: {problem}.") from None


def _merge(into: dict[str, Any], tree: Mapping[str, Any], schema: type[Section], prefix: str) -> None:
    """Add the settings in `tree` to those of one section. `prefix` is the section's own dotted key, for messages."""
    for dotted, value in tree.items():
        key, _, rest = str(dotted).strip().partition(".")
        name = _field_name(key, schema, prefix)
        if rest:
            value = {rest: value}
        if name == "corpora":
            _merge_corpora(into.setdefault(name, {}), value)
            continue
        if _is_table(value):  # given for the section or for its path
            if "frame" in schema.model_fields:
                name = "frame"
            else:
                value = {"frame": value}

        inner = schema.model_fields[name].annotation
        if isinstance(inner, type) and issubclass(inner, Section):
            if not isinstance(value, Mapping | None):
                example = "name" if "name" in inner.model_fields else next(iter(inner.model_fields))
                raise InputError(
                    f"{prefix}{name} is a group of settings; give one of them, such as {prefix}{name}.{example}."
                )
            _merge(into.setdefault(name, {}), value or {}, inner, f"{prefix}{name}.")
        elif isinstance(value, Mapping) and isinstance(into.get(name), Mapping):
            into[name] = {**into[name], **value}
        else:
            into[name] = value
            if name in ("frame", "path") and value is not None:  # the later of the two wins
                into.pop("path" if name == "frame" else "frame", None)


def _merge_corpora(into: dict[str, Any], given: Any) -> None:
    """`corpora` holds a section for each name. A list of names stands for the data sets of those names."""
    if isinstance(given, str | list | tuple):
        given = {str(name): {"name": name} for name in as_list(given)}
    if not isinstance(given, Mapping | None):
        raise InputError("corpora: give each corpus a name, as in corpora.mine.path=statements.csv.")
    for dotted, value in (given or {}).items():
        name, _, rest = str(dotted).strip().partition(".")
        if rest:
            value = {rest: value}
        if value is None:
            into.pop(name, None)
        elif _is_table(value) or isinstance(value, Mapping):
            tree = {"frame": value} if _is_table(value) else value
            _merge(into.setdefault(name, {}), tree, Corpus, f"corpora.{name}.")
        else:
            raise InputError(f"corpora.{name} is a group of settings; give one of them, such as corpora.{name}.path.")


def _is_table(value: Any) -> bool:
    """Whether this is a frame or a Dataset."""
    return hasattr(value, "columns") or hasattr(value, "column_names")


def _field_name(key: str, schema: type[Section], prefix: str) -> str:
    """The setting that a key means, in any letter case."""
    for name in schema.model_fields:
        if name.lower() == key.lower().replace("-", "_"):
            return name
    known = [name for name in schema.model_fields if name != "frame"]
    close = difflib.get_close_matches(key, known, n=1)
    hint = f"Did you mean {prefix}{close[0]}?" if close else f"Known here: {', '.join(known)}."
    raise InputError(f"{prefix}{key}: no such setting. {hint}")


def _explain(error: ValidationError, schema: type[Section]) -> str:
    """The first wrong key, with every form that it could have taken."""
    problems = error.errors()
    key = _dotted_key(problems[0]["loc"], schema)
    messages = [problem["msg"] for problem in problems if _dotted_key(problem["loc"], schema) == key]
    wanted = "; or ".join(dict.fromkeys(re.sub("^(Input|Value error,) ", "", message) for message in messages))
    value = problems[0]["input"]
    if isinstance(value, dict):
        return f"{key}: {wanted}."
    if isinstance(value, list):  # it may be a whole corpus, whose texts stay out of messages
        return f"{key}: {wanted} (got a list)."
    return f"{key}: {wanted} (got {value!r})."


def _dotted_key(location: Sequence[int | str], schema: Any) -> str:
    """The setting at pydantic's location of an error, which may go on into a list or a union."""
    if location[0] == "corpora" and len(location) > 2:
        return f"corpora.{location[1]}.{_dotted_key(location[2:], Corpus)}"
    path = []
    for part in location:
        if part not in getattr(schema, "model_fields", ()):
            break
        path.append(str(part))
        schema = schema.model_fields[part].annotation
    return ".".join(path)
