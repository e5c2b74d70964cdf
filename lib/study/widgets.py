"""The forms of `09_ask`. Each shows a function's table, and under papermill only that table."""

from collections.abc import Callable
from typing import Any

import ipywidgets
import pandas as pd
from IPython.display import display

from lib.study.status import under_runner


def form(answer: Callable[..., pd.DataFrame], **controls: Any) -> None:
    """Show `answer(**values of the controls)`, and again whenever one changes."""

    def table() -> pd.DataFrame:
        return answer(**{name: control.value for name, control in controls.items()})

    if under_runner():  # no one is there to type
        display(table())
        return
    result = ipywidgets.HTML()
    result.add_class("jp-RenderedHTMLCommon")

    def refresh(_: Any = None) -> None:
        result.value = table().to_html(escape=True, border=0, na_rep="")

    for control in controls.values():
        control.observe(refresh, "value")
    refresh()
    display(ipywidgets.VBox([*controls.values(), result]))


def question_box(text: str) -> ipywidgets.Text:
    """It answers on Enter, not at every key."""
    layout = ipywidgets.Layout(width="95%")
    return ipywidgets.Text(text, description="Question", continuous_update=False, layout=layout)
