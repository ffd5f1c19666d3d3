"""The shell of every report: one HTML file with its styles and pictures inside."""

import base64
from functools import cache
from pathlib import Path

import jinja2

from harken.result_files import writing

PAGE_NAME = "index.html"


def data_uri(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def write_page(path: Path, template: str, *, title: str, **values: object) -> None:
    """Render a file of `templates/` that extends `page.html`. All values are escaped."""
    html = _environment().get_template(template).render(title=title, **values)
    path.parent.mkdir(parents=True, exist_ok=True)
    with writing(path) as file:
        file.write(html.encode(errors="replace"))


@cache
def _environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("harken_offline.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
