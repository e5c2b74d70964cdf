"""Train a network for a fixed number of steps, on one process or on several."""

from __future__ import annotations

import json
import math
import os
import time
import zlib
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from lib.context import current
from lib.context import device as device_name
from lib.encoders import FEW
from lib.precision import computing_in, precision_for, prepare_for_training

SECONDS_BETWEEN = 45  # the most training that an interruption loses, but for a validation check
LOSS_POINTS = 50  # about so many means of the training loss go into a history


@dataclass(frozen=True)
class Recipe:
    """A training budget. `batch` is the global batch, however many processes share it."""

    epochs: float
    batch: int
    rate: float = 1e-3
    head_rate: float | None = None  # for the parameters under `head`, if they learn at another rate
    warm_up: float = 0.0  # the share of steps over which the rate rises; it then falls to zero
    checks: int = 0  # validation checks, evenly spread; 0 is one an epoch
    patience: int = 0  # stop after this many checks without a lower loss; 0 never stops
    accumulate: int = 1  # parts of a batch, where it is too large for memory
    min_steps: int = 0  # a small training set gets more epochs,
    most_epochs: float = math.inf  # but no more than these
    seed: int = 0

    def steps(self, examples: int) -> int:
        per_epoch = math.ceil(examples / self.batch)
        at_least = min(self.min_steps, self.most_epochs * per_epoch)
        return max(1, round(at_least), round(self.epochs * per_epoch))

    def rate_factor(self, step: int, steps: int) -> float:
        if not self.warm_up:
            return 1.0
        rising = max(1.0, self.warm_up * steps)
        return min(1.0, (step + 1) / rising, (steps - step) / max(1.0, steps - rising))

    def rows(self, step: int, examples: int) -> np.ndarray:
        """The examples of one step. They follow from the seed alone, so a resumed run meets the same."""
        epoch, batch = divmod(step, math.ceil(examples / self.batch))
        return _order(self.seed, epoch, examples)[batch * self.batch : (batch + 1) * self.batch]


