"""The theme, a look for each method, and saving a figure with its caption."""

from __future__ import annotations

import io
import textwrap
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from glob import escape
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING, Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from IPython.display import SVG, Image, display
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, NullFormatter
from PIL import Image as Pixels

from lib import definitions, storage
from lib.definitions import TASKS
from lib.display import with_model
from lib.keys import plain_digest
from lib.stats import Estimate

if TYPE_CHECKING:
    from lib.tagging.board import TaggingBoard

# Okabe and Ito's colours, one for each family of names. Markers and dashes tell its members apart.
GREY, SKY, GREEN, ORANGE = "#777777", "#56B4E9", "#009E73", "#E69F00"
PURPLE, BLUE, RED = "#CC79A7", "#0072B2", "#D55E00"
FAMILIES = {
    GREY: ("prior",),
    SKY: ("knn", "glove-downweighted", "hybrid"),
    GREEN: ("linear", "tfidf", "bm25"),
    ORANGE: ("dense", "glove", "judge"),
    PURPLE: ("lstm", "sif"),
    BLUE: ("bert", "encoder", "sbert", "e5"),
    RED: ("best",),
}
# Black, and then Paul Tol's.
READERS_COLOURS = cycle(["#000000", "#882255", "#999933", "#332288", "#44AA99", "#661100"])
MARKERS, DASHES = "os^vPX<>p", ["", (4, 1.5), (4, 1.5, 1, 1.5), (1, 1)]
# With these, seaborn draws the rows of `stats.tidy` as a value and its interval.
INTERVAL: dict[str, Any] = {"estimator": "median", "errorbar": ("pi", 100)}
_readers: dict[str, str] = {}


def colour(method: str) -> str:
    """A variant takes its original's colour, and each of a reader's methods gets a new one."""
    name = _bare(method).partition(" (variant")[0]
    is_ours = name == "hybrid" or any(name in definitions.names(task) for task in TASKS)
    if is_ours and (family := _family(name)):
        return family
    if name not in _readers:
        _readers[name] = next(READERS_COLOURS)
    return _readers[name]


def _bare(label: str) -> str:
    """Without the model that `with_model` adds."""
    return label if " (variant" in label else label.partition(": ")[0]


def _family(name: str) -> str | None:
    return next((shade for shade, starts in FAMILIES.items() if name.startswith(starts)), None)


def _place(method: str) -> int:
    """A method's place in its family."""
    method = _bare(method)
    for names in map(definitions.names, TASKS):
        if method in names:
            return [name for name in names if _family(name) == _family(method)].index(method)
    return 0


def marker(method: str) -> str:
    return "*" if " (variant" in method else MARKERS[_place(method) % len(MARKERS)]


def by_method(methods: Iterable[str], lines: bool = True) -> dict[str, Any]:
    """Arguments with which seaborn gives each value of the column `method` its colour, marker and dashes."""
    names = list(dict.fromkeys(methods))
    looks = {"hue": "method", "style": "method", "palette": {name: colour(name) for name in names}}
    looks["markers"] = {name: marker(name) for name in names}
    dashes = {name: (1, 3) if " (variant" in name else DASHES[_place(name) % len(DASHES)] for name in names}
    return looks | ({"dashes": dashes} if lines else {})


@contextmanager
def figure(
    path: Callable[[], Path], title: str, caption: str, panels: int, size: tuple[float, float], **layout: Any
) -> Iterator[Any]:
    """Gives axes to draw on, then titles, captions, saves and shows the figure."""
    with plt.style.context(Path(__file__).with_name("style.mplstyle")), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        lines = textwrap.wrap(caption, int(size[0] * 14.5))
        foot = 0.08 + 0.155 * len(lines)
        canvas, axes = plt.subplots(ncols=panels, figsize=(size[0], size[1] + foot), **layout)
        try:
            yield axes
            canvas.suptitle(title)
            canvas.text(0.01, 0.01, "\n".join(lines), size=8.5, color="#555555", va="bottom")
            has_every_letter = _lay_out(canvas, foot / canvas.get_figheight())
            small = _save(canvas, file := path())
        finally:
            plt.close(canvas)
    # An SVG's text is drawn by the browser, with the reader's fonts.
    drawing = file.with_suffix(".svg").read_bytes()
    shown = _image(small, title, round(size[0] * 90)) if has_every_letter else SVG(drawing)
    display(shown, metadata={"figure": {"name": file.stem, "title": title}})


def _lay_out(canvas: Figure, foot: float) -> bool:
    """Place everything above that share of the height. Return whether the fonts here have every character."""
    layout: Any = canvas.get_layout_engine()
    layout.set(rect=(0, foot, 1, 1 - foot))
    FigureCanvasSVG(canvas)  # its measures of text don't depend on the resolution
    layout.execute(canvas)
    lacking = {ord(letter) for text in canvas.findobj(Text) for letter in text.get_text()} - {*range(128)}
    lacking -= font_manager.get_font(font_manager.findfont("DejaVu Sans")).get_charmap().keys()
    if lacking:
        lacking = _lend_fonts(canvas, lacking)
        layout.execute(canvas)
    # While there is any layout engine, even "none", each saving draws twice. These settings end with the style.
    plt.rcParams.update({"figure.constrained_layout.use": False, "figure.autolayout": False})
    canvas.set_layout_engine(None)
    return not lacking


def _lend_fonts(canvas: Figure, lacking: set[int]) -> set[int]:
    """Give the texts other fonts for these characters, as of Chinese or Thai. Return those that no font has."""
    families = ["DejaVu Sans"]
    for path in sorted(font_manager.findSystemFonts()):
        with suppress(RuntimeError, OSError, NotImplementedError):  # such as a font of pictures
            if has := lacking.intersection((font := font_manager.get_font(path)).get_charmap()):
                font_manager.fontManager.addfont(path)
                families.append(font.family_name)
                lacking = lacking - has
    for text in canvas.findobj(Text):
        text.set_fontfamily([*families, "sans-serif"])
    return lacking


