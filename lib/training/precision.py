"""Which numbers a network trains in, and making a GPU's results repeat."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn

WORTH_HALVING = 1_000_000  # weights; a smaller network gains no speed


def precision_for(network: nn.Module, device: torch.device) -> torch.dtype:
    """Chosen for each network, as accelerate's choice would hold for the whole process."""
    # Under autocast cuDNN runs an LSTM in float16, whatever was asked for, and its gradients underflow.
    recurrent = any(isinstance(part, nn.RNNBase) for part in network.modules())
    if device.type != "cuda" or recurrent or sum(w.numel() for w in network.parameters()) < WORTH_HALVING:
        return torch.float32
    return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16


@contextmanager
def computing_in(precision: torch.dtype, network: nn.Module, device: torch.device) -> Iterator[None]:
    """Only the forward pass is in `precision`: weights, outputs and losses stay in float32."""
    if precision == torch.float32:
        yield
        return
    from accelerate.utils import convert_outputs_to_fp32

    network.forward = convert_outputs_to_fp32(torch.autocast(device.type, precision)(network.forward))
    try:
        yield
    finally:
        del network.forward


def make_repeatable(network: nn.Module, device: torch.device) -> None:
    if device.type == "cuda":
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        # A transformer's attention repeats only in the strict mode, which refuses some of a reader's layers.
        is_transformer = any(hasattr(part, "config") for part in network.modules())
        torch.use_deterministic_algorithms(True, warn_only=not is_transformer)
