"""Stored runs whose tables a test rewrites, and the text of their reports."""

import html
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

from deceptray.api import write_report
from deceptray.cli import print_summary
from deceptray.storage.results import Result
from deceptray.studies import STUDIES

STORED = Path(__file__).parent / "fixtures" / "format1"
HOSTILE = ["_hidden", "$\\frac{$ & $5", "<script>alert(1)</script>", "tab\there\x07", "話題", "long " * 30 + "end"]


def copy(study, folder):
    return Result.open(str(shutil.copytree(STORED / study, folder / study)))


def put(run, name, table):
    run.about.analysis.files[f"{name}.parquet"] = run.store.write_table(f"{name}.parquet", table.to_arrow())


def change(run, name, **values):
    put(run, name, run[name].with_columns(**values))


def drop(run, *prefixes):
    files = run.about.analysis.files
    run.about.analysis.files = {name: size for name, size in files.items() if not name.startswith(prefixes)}


def summarise_as(run, **fields):
    run.about.analysis = run.about.analysis.model_copy(update=fields)


def report(run, show_text=False):
    write_report(run, show_text)
    return run.store.read("report.html").decode()


def show(run):
    print_summary(STUDIES[run.about.study], run)


def text(page, section=None):
    if section:
        page = re.search(rf'<section id="{section}">(.*?)</section>', page, re.DOTALL)[1]
    return html.unescape(re.sub(r"<[^>]*>", " ", re.sub("</?code>", "`", page)))


def words_in(svg):
    return {each.text for each in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")}


def said(section):
    return " ".join([*section.findings, *section.cautions])
