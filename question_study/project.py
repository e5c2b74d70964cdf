"""For a write-up of your own: a table with intervals as Markdown or LaTeX, and a sweep as a curve."""

import pandas as pd
import seaborn as sns
from tabulate import tabulate

from lib import StudyError, plots, tidy
from lib.scoreboard import Scoreboard

FORMS = {"markdown": "pipe", "latex": "latex_booktabs"}


def table(board: Scoreboard, *names: str, form: str = "markdown", split: str = "test") -> str:
    """These methods and their variants, or with no names your own, each with its score and 95% interval."""
    if form not in FORMS:
        raise StudyError(f"The form is {form!r}, and must be {' or '.join(FORMS)}.")
    shown, score = (
        board.shown(*names or board.own),
        f"{split.capitalize()} {board.quality_name} (95% interval)",
    )
    rows = pd.DataFrame(
        [
            [label, each[0].model, str(len(each)), f"{board.estimate(each, split)}"]
            for label, each in shown.items()
        ],
        columns=["Method", "Model", "Seeds", score],
    )
    differences = board.differences(*shown, split=split).dropna(axis=1, how="all")
    rows = rows.join(differences.rename(columns=str.capitalize), on="Method").fillna("")
    if form == "markdown":  # tabulate escapes only for LaTeX
        rows = rows.replace(r"([\\|*_<$\[`])", r"\\\1", regex=True)
    return tabulate(rows.to_numpy().tolist(), [*rows], FORMS[form], disable_numparse=True)


def draw_sweep(board: Scoreboard, name: str, setting: str, split: str = "validation") -> None:
    """A method's score against one setting, over the variants that differ from its original in that alone."""
    points, shown = {}, board.shown(name)
    for label, results in shown.items():
        settings = board.settings_of(name)[label]
        if setting not in settings:
            raise StudyError(f"{name} has no setting {setting}. It has {', '.join(settings)}.")
        if label in (name, f"{name} (variant: {setting}={settings[setting][0]})"):
            points[settings[setting][0]] = board.estimate(results, split)
    if len(points) < 2:
        raise StudyError(f"Run {name} with another {setting} first, and change nothing else.")
    title, caption = f"{name}: {board.quality_name} against {setting}", board.caption(*shown, split=split)
    file = "".join(letter if letter.isalnum() else "-" for letter in f"{name} {setting}")
    with board.study.figure(f"sweep_{file}", title, caption) as ax:
        values = tidy({(value,): score for value, score in points.items()}, "value")
        numbers = pd.to_numeric(values["value"], errors="coerce")
        if numbers.notna().all():
            values["value"] = numbers
            if 0 < 10 * numbers.min() <= numbers.max():
                plots.log_axis(ax)
                ax.set(xticks=numbers.unique())
        sns.lineplot(
            values, x="value", y="score", marker="o", color=plots.colour(name), ax=ax, **plots.INTERVAL
        )
        ax.set(xlabel=setting, ylabel=f"{split} {board.quality_name}")
