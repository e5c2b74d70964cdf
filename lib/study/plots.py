"""The figures that several notebooks draw. A method keeps its colour and marker throughout."""

from __future__ import annotations

import textwrap
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from IPython.display import Image, display
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, NullFormatter

from lib.study import storage
from lib.study.statistics import Estimate

# Okabe and Ito's colours, one for each family. Markers and line styles tell its members apart.
GREY, SKY, GREEN, ORANGE = "#777777", "#56B4E9", "#009E73", "#E69F00"
PURPLE, BLUE, RED = "#CC79A7", "#0072B2", "#D55E00"
FAMILIES = [
    (GREY, "prior"),
    (SKY, "knn-1 knn-4 knn-16 knn-128"),
    (GREEN, "linear"),
    (ORANGE, "dense-small dense-2048 dense-pooled dense-word2vec dense-72 dense-4 dense-small-shuffled"),
    (PURPLE, "lstm lstm-large lstm-pooled lstm-word2vec lstm-last-step lstm-final-states lstm-max lstm-clipped "
             "lstm-word2vec-shuffled"),
    (BLUE, "bert encoder encoder-shuffled encoder-average encoder-random"),
    (GREEN, "tfidf bm25 tfidf-unstemmed tfidf-stop-words"),
    (ORANGE, "glove-mean glove-mean-known"),
    (SKY, "glove-downweighted glove-downweighted-known"),
    (PURPLE, "sif"),
    (BLUE, "sbert-raw sbert e5 sbert-finetuned sbert-ranking sbert-finetuned-leak"),
    (RED, "best"),
]  # fmt: skip
MARKERS, LINES = "os^vPX<>p", ["-", "--", "-.", ":"]
VERDICT_COLOURS = {"holds": BLUE, "fails": RED, "inconclusive": GREY, "not tested": GREY}


def style(method: str) -> dict[str, Any]:
    for colour, members in FAMILIES:
        if method in members.split():
            place = members.split().index(method)
            return {"color": colour, "marker": MARKERS[place], "linestyle": LINES[place % 4]}
    return {"color": "black", "marker": MARKERS[zlib.crc32(method.encode()) % len(MARKERS)], "linestyle": "-"}


@contextmanager
def figure(
    path: Path, title: str, caption: str, panels: int, size: tuple[float, float], **layout: Any
) -> Iterator[Any]:
    """Gives axes to draw on, then titles, captions, saves and shows the figure."""
    with plt.style.context(Path(__file__).with_name("style.mplstyle")):
        lines = textwrap.wrap(caption, int(size[0] * 16.5))
        foot = 0.08 + 0.14 * len(lines)
        canvas, axes = plt.subplots(1, panels, figsize=(size[0], size[1] + foot), **layout)
        try:
            yield axes
            canvas.suptitle(title)
            share = foot / (size[1] + foot)
            canvas.get_layout_engine().set(rect=(0, share, 1, 1 - share))  # type: ignore[union-attr, call-arg]
            canvas.text(0.01, 0.01, "\n".join(lines), size=7.5, color="#555555", va="bottom")
            with storage.replacing(path) as partial:
                _save_small(canvas, partial)
        finally:
            plt.close(canvas)
    display(Image(path.read_bytes(), alt=title, width=round(size[0] * 90)))


def _save_small(canvas: Any, path: Path) -> None:
    """A palette of 128 colours looks the same, at a third of the size."""
    from PIL import Image as Pixels

    canvas.savefig(path)
    with Pixels.open(path) as image:
        small = image.convert("RGB").quantize(128, Pixels.Quantize.MAXCOVERAGE, dither=Pixels.Dither.NONE)
    small.save(path, optimize=True)


def log_axis(ax: Axes, which: str = "x") -> None:
    ax.set(**{f"{which}scale": "log"})
    axis = getattr(ax, f"{which}axis")
    axis.set_major_formatter(
        FuncFormatter(
            lambda value, _: f"{value:,.0f}" if value >= 1 else np.format_float_positional(value, 6, trim="-")
        )
    )
    axis.set_minor_formatter(NullFormatter())


