"""A run as a notebook shows it."""

import re
from pkgutil import resolve_name

from deceptray.errors import redact
from deceptray.reporting.writing import as_image, render
from deceptray.storage.results import Result
from deceptray.studies import STUDIES

_FIRST_FIGURE = re.compile(rb'<figure id="figure-(\w+)"')


class ShownResult(Result):
    """A `Result` that displays its summary, its main figure and where its report is."""

    def _repr_html_(self) -> str:
        study = STUDIES.get(self.about.study)
        blocks, image, report = [], None, self.store.read("report.html")
        if study and self.about.analysis:
            blocks = resolve_name(study.terminal)(self)
        if report and (figure := _FIRST_FIGURE.search(report)):
            svg = self.store.read(f"figures/{figure[1].decode()}.svg")
            image = as_image(svg) if svg else None
        path = redact(f"{self.output}/report.html") if report else None
        return render("notebook.html.jinja", blocks=blocks, image=image, report=path, tables=list(self))
