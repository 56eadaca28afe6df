"""The HTML templates. Every value that goes into one is escaped."""

from typing import Any

import jinja2

from dask_rrelu.report import summaries, text

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("dask_rrelu.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: text.fit(value) if type(value) is str else value,
)
_TEMPLATES.filters |= {"percent": summaries.percent, "number": text.number, "short": text.short, "count": "{:,}".format}


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(summaries=summaries, **values)
