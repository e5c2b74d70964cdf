"""Showing things in a notebook: sentences built from results, and code from its live source."""

import html
import inspect
import re
import textwrap
from typing import Any

import pandas as pd

from lib.stats import FEWEST_ITEMS, Estimate


def configure() -> None:
    from IPython import get_ipython

    pd.set_option("display.html.use_mathjax", False)  # a question's $x$ stays as it was typed
    pd.set_option("display.max_colwidth", 300)
    pd.set_option("display.max_rows", 100)
    pd.set_option("display.float_format", _number)
    if shell := get_ipython():
        shell.display_formatter.formatters["text/html"].for_type(pd.DataFrame, _table)


def _table(table: pd.DataFrame) -> str:
    """To fit the window, a column's name may wrap after an underscore, and many columns get smaller type."""
    page = table.to_html(na_rep="–", notebook=True, max_rows=100, max_cols=30)
    if len(table.columns) > 10:
        page = page.replace("<table ", '<table style="font-size: 11px" ')
    return re.sub(r"<th\b[^>]*>[^<]*", lambda name: name[0].replace("_", "_<wbr>"), page)


def _number(value: float) -> str:
    if abs(value) >= 100 or value == 0 or (abs(value) >= 10 and value == round(value)):
        return f"{value:,.0f}"
    return f"{value:.4f}" if abs(value) < 0.1 else f"{value:.3f}" if abs(value) < 10 else f"{value:.1f}"


def inline(text: str) -> str:
    """HTML for some words. Only `code` is markup; all else, whoever wrote it, stays text."""
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", html.escape(text, quote=False))


def paragraph(text: str) -> str:
    return f'<p class="tex2jax_ignore mathjax_ignore">{inline(text)}</p>'


def say(*sentences: str) -> None:
    """Show prose that was built from the run."""
    from IPython.display import display

    text = " ".join(filter(None, sentences))
    display({"text/html": paragraph(text), "text/plain": text}, raw=True)


def show_source(*things: Any) -> None:
    """Show functions or classes as they now stand."""
    from IPython.display import Markdown, display

    code = "\n\n".join(textwrap.dedent(inspect.getsource(thing)) for thing in things)
    display(Markdown(f"````python\n{code}````"))


def compare(first: str, second: str, difference: Estimate) -> str:
    """A sentence that says only what the interval supports."""
    if difference.why_missing:
        return f"`{first}` and `{second}` can't be compared: {difference.why_missing.rstrip('.')}."
    if 0 < difference.items < FEWEST_ITEMS:
        return f"`{first}` and `{second}` have too few cases to be compared."
    relation = (
        "is ahead of" if difference.low > 0 else "is behind" if difference.high < 0 else "can't be told from"
    )
    return f"`{first}` {relation} `{second}`: {difference:+}."


def with_model(label: str, model: str) -> str:
    """A name such as `bert` means another model under each profile, so a figure gives the model's first words too."""
    short, _, rest = model.partition(", ")
    if re.search(r"\b(with|re-ranked)\b", rest):
        short += " and more"
    return label if short.lower().replace("-", "") in ("", label) else f"{label}: {short}"


def duration(seconds: float) -> str:
    for unit, size, least in (("days", 86400, 2), ("hours", 3600, 2), ("min", 60, 1.5)):
        if seconds >= least * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.0f} s" if seconds >= 1 else "under 1 s"