def intervals(
    ax: Axes, scores: Mapping[str, Estimate], label: str, theirs: pd.Series | None = None, method: str = ""
) -> None:
    """A line for each method: its score with the 95% interval, and the report's if there is one.

    Where the lines are parts of one `method`, they all take its colour.
    """
    scores = {name: score for name, score in scores.items() if not score.why_missing}
    for row, (name, score) in enumerate(scores.items()):
        look = style(method or name)
        ax.plot([score.low, score.high], [row, row], color=look["color"], linewidth=2)
        ax.plot(score.value, row, color=look["color"], marker=look["marker"], markersize=6)
        ax.annotate(
            f"{score.value:.3f}",
            (1, row),
            (4, 0),
            ("axes fraction", "data"),
            "offset points",
            va="center",
            size=9,
        )
    if theirs is not None and (known := theirs.reindex(list(scores))).notna().any():
        ax.plot(
            known,
            range(len(known)),
            "D",
            color="black",
            fillstyle="none",
            label="the report, on its own data",
        )
        ax.legend(
            loc="lower left", bbox_to_anchor=(0, -0.015), frameon=True, framealpha=0.8, edgecolor="none"
        )
    ax.set(yticks=range(len(scores)), yticklabels=list(scores), ylim=(len(scores) + 0.1, -0.6), xlabel=label)


def band(ax: Axes, curve: Mapping[Any, Estimate], method: str, label: str | None = None, **look: Any) -> None:
    """A method's score along some setting, with its 95% interval shaded."""
    look = style(method) | look
    ax.plot(list(curve), [score.value for score in curve.values()], label=label or method, **look)
    low, high = ([getattr(score, end) for score in curve.values()] for end in ("low", "high"))
    if len(curve) == 1:  # a band of one point has no width
        ax.vlines(list(curve), low, high, color=look["color"])
    ax.fill_between(list(curve), low, high, color=look["color"], alpha=0.15, linewidth=0)


def training_curves(
    axes: Any, histories: Mapping[str, pd.DataFrame], prior: pd.Series, ceiling: float
) -> None:
    """Validation loss, recall and F1 by epoch, between the prior and the best F1 there can be."""
    for ax, (score, label) in zip(
        axes, {"bce": "loss (BCE)", "recall_at_5": "recall at 5", "f1_at_5": "F1 at 5"}.items(), strict=True
    ):
        for name, history in histories.items():
            ax.plot(history["epoch"], history[score], label=name, **style(name))
        ax.axhline(prior[score], color=style("prior")["color"], linewidth=1, label="prior", zorder=1)
        ax.set(xlabel="epoch", ylabel=f"validation {label}", xlim=(0, None))
    axes[-1].axhline(ceiling, color="black", linestyle=":", linewidth=1, label="F1 ceiling")
    axes[-1].legend(loc="center left", bbox_to_anchor=(1, 0.5))


def cost(ax: Axes, scores: Mapping[str, Estimate], seconds: pd.Series, label: str) -> None:
    """Quality against processor time. The line joins the methods that nothing cheaper beats."""
    seconds = seconds.clip(lower=0.01)
    for name in seconds.index:
        score, look = scores[name], style(name)
        look["linestyle"] = "none"
        ax.plot([seconds[name]] * 2, [score.low, score.high], color=look["color"], linewidth=1)
        ax.plot(seconds[name], score.value, label=name, markersize=7, **look)
    best = frontier(pd.Series({name: scores[name].value for name in seconds.index}), seconds)
    ax.step(seconds[best], [scores[name].value for name in best], where="post", color="#bbbbbb", zorder=1)
    log_axis(ax)
    ax.set(xlabel="processor seconds", ylabel=label)
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), ncols=1 + (len(seconds) > 16), fontsize=8)


def frontier(quality: pd.Series, seconds: pd.Series) -> list[str]:
    """The methods that beat every cheaper one, the cheapest first."""
    ordered = quality[seconds.sort_values(kind="stable").index]
    return list(ordered.index[ordered > ordered.cummax().shift(fill_value=-np.inf)])


def verdicts(ax: Axes, claims: pd.DataFrame) -> None:
    """Each test's difference with its interval, coloured and labelled by its verdict."""
    for row, claim in enumerate(claims.itertuples()):
        colour = VERDICT_COLOURS[claim.verdict]
        ax.plot([claim.low, claim.high], [row, row], color=colour, linewidth=2)
        ax.plot(claim.difference, row, "o", color=colour)
        ax.annotate(
            claim.verdict,
            (1, row),
            (4, 0),
            ("axes fraction", "data"),
            "offset points",
            va="center",
            color=colour,
        )
    for row in np.flatnonzero(claims["claim"] != claims["claim"].shift())[1:]:
        ax.axhline(row - 0.5, color="#cccccc", linewidth=0.8)
    labels = claims["claim"] + " [" + claims["protocol"] + "]: " + claims["comparison"]
    ax.axvline(0, color="black", linewidth=1)
    ax.grid(False, axis="y")
    ax.set_yticks(range(len(claims)), labels, size=8)
    ax.set(ylim=(len(claims) - 0.5, -0.5), xlabel="difference, with its 95% interval")