@lru_cache(maxsize=1)
def _order(seed: int, epoch: int, examples: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(examples)


@dataclass
class Progress:
    step: int = 0
    seconds: float = 0.0
    losses: list[float] = field(default_factory=list)  # of each step
    checks: list[dict[str, float]] = field(default_factory=list)  # validation scores
    best: dict[str, torch.Tensor] = field(default_factory=dict)  # the state at the lowest validation loss


def learned_state(network: nn.Module) -> dict[str, torch.Tensor]:
    """A copy of all that training changes: the weights that aren't frozen, and buffers such as a batch norm's."""
    return {
        name: part.detach().to("cpu", copy=True).contiguous()
        for name, part in network.state_dict(keep_vars=True).items()
        if part.requires_grad or not isinstance(part, nn.Parameter)
    }


def train(
    network: nn.Module,
    examples: int,
    loss: Callable[[nn.Module, np.ndarray], torch.Tensor],
    recipe: Recipe,
    validate: Callable[[], dict[str, float]] | None = None,
) -> list[dict[str, float]]:
    """Minimise `loss(network, rows)`, a mean over those rows, with Adam. Return the history.

    With `validate`, the network ends with the weights that had the lowest validation `bce`.
    """
    context, device = current(), _device()
    optimiser = _adam(network.to(device), recipe)
    rates = [group["lr"] for group in optimiser.param_groups]
    context.trainings += 1
    path = context.checkpoints and context.checkpoints / f"{context.trainings}.safetensors"
    progress = _resume(path, network, optimiser) if path else Progress()
    context.resumed_seconds += progress.seconds
    precision, (rank, processes) = precision_for(network, device), _place()
    prepare_for_training(network, precision, device)
    scaler = torch.amp.GradScaler(device.type, enabled=precision == torch.float16)
    shared = DistributedDataParallel(network) if processes > 1 else network

    steps, per_epoch = recipe.steps(examples), math.ceil(examples / recipe.batch)
    checks = recipe.checks or min(20, math.ceil(steps / per_epoch))
    check_at = {math.ceil(steps * (n + 1) / checks) for n in range(checks)}
    saved = time.monotonic()
    started = saved - progress.seconds
    while progress.step < steps and not _out_of_patience(progress.checks, recipe.patience):
        torch.manual_seed(recipe.seed * 1_000_003 + progress.step)  # dropout repeats after a resume
        for group, rate in zip(optimiser.param_groups, rates, strict=True):
            group["lr"] = rate * recipe.rate_factor(progress.step, steps)
        rows = recipe.rows(progress.step, examples)
        with computing_in(precision, network, device):
            progress.losses.append(_accumulate(shared.train(), loss, rows, recipe.accumulate, scaler))
        scaler.step(optimiser)
        scaler.update()
        optimiser.zero_grad()
        progress.step += 1
        progress.seconds = time.monotonic() - started
        context.progress(progress.step, steps)

        if validate and progress.step in check_at:
            scores = validate()
            if all(scores["bce"] < earlier["bce"] for earlier in progress.checks):
                progress.best = learned_state(network)
            progress.checks.append({"step": progress.step, **scores})
        if path and rank == 0 and time.monotonic() - saved >= SECONDS_BETWEEN:
            _save(path, network, optimiser, progress)
            saved = time.monotonic()
    network.eval().load_state_dict(progress.best, strict=False)
    return _history(progress, per_epoch)


def _history(progress: Progress, per_epoch: int) -> list[dict[str, float]]:
    """Rows with the mean `train_loss` since the row before. Those at a check have its scores too."""
    checks = {int(check["step"]): check for check in progress.checks}
    every = math.ceil(progress.step / LOSS_POINTS)
    ends = sorted({*range(every, progress.step, every), *checks, progress.step})
    return [
        {"step": end, "epoch": end / per_epoch, "train_loss": float(np.mean(progress.losses[start:end]))}
        | checks.get(end, {})
        for start, end in pairwise([0, *ends])
    ]


def predict(network: nn.Module, inputs: np.ndarray, batch: int = 64, exactly: bool = False) -> np.ndarray:
    """The network's outputs. Processes share the batches, and each row comes back exactly once."""
    device = next(network.eval().parameters()).device
    rank, world = _place()
    precision = precision_for(network, device) if len(inputs) > FEW and not exactly else torch.float32
    with torch.no_grad(), computing_in(precision, network, device):
        outputs = {
            start: network(torch.from_numpy(inputs[start : start + batch]).to(device)).float().cpu().numpy()
            for start in range(rank * batch, len(inputs), world * batch)
        }
    if world > 1:
        from accelerate.utils import gather_object

        outputs = dict(gather_object(list(outputs.items())))
    return np.concatenate([outputs[start] for start in sorted(outputs)])


def _device() -> torch.device:
    """Under `torchrun` or `accelerate launch`, this also joins the other processes."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        return torch.device(device_name())
    from accelerate import PartialState

    return PartialState(cpu=device_name() == "cpu").device


def _place() -> tuple[int, int]:
    """This process's number, and how many train together."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank(), torch.distributed.get_world_size()
    return 0, 1


def _adam(network: nn.Module, recipe: Recipe) -> torch.optim.Adam:
    by_rate: dict[float, list[nn.Parameter]] = {}
    for name, weight in network.named_parameters():
        if weight.requires_grad:
            rate = recipe.head_rate if recipe.head_rate and name.startswith("head") else recipe.rate
            by_rate.setdefault(rate, []).append(weight)
    groups = [{"params": weights, "lr": rate} for rate, weights in by_rate.items()]
    return torch.optim.Adam(groups, fused=True)


def _accumulate(
    network: nn.Module,
    loss: Callable[[nn.Module, np.ndarray], torch.Tensor],
    rows: np.ndarray,
    parts: int,
    scaler: torch.amp.GradScaler,
) -> float:
    """Return the whole batch's mean loss and leave its gradient, whoever computed which part of it."""
    (rank, processes), total = _place(), torch.zeros((), device=next(network.parameters()).device)
    mine = rows[rank::processes]
    pieces = np.array_split(mine, max(1, min(parts, len(mine))))
    for n, piece in enumerate(pieces, 1):
        share = len(piece) * processes / len(rows)  # gradients are averaged over processes
        waits = isinstance(network, DistributedDataParallel) and n < len(pieces)
        with network.no_sync() if waits else nullcontext():  # type: ignore[operator]
            # A process with no rows must still take part, so it adds one at weight zero.
            part = loss(network, piece if len(piece) else rows[:1]) * share
            scaler.scale(part).backward()
        total += part.detach()
    if processes > 1:
        torch.distributed.all_reduce(total)
    return total.item() / processes


def _out_of_patience(checks: list[dict[str, float]], patience: int) -> bool:
    losses = [check["bce"] for check in checks]
    return bool(patience and losses) and len(losses) - 1 - int(np.argmin(losses)) >= patience


def _save(path: Path, network: nn.Module, optimiser: torch.optim.Optimizer, progress: Progress) -> None:
    """As safetensors, since the libraries' own checkpoints are pickles."""
    groups = {"now": learned_state(network), "best": progress.best, **optimiser.state_dict()["state"]}
    tensors = {
        f"{group}/{name}": tensor.cpu().contiguous()
        for group, members in groups.items()
        for name, tensor in members.items()
    }
    about = {name: value for name, value in vars(progress).items() if name != "best"}
    partial = path.with_suffix(".partial")
    try:
        save_file(tensors, partial, {"progress": json.dumps(about), "checksum": _checksum(tensors)})
    except SafetensorError as error:
        partial.unlink(missing_ok=True)
        raise OSError(28 if "os error 28" in str(error) else 5, str(error), str(path)) from error
    partial.replace(path)


def _resume(path: Path, network: nn.Module, optimiser: torch.optim.Optimizer) -> Progress:
    """Go on from `path`, or from the start if it is missing or damaged."""
    try:
        with safe_open(path, "pt") as file:
            about, tensors = file.metadata(), {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        progress = Progress(**json.loads(about["progress"]))
    except (OSError, SafetensorError, ValueError, KeyError, TypeError):
        return Progress()
    if about.get("checksum") != _checksum(tensors):
        return Progress()
    groups: dict[str, dict[str, torch.Tensor]] = {}
    for key, tensor in tensors.items():
        group, name = key.split("/")
        groups.setdefault(group, {})[name] = tensor
    network.load_state_dict(groups.pop("now"), strict=False)
    progress.best = groups.pop("best", {})
    moments = {int(group): members for group, members in groups.items()}
    optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
    return progress


def _checksum(tensors: dict[str, torch.Tensor]) -> str:
    return str(sum(zlib.crc32(tensor.numpy().reshape(-1).data) for tensor in tensors.values()))
