"""Store a page as report.html and its figures."""

from base64 import b64encode
from collections.abc import Mapping

from jinja2 import Environment, PackageLoader, StrictUndefined

from deceptray.reporting import canvas
from deceptray.reporting.drawing import draw
from deceptray.reporting.page import Page
from deceptray.storage.own_files import OwnFiles
from deceptray.storage.store import Store

FOLDED_ABOVE_ROWS = 16
MOST_ROWS = 2000


def write_page(store: Store, page: Page) -> None:
    """report.html is written last, so its presence means that all of the report is there."""
    figures = {}
    with canvas.house_style():
        for figure in page.figures:
            drawn = draw(figure.chart)
            for kind in ("svg", "pdf"):
                figures[f"figures/{figure.name}.{kind}"] = canvas.export(drawn, kind)
    html = _as_html(page, {figure.name: figures[f"figures/{figure.name}.svg"] for figure in page.figures})

    own_files = OwnFiles(store)
    own_files.write(figures | {"report.html": html.encode(errors="replace")})
    own_files.remove([name for name in own_files.present() if name.startswith("figures/") and name not in figures])


def _as_html(page: Page, drawings: Mapping[str, bytes]) -> str:
    environment = Environment(
        loader=PackageLoader("deceptray.reporting", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    # As images, the drawings can neither run anything nor clash over element ids.
    images = {name: f"data:image/svg+xml;base64,{b64encode(svg).decode()}" for name, svg in drawings.items()}
    template = environment.get_template("report.html.jinja")
    return template.render(page=page, images=images, folded_above=FOLDED_ABOVE_ROWS, most_rows=MOST_ROWS)
