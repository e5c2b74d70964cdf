"""A form in a notebook: some controls, and under them a table that follows their values."""

from collections.abc import Callable
from typing import Any

import ipywidgets
import pandas as pd
from IPython.display import display

from lib import StudyError
from lib.display import paragraph

# A form's answer is shown twice, as a widget and as plain HTML, since a saved notebook keeps no widget.
# A live widget hides the plain copy, and the plain copy hides JupyterLab's error about a lost widget.
LIVE_STYLE = """<style>
.study-saved { display: none; }
.study-answer .widget-html-content { line-height: 1.4; min-width: 0; overflow-x: auto; }
</style>"""
SAVED_STYLE = """<style>
.jp-OutputArea:has(.study-saved) .jp-OutputArea-output.jupyter-widgets:not(:has(*)) { display: none; }
:is(.study-answer, .study-saved) table { table-layout: auto; margin-left: 0; }
:is(.study-answer, .study-saved) :is(th, td) { text-align: left !important; vertical-align: top; max-width: none; }
:is(.study-answer, .study-saved) td { overflow-wrap: anywhere; min-width: 5.5em; }
:is(.study-answer, .study-saved) td:first-of-type:nth-last-child(-n + 4) { min-width: 12em; }
</style>"""
SAVED = "This is the form's first answer. To ask your own, run the notebook's cells in `question-study lab`."


def form(answer: Callable[..., pd.DataFrame | str], fields: dict[str, Any], is_live: bool) -> None:
    controls = {name: _control(name, field) for name, field in fields.items()}

    def answered() -> str:
        values = {name: control.value for name, control in controls.items()}
        if not values.get("question", "?").strip():
            return paragraph("Type a question, and press Enter.")
        try:
            shown = answer(**values)
        except StudyError as error:
            shown = str(error)
        asked = paragraph(f"For “{values['question']}”:") if "question" in values else ""
        return asked + (paragraph(shown) if isinstance(shown, str) else shown.to_html(border=0, na_rep=""))

    def refresh(change: Any) -> None:
        result.value, shown = LIVE_STYLE + "Working…", paragraph("That gave no answer.")
        try:
            shown = answered()
        finally:  # an old answer never stands under a new question
            result.value = LIVE_STYLE + shown

    first = answered()
    if is_live:
        result = ipywidgets.HTML(LIVE_STYLE + first)
        result.add_class("jp-RenderedHTMLCommon").add_class("study-answer")
        for control in controls.values():
            control.observe(refresh, "value")
        display(ipywidgets.VBox([*controls.values(), result]), exclude=["text/plain"])
        first = f'{SAVED_STYLE}<div class="study-saved">{paragraph(SAVED)}{first}</div>'
    display({"text/html": first, "text/plain": SAVED}, raw=True)


def _control(name: str, field: Any) -> Any:
    if isinstance(field, str):  # it answers on Enter, not at every key
        return ipywidgets.Text(field, description=name, continuous_update=False, layout={"width": "95%"})
    if isinstance(field, list):
        return ipywidgets.Dropdown(options=field, description=name)
    if isinstance(field, int):
        return ipywidgets.IntText(field, description=name)
    return field
