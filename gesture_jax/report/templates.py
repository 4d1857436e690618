"""The HTML templates, which escape all text. This needs no JAX."""

import base64

import jinja2


def _data_url(content: bytes, kind: str = "svg+xml") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("gesture_jax.report", "."),
        autoescape=True,
        undefined=jinja2.ChainableUndefined,
        trim_blocks=True,
    )
    environment.filters["data_url"] = _data_url
    environment.filters["percent"] = lambda share: f"{share:.1%}" if isinstance(share, int | float) else ""
    return environment.get_template(name)
