"""A network's diagram, drawn from what its modules do to one real input."""

from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes

from lib.study.plots import colour


def trace(network: torch.nn.Module, example: np.ndarray) -> list[tuple[str, tuple[int, ...], int]]:
    """For each layer in the order it runs: its kind, its output's shape, and its trained weights."""
    steps = []

    def note(module: torch.nn.Module, _: Any, output: Any) -> None:
        shape = (output[0] if isinstance(output, tuple) else output).shape[1:]
        weights = sum(
            w.numel() for w in module.parameters() if w.requires_grad and not any(module.children())
        )
        steps.append((type(module).__name__, tuple(shape), weights))

    shown = [m for m in network.modules() if m is not network and not isinstance(m, torch.nn.Sequential)]
    hooks = [module.register_forward_hook(note) for module in shown]
    if pool := getattr(network, "pool", None):  # a function, so only its result can be seen
        hooks.append(
            network.get_submodule("head").register_forward_pre_hook(
                lambda _, inputs: steps.append((pool.__name__, tuple(inputs[0].shape[1:]), 0))
            )
        )
    with torch.no_grad():
        network(torch.from_numpy(example))
    for hook in hooks:
        hook.remove()
    return steps


def draw(ax: Axes, name: str, network: torch.nn.Module, example: np.ndarray) -> None:
    steps = trace(network, example)
    for row, (kind, shape, weights) in enumerate(steps):
        label = f"{kind}\n{' × '.join(f'{n:,}' for n in shape)} out, {weights:,} weights" if weights else kind
        if not weights and (row == 0 or shape != steps[row - 1][1]):
            label += f": {' × '.join(f'{n:,}' for n in shape)}"
        box = {
            "boxstyle": "round",
            "edgecolor": "#777777",
            "facecolor": (colour(name), 0.35 * bool(weights)),
        }
        ax.text(0.5, row, label, ha="center", va="center", size=8, bbox=box)
        if row:
            ax.annotate(
                "", (0.5, row - 0.3), (0.5, row - 0.7), arrowprops={"arrowstyle": "->", "color": "#777777"}
            )
    ax.set_title(f"{name}\n{sum(weights for *_, weights in steps):,} trained weights")
    ax.set_ylim(max(ax.get_ylim()[0], len(steps) - 0.5), -0.5)
    ax.axis("off")
