"""The forms of `09_ask`. Each shows a function's table, and under papermill only that table."""

from collections.abc import Callable
from typing import Any

import ipywidgets
import pandas as pd
from IPython.display import display

from lib.study.status import under_runner

STYLE = """<style>
.study-answer .widget-html-content { line-height: 1.4; min-width: 0; overflow-x: auto; }
.study-answer table { table-layout: auto; margin-left: 0; }
.study-answer :is(th, td) { text-align: left !important; vertical-align: top; max-width: none; }
.study-answer td { overflow-wrap: anywhere; min-width: 5.5em; }
.study-answer td:first-of-type:nth-last-child(-n + 3) { min-width: 12em; }  /* questions, in a table of few columns */
</style>"""
SAVED = (
    "This form needs a running kernel: open the notebook with `question-study lab`, and run all its cells."
)


def sentence(text: str) -> pd.DataFrame:
    """What a form shows when it has no table."""
    return pd.DataFrame({"": [text]}, index=[""])


def form(answer: Callable[..., pd.DataFrame], **controls: Any) -> None:
    """Show `answer(**values of the controls)`, and again whenever one changes."""

    def table() -> pd.DataFrame:
        return answer(**{name: control.value for name, control in controls.items()})

    if under_runner():  # no one is there to type
        display(table())
        return
    result = ipywidgets.HTML()
    result.add_class("jp-RenderedHTMLCommon").add_class("study-answer")

    def refresh(_: Any = None) -> None:
        result.value = STYLE + table().to_html(escape=True, border=0, na_rep="")

    for control in controls.values():
        control.observe(refresh, "value")
    refresh()
    shown = ipywidgets.VBox([*controls.values(), result])._repr_mimebundle_()
    display(shown | {"text/plain": SAVED}, raw=True)  # for a viewer that has no widgets


def question_box(text: str) -> ipywidgets.Text:
    """It answers on Enter, not at every key."""
    layout = ipywidgets.Layout(width="95%")
    return ipywidgets.Text(text, description="Question", continuous_update=False, layout=layout)
