"""For a write-up of your own: a table with intervals as Markdown or LaTeX, and a sweep as a curve."""

from functools import partial

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from tabulate import tabulate

from lib import Estimate, StudyError, mean, metrics, plots, protocols, tidy
from lib.matching.board import MatchingBoard
from lib.records import Result
from lib.scoreboard import Scoreboard
from lib.tagging.board import TaggingBoard

FORMS = {"markdown": "pipe", "latex": "latex_booktabs"}


def table(
    board: TaggingBoard | MatchingBoard,
    *names: str,
    form: str = "markdown",
    split: str = "test",
    score: str | None = None,
    protocol: str = "clusters",
) -> str:
    """These methods and their variants, or with no names your own, each with its score and 95% interval.

    `score` is a column of `board.scores`, or else the headline score. Only matchers have a `protocol`.
    """
    if form not in FORMS:
        raise StudyError(f"The form is {form!r}, and must be {' or '.join(FORMS)}.")
    if protocol not in protocols.PROTOCOLS:
        raise StudyError(f"The protocol is {protocol!r}, and must be {' or '.join(protocols.PROTOCOLS)}.")
    heading = score or board.quality_name
    if isinstance(board, TaggingBoard):
        estimate = partial(_of_tagger, board, score=score or "recall_at_5")
    else:
        estimate = partial(_of_matcher, board, score=score or "top1", protocol=protocol)
        if score or protocol != "clusters":
            heading = f"{score or 'top1'} under {protocol}"
    shown = board.shown(*names or board.own)
    scores = {label: estimate(results, split) for label, results in shown.items()}
    if not any(np.isnan(each.low) for each in scores.values()):
        heading += " (95% interval)"
    rows = pd.DataFrame(
        [[label, each[0].model, str(len(each)), f"{scores[label]}"] for label, each in shown.items()],
        columns=["Method", "Model", "Seeds", f"{split.capitalize()} {heading}"],
    )
    differences = board.differences(*shown, split=split, estimate=estimate).dropna(axis=1, how="all")
    rows = rows.join(differences.rename(columns=str.capitalize), on="Method").fillna("")
    if form == "markdown":  # tabulate escapes only for LaTeX
        rows = rows.replace(r"([\\|*_<$\[`])", r"\\\1", regex=True)
    return tabulate(rows.to_numpy().tolist(), [*rows], FORMS[form], disable_numparse=True)


def _of_tagger(board: TaggingBoard, results: list[Result], split: str, score: str) -> Estimate:
    if score == "bce":
        return mean(np.array([board.losses(result, split) for result in results]), name=results[0].label)
    if score in ("precision_at_1", "precision_at_5", "recall_at_5", "f1_at_5"):
        measure, k = score.split("_at_")
        return board.micro(results, split, measure, partial(metrics.top_tags, k=int(k)))
    return _mean(results, score, split=split)


def _of_matcher(
    board: MatchingBoard, results: list[Result], split: str, score: str, protocol: str
) -> Estimate:
    if score in protocols.scores_per_query(board.judged(results[0], split, protocol)):
        return board.estimate(results, split, protocol, score)
    return _mean(results, score, split=split, protocol=protocol)


def _mean(results: list[Result], score: str, **which: str) -> Estimate:
    """A score that is no sum over the questions has no interval."""
    rows = pd.DataFrame(row for result in results for row in result.rows if which.items() <= row.items())
    if score not in (means := rows.mean(numeric_only=True)):
        raise StudyError(f"{results[0].label} has no score {score}. It has {', '.join(means.index)}.")
    return Estimate(means[score], np.full(1, np.nan))


def draw_sweep(board: Scoreboard, name: str, setting: str, split: str = "validation") -> Axes:
    """Draw a method's score against one setting, over the variants that differ in that alone. Return the axes."""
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
        layout = ax.figure.get_layout_engine()
    ax.figure.set_layout_engine(layout)  # saving froze it, and a new label needs room
    return ax
