"""Training state on disk, as safetensors: the libraries' own checkpoints are pickles."""

import json
import time
import zlib
from dataclasses import dataclass, field
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

SECONDS_BETWEEN = 45  # the most training that an interruption loses, but for a validation check


@dataclass
class Progress:
    step: int = 0
    seconds: float = 0.0
    losses: list[float] = field(default_factory=list)  # of each step
    checks: list[dict[str, float]] = field(default_factory=list)  # validation scores
    best: dict[str, torch.Tensor] = field(default_factory=dict)  # weights at the lowest validation loss


def is_due(last_saved: float) -> bool:
    return time.monotonic() - last_saved >= SECONDS_BETWEEN


def trained_weights(network: torch.nn.Module) -> dict[str, torch.Tensor]:
    return {name: weight.detach() for name, weight in network.named_parameters() if weight.requires_grad}


def save(path: Path, network: torch.nn.Module, optimiser: torch.optim.Optimizer, progress: Progress) -> None:
    groups = {"now": trained_weights(network), "best": progress.best, **optimiser.state_dict()["state"]}
    tensors = {
        f"{group}/{name}": tensor.cpu().contiguous()
        for group, members in groups.items()
        for name, tensor in members.items()
    }
    about = {
        "step": progress.step,
        "seconds": progress.seconds,
        "losses": progress.losses,
        "checks": progress.checks,
    }
    partial = path.with_suffix(".partial")
    try:
        save_file(tensors, partial, {"progress": json.dumps(about), "checksum": _checksum(tensors)})
    except SafetensorError as error:
        partial.unlink(missing_ok=True)
        raise OSError(28 if "os error 28" in str(error) else 5, str(error), str(path)) from error
    partial.replace(path)


def restore(path: Path, network: torch.nn.Module, optimiser: torch.optim.Optimizer) -> Progress:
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
