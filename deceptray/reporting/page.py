"""A report as HTML: report.html with its figures and tables, and what a notebook shows."""

import re
from base64 import b64encode
from itertools import groupby

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from deceptray.errors import redact
from deceptray.reporting.exports import frame_as_csv, table_files
from deceptray.reporting.glossary import first_uses
from deceptray.reporting.methods import methods_section
from deceptray.reporting.parts import Report, Section
from deceptray.reporting.provenance import banners, reproduction
from deceptray.reporting.repeats import without_repeats
from deceptray.reporting.terminal import summary
from deceptray.storage.folder import RunFolder
from deceptray.storage.results import Result

FOLDED_ABOVE_ROWS = 16
MOST_ROWS = 2000


def all_sections(result: Result, report: Report, show_text: bool) -> list[Section]:
    """The finding and the study's other sections, followed by those that every page has."""
    sections = [report.finding]
    sections += [section for section in report.sections if section and (show_text or not section.quotes_texts)]
    if report.limits:
        sections.append(Section("Limits", items=report.limits))
    if report.methods:
        sections.append(methods_section(result, report.methods))
    if result.about.stages:
        said = " ".join([*banners(result, report), *(section.prose() for section in sections)])
        sections.append(reproduction(result.about, report.listings, said))
    return sections


def write_page(result: Result, report: Report, show_text: bool) -> None:
    """report.html is written last, so its presence means that all of the report is there."""
    sections = all_sections(result, report, show_text)
    files = _figure_files(sections) | table_files(sections)
    files |= {f"tables/{name}.csv": frame_as_csv(make()) for name, make in report.exports.items()}
    above = banners(result, report)
    finding, *others = without_repeats(sections, above)
    first = [section for section in others if section.comes_first]
    later = [section for section in others if not section.comes_first]
    html = _render(
        "report.html.jinja",
        report=report,
        banners=above,
        finding=finding,
        first_sections=first,
        later_sections=[(is_minor, list(own)) for is_minor, own in groupby(later, lambda each: each.is_minor)],
        images={each.name: _as_image(files[f"figures/{each.name}.svg"]) for own in sections for each in own.figures},
        phone_images=_phone_images(sections),
        terms=first_uses([*first, finding, *later]),
        folded_above=FOLDED_ABOVE_ROWS,
    )
    RunFolder(result.store).write_report(result.about, files | {"report.html": html.encode(errors="replace")})


def for_notebook(result: Result, report: Report | None) -> str:
    """The terminal's summary, the main figure and where the page is. An unfinished run has no `report`."""
    svg = None
    if report and report.finding.figures:
        svg = result.store.read(f"figures/{report.finding.figures[0].name}.svg")
    return _render(
        "notebook.html.jinja",
        blocks=summary(result, report) if report else [],
        image=_as_image(svg) if svg else None,
        report=redact(f"{result.output}/report.html") if "report.html" in result.store.sizes("") else None,
        tables=list(result),
    )


def _figure_files(sections: list[Section]) -> dict[str, bytes]:
    from deceptray.reporting import canvas  # matplotlib takes a second to import
    from deceptray.reporting.drawing import draw

    files = {}
    with canvas.house_style():
        for figure in [figure for section in sections for figure in section.figures]:
            drawn = draw(figure.chart)
            for kind in ("svg", "pdf"):
                files[f"figures/{figure.name}.{kind}"] = canvas.export(drawn, kind)
    return files


def _phone_images(sections: list[Section]) -> dict[str, str]:
    """Each figure again, drawn narrow. Shrunk to a phone's width, the wide one would be too small to read."""
    from deceptray.reporting import canvas
    from deceptray.reporting.drawing import draw

    with canvas.house_style():
        return {
            figure.name: _as_image(canvas.export(draw(figure.chart, canvas.PHONE_WIDTH), "svg"))
            for section in sections
            for figure in section.figures
        }


def _as_image(svg: bytes) -> str:
    """As an image's address. That way a drawing can neither run anything nor clash with another over element ids."""
    return f"data:image/svg+xml;base64,{b64encode(svg).decode()}"


def _render(template: str, **values: object) -> str:
    """One of this package's templates, with every value escaped."""
    environment = Environment(
        loader=PackageLoader("deceptray.reporting", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["with_code"] = _with_code
    return environment.get_template(template).render(most_rows=MOST_ROWS, **values)


def _with_code(text: str) -> Markup:
    """A name between backticks is set as code. The text is escaped first."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))
