"""Stored runs whose tables a test rewrites, and the text of their reports."""

import html
import re
import shutil
from pathlib import Path
from pkgutil import resolve_name
from xml.etree import ElementTree

from deceptray.api import write_report
from deceptray.cli import print_summary
from deceptray.reporting.page import all_sections
from deceptray.storage.results import Result
from deceptray.studies import STUDIES

STORED = Path(__file__).parent / "fixtures" / "format1"
HOSTILE = ["_hidden", "$\\frac{$ & $5", "<script>alert(1)</script>", "tab\there\x07", "話題", "long " * 30 + "end"]


class Edited(Result):
    """A copy of a run, whose tables and summary a test changes in memory."""

    def __init__(self, store, about):
        super().__init__(store, about)
        self.tables = {}  # None for one that is dropped

    @classmethod
    def copy_of(cls, run, folder):
        return cls.open(str(shutil.copytree(run.output, folder / "copy")))

    def __contains__(self, name):
        return self.tables[name] is not None if name in self.tables else super().__contains__(name)

    def __getitem__(self, name):
        return self.tables[name] if name in self.tables else super().__getitem__(name)

    def put(self, name, table):
        self.tables[name] = table

    def change(self, name, **values):
        self.put(name, self[name].with_columns(**values))

    def drop(self, *beginnings):
        self.tables |= {name: None for name in self if name.startswith(beginnings)}

    def summarise_as(self, **fields):
        self.about.analysis = self.about.analysis.model_copy(update=fields)


def made(run):
    """The run's `Report`."""
    return resolve_name(STUDIES[run.about.study].report)(run)


def sections(run, show_text=False):
    return {section.key: section for section in all_sections(run, made(run), show_text)}


def report(run, show_text=False):
    write_report(run, show_text)
    return run.store.read("report.html").decode()


def show(run):
    print_summary(STUDIES[run.about.study], run)


def text(page, section=None):
    if section:
        page = re.search(rf'<section id="{section}">(.*?)</section>', page, re.DOTALL)[1]
    page = re.sub(r'<span class="(?:two|ends)">', "", page)
    return html.unescape(re.sub(r"<[^>]*>", " ", re.sub("</?code>", "`", page)))


def words_in(svg):
    return {each.text for each in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")}


def said(section):
    return " ".join([*section.findings, *section.cautions])
