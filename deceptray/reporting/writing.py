"""Store a page as report.html, with its figures and tables."""

import re
from base64 import b64encode
from collections.abc import Mapping
from itertools import groupby

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from deceptray.reporting.exports import table_files
from deceptray.reporting.glossary import first_uses
from deceptray.reporting.page import Page
from deceptray.storage.own_files import OwnFiles
from deceptray.storage.store import Store

FOLDED_ABOVE_ROWS = 16
MOST_ROWS = 2000


def write_page(store: Store, page: Page) -> None:
    """report.html is written last, so its presence means that all of the report is there."""
    from deceptray.reporting import canvas  # matplotlib takes a second to import
    from deceptray.reporting.drawing import draw

    figures = {}
    with canvas.house_style():
        for figure in page.figures:
            drawn = draw(figure.chart)
            for kind in ("svg", "pdf"):
                figures[f"figures/{figure.name}.{kind}"] = canvas.export(drawn, kind)
    html = _as_html(page, {figure.name: figures[f"figures/{figure.name}.svg"] for figure in page.figures})

    own_files, files = OwnFiles(store), figures | table_files(page)
    own_files.write(files | {"report.html": html.encode(errors="replace")})
    earlier = [name for name in own_files.present() if name.startswith(("figures/", "tables/"))]
    own_files.remove([name for name in earlier if name not in files])


def as_image(svg: bytes) -> str:
    """As an image's address. That way a drawing can neither run anything nor clash with another over element ids."""
    return f"data:image/svg+xml;base64,{b64encode(svg).decode()}"


def render(template: str, **values: object) -> str:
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


def _as_html(page: Page, drawings: Mapping[str, bytes]) -> str:
    images = {name: as_image(svg) for name, svg in drawings.items()}
    later = [(is_minor, list(own)) for is_minor, own in groupby(page.sections[1:], lambda section: section.is_minor)]
    return render(
        "report.html.jinja",
        page=page,
        later_sections=later,
        images=images,
        terms=first_uses(page.sections),
        folded_above=FOLDED_ABOVE_ROWS,
    )
