"""The settings that are shipped and documented."""

import re
from pathlib import Path

import pytest

from deceptray.config import Settings, read_settings
from deceptray.config.schema import Section
from deceptray.corpora.named import CORPORA, FACTS
from deceptray.corpora.scenarios import NAMED
from deceptray.engine.description import unused_settings
from deceptray.prompting.prompts import build_prompts
from deceptray.studies import STUDIES


def read(*sources, **keywords):
    return read_settings(sources, keywords, {"output": "x"})


def keys(section, prefix=""):
    for name, field in section.model_fields.items():
        if isinstance(field.default, Section):
            yield from keys(type(field.default), f"{prefix}{name}.")
        elif not field.exclude:
            yield f"{prefix}{name}"


def test_the_settings_page_lists_every_key_with_its_default():
    listed = {}
    for names, default in re.findall(r"^\| (`.+?`) \| `(.+?)` \|", Path("docs/settings.md").read_text(), re.MULTILINE):
        listed |= dict.fromkeys(re.findall("`(.+?)`", names), default)
    assert sorted(listed) == sorted(keys(Settings))
    del listed["output"]
    assert read(*(f"{key}={default}" for key, default in listed.items())).model_dump() == read().model_dump()


CONFIGS = sorted(Path("configs").glob("*.yaml"))


def study_of(settings):
    if settings.steer.source or settings.corpora:
        return STUDIES["transfer" if settings.corpora else "steer"]
    if settings.scenarios.name:
        return STUDIES["elicit"]
    if settings.facts.name:
        return STUDIES["lens"]
    return STUDIES["tune-lens" if settings.tune.given() else "ladder"]


@pytest.mark.parametrize("path", CONFIGS, ids=str)
def test_a_config_names_a_model_and_a_known_data_set(path):
    settings = read(path)
    if settings.corpus.path in {read(other).output for other in CONFIGS}:
        return  # its corpus is another config's run, from which it takes the model
    assert settings.model.name
    names = {corpus.name for corpus in (settings.corpus, *settings.corpora.values())} - {None}
    assert names <= set(CORPORA) and (names or settings.facts.name in FACTS or settings.scenarios.name in NAMED)


@pytest.mark.parametrize("path", CONFIGS, ids=str)
def test_a_config_sets_only_what_its_command_uses(path):
    settings = read(path)
    assert unused_settings(study_of(settings), settings) == []


@pytest.mark.parametrize("path", [path for path in CONFIGS if read(path).facts.name], ids=str)
def test_no_two_conditions_of_a_config_have_the_same_prompt(path):
    templates = build_prompts(read(path).prompts).templates
    assert len({str(template) for template in templates.values()}) == len(templates)
