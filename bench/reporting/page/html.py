"""The report as one page that needs nothing else."""

import base64
import hashlib
import re
from collections.abc import Mapping
from importlib.resources import files

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from bench.reporting.figures.style import FAINT, INK, PAPER, RULE
from bench.reporting.page.blocks import WORDY, Document
from bench.reporting.privacy import shareable

THEMED = {INK: "var(--ink)", FAINT: "var(--faint)", RULE: "var(--rule)", PAPER: "var(--paper)"}
# In SVG, a label's own `<` is escaped, so this never matches within one.
TAG = re.compile(r"<[^>]+>")


def page_html(document: Document, svgs: Mapping[str, str]) -> str:
    """`svgs` has each drawing's, by its name."""
    template, css, script = (
        (files(__package__) / f"page.{ending}").read_text("utf-8")
        for ending in ("html", "css", "js")
    )
    environment = Environment(
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: shareable(value) if type(value) is str else value,
    )
    return environment.from_string(template).render(
        document=document,
        svgs={name: _inline(name, svg) for name, svg in svgs.items()},
        wordy=WORDY,
        css=Markup(css),
        script=Markup(script),
        script_hash=Markup(base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()),
    )


def _inline(name: str, svg: str) -> Markup:
    """In the page's own colours, and with ids that no other figure has."""

    def adapted(match: re.Match[str]) -> str:
        tag = re.sub(r'( id="|href="#|url\(#)', rf"\1{name}-", " ".join(match[0].split()))
        tag = re.sub(r"#[0-9a-f]{6}\b", lambda colour: THEMED.get(colour[0], colour[0]), tag)
        # A variable works only in a style. The page's CSS names the font once.
        tag = re.sub(r'fill="(var[^"]+)"', r'style="fill: \1"', tag)
        return re.sub(r"'DejaVu Sans'[^;\"]*", "var(--figure-font)", tag)

    body = re.sub(r"<style.*?</style>", "", svg[svg.index("<svg") :], count=1)
    return Markup(re.sub(r">\s*\n\s*<", "><", TAG.sub(adapted, body)))