def _save(canvas: Figure, file: Path) -> Path:
    """Write the SVG and the PNG. Return a copy in half the size and 64 colours, which keeps a notebook small."""
    canvas.savefig(drawing := io.StringIO(), format="svg", metadata={"Date": None})
    storage.write_text(file.with_suffix(".svg"), drawing.getvalue())
    small = file.with_name(f".{file.stem}-{plain_digest(drawing.getvalue())[:16]}.png")
    if not (small.exists() and file.exists()):  # the same drawing needs no new pixels
        for earlier in file.parent.glob(f".{escape(file.stem)}-{'?' * 16}.png"):
            earlier.unlink()
        canvas.savefig(uncompressed := io.BytesIO(), format="tiff")
        image = Pixels.open(uncompressed).convert("RGB")
        with storage.replacing(file) as partial:
            image.save(partial, dpi=image.info["dpi"], compress_level=3)
        reduced = image.reduce(2).quantize(64, Pixels.Quantize.MAXCOVERAGE, dither=Pixels.Dither.NONE)
        with storage.replacing(small) as partial:
            reduced.save(partial)
    return small


def picture(name: str, description: str) -> None:
    """Show a diagram of `pictures/`. As a PNG output it also shows on Colab, and in an untrusted notebook."""
    shown = _image(Path(__file__).with_name("pictures") / f"{name}.png", description, 760)
    display(shown, metadata={"figure": {"name": name, "title": description}})


def _image(path: Path, description: str, width: int) -> Image:
    return Image(path.read_bytes(), width=width, metadata={"alt": description})  # IPython 7 takes no `alt`


def log_axis(ax: Axes, which: str = "x") -> None:
    ax.set(**{f"{which}scale": "log"})
    axis = getattr(ax, f"{which}axis")
    axis.set_major_formatter(
        FuncFormatter(
            lambda value, _: f"{value:,.0f}" if value >= 1 else np.format_float_positional(value, 6, trim="-")
        )
    )
    axis.set_minor_formatter(NullFormatter())


def legend_beside(ax: Axes, **options: Any) -> None:
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), **options)


def leaderboard(
    ax: Axes, scores: Mapping[str, Estimate], label: str, theirs: pd.Series | None = None
) -> None:
    """A line for each method: its score with the 95% interval, and the report's if there is one."""
    names = [name for name, score in scores.items() if not score.why_missing]
    for row, name in enumerate(names):
        look: dict[str, Any] = {
            "color": colour(name),
            "marker": marker(name),
            "markeredgewidth": 1.5,
            "linewidth": 2,
        }
        ax.plot(scores[name].points, [row] * 3, markevery=[1], **look)
        place = (1, row), (4, 0), ("axes fraction", "data"), "offset points"
        ax.annotate(f"{scores[name].value:.3f}", *place, va="center", size=9)
    if theirs is not None and (known := theirs.reindex(names)).notna().any():
        ax.plot(known, range(len(known)), "kD", fillstyle="none", label="the report, on its own data")
        ax.legend(
            loc="lower left", bbox_to_anchor=(0, -0.015), frameon=True, framealpha=0.8, edgecolor="none"
        )
    labels = [textwrap.fill(with_model(name, scores[name].model), 48) for name in names]
    ax.set_yticks(range(len(names)), labels, size=9)
    lines, canvas = max((label.count("\n") + 1 for label in labels), default=1), ax.figure
    canvas.set_figheight(max(canvas.get_figheight(), 1.4 + 0.16 * lines * len(names)))  # type: ignore[union-attr]
    ax.set(ylim=(len(names) + 0.1, -0.6), xlabel=label)


def training_curves(board: TaggingBoard, name: str, title: str, methods: Sequence[str]) -> None:
    """A figure of these taggers' losses and validation recall as they trained, beside the prior's."""
    panels = {
        "train_loss": "training loss",
        "bce": "validation loss",
        "recall_at_5": "validation recall at 5",
    }
    history = board.history(*methods).reindex(columns=["method", "epoch", *panels])
    prior, shown = board.scores("prior", split="validation").iloc[0], board.shown(*methods)
    caption = board.caption(*methods, split="validation", intervals=False)
    caption += " Where lines are equal, a thinner one lies inside a thicker one."
    with board.study.figure(name, title, caption, 2, size=(8.5, 5.4), nrows=2) as grid:
        *axes, corner = grid.flat
        for ax, (score, label) in zip(axes, panels.items(), strict=True):
            for place, (method, results) in enumerate(shown.items()):
                rows = history[history["method"] == method].dropna(subset=score)
                width = 1 + 4 * (1 - (place + 1) / len(shown))
                (line,) = ax.plot(rows["epoch"], rows[score], color=colour(method), linewidth=width)
                line.set(
                    label=with_model(method, results[0].model), dashes=DASHES[_place(method) % len(DASHES)]
                )
                if score != "train_loss":
                    line.set(marker=marker(method), markersize=1 + 2.5 * width, markeredgecolor="white")
            ax.axhline(prior.get(score, prior["bce"]), color=GREY, linewidth=1, label="prior")
            ax.set(xlabel="epoch", ylabel=label, xlim=(0, None))
        lowest = min(prior["bce"], history["train_loss"].min(), history["bce"].min())
        for ax in axes[:2]:  # the first steps' losses would flatten all the rest
            ax.set(ylim=(0.9 * lowest, 1.25 * prior["bce"]))
        corner.legend(*axes[-1].get_legend_handles_labels(), loc="center", handlelength=4, labelspacing=1)
        corner.axis("off")
