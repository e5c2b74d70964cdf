"""Which numbers a network computes in, and making a GPU's results repeat."""

import copy
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch import nn

from lib.errors import StudyError
from lib.training import int8

VARIABLE = "QUESTION_STUDY_PRECISION"
WORTH_HALVING = 1_000_000  # weights; a smaller network gains no speed, unless it is recurrent


def cpu_precision() -> torch.dtype:
    """bfloat16 where the processor has instructions for it, else int8. Emulated, each is slower than float32."""
    if wanted := os.environ.get(VARIABLE):
        if wanted not in ("float32", "bfloat16", "int8"):
            raise StudyError(f"{VARIABLE} is {wanted}, and must be float32, bfloat16 or int8.")
        if wanted == "int8" and not int8.is_available():
            raise StudyError(f"{VARIABLE} is int8, which needs a processor with AVX2.")
        return getattr(torch, wanted)
    if torch.cpu._is_avx512_bf16_supported():
        return torch.bfloat16
    return torch.int8 if int8.is_available() else torch.float32


def precision_on(device: torch.device) -> torch.dtype:
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return cpu_precision() if device.type == "cpu" else torch.float32


def precision_for(network: nn.Module, device: torch.device) -> torch.dtype:
    """Chosen for each network, as accelerate's choice would hold for the whole process."""
    if precision_on(device) == torch.int8:
        gains = bool(_wide_layers(network))
    elif any(isinstance(part, nn.RNNBase) for part in network.modules()):
        # Under autocast cuDNN runs an LSTM in float16, whatever was asked for, and its gradients underflow.
        gains = device.type == "cpu"
    else:
        gains = sum(weight.numel() for weight in network.parameters()) >= WORTH_HALVING
    return precision_on(device) if gains else torch.float32


def computing_in(
    precision: torch.dtype, network: nn.Module, device: torch.device
) -> AbstractContextManager[None]:
    """Weights, the last layer, outputs and losses stay in float32. The weights must not change meanwhile."""
    if precision == torch.float32:
        return nullcontext()
    return _in_integers(network) if precision == torch.int8 else _in_half(precision, network, device)


@contextmanager
def encoding_in(precision: torch.dtype, network: nn.Module) -> Iterator[Any]:
    """A network on the CPU that only reads needs no float32 weights, so in bfloat16 this is a copy."""
    if precision == torch.bfloat16:
        yield copy.deepcopy(network).to(precision)
    else:
        with computing_in(precision, network, torch.device("cpu")):
            yield network


@contextmanager
def _in_integers(network: nn.Module) -> Iterator[None]:
    for layer in (layers := _wide_layers(network)):
        layer.forward = int8.Linear(layer)  # type: ignore[method-assign, assignment]
    try:
        yield
    finally:
        for layer in layers:
            del layer.forward


@contextmanager
def _in_half(precision: torch.dtype, network: nn.Module, device: torch.device) -> Iterator[None]:
    from accelerate.utils import convert_outputs_to_fp32

    # With eight bits of precision, close logits would tie.
    last = [part for part in network.modules() if type(part) is nn.Linear and part is not network][-1:]
    for layer in last:
        exact = torch.autocast(device.type, enabled=False)(layer.forward)
        layer.forward = lambda inputs, exact=exact: exact(inputs.float())  # type: ignore[method-assign, misc]
    network.forward = convert_outputs_to_fp32(torch.autocast(device.type, precision)(network.forward))
    # Autocast would leave a transformer's states in float32 between its layers, which costs a CPU 40% more time.
    hooks = [
        norm.register_forward_hook(lambda _layer, _inputs, states: states.to(precision))
        for norm in _parts_of_transformers(network)
        if isinstance(norm, nn.LayerNorm) and device.type == "cpu"
    ]
    try:
        yield
    finally:
        for hook in hooks:
            hook.remove()
        for part in (network, *last):
            del part.forward


def _parts_of_transformers(network: nn.Module) -> set[nn.Module]:
    transformers = (part for part in network.modules() if hasattr(part, "set_attn_implementation"))
    return {part for each in transformers for part in each.modules()}


def _wide_layers(network: nn.Module) -> list[nn.Linear]:
    """Only a transformer's: it puts thousands of tokens through each, which pays for rounding the weights."""
    layers = (part for part in _parts_of_transformers(network) if type(part) is nn.Linear)
    return [layer for layer in layers if min(layer.weight.shape) >= int8.NARROWEST]


def choose_attention(network: nn.Module, precision: torch.dtype, device: torch.device) -> None:
    """On a CPU, the fused kernel's backward pass in bfloat16 is far slower than plain products."""
    if device.type == "cpu" and precision == torch.bfloat16:
        for part in network.modules():
            if hasattr(part, "set_attn_implementation"):
                part.set_attn_implementation("eager")  # type: ignore[operator]


def make_repeatable(network: nn.Module, device: torch.device) -> None:
    if device.type == "cuda":
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        # A transformer's attention repeats only in the strict mode, which refuses some of a reader's layers.
        is_transformer = any(hasattr(part, "config") for part in network.modules())
        torch.use_deterministic_algorithms(True, warn_only=not is_transformer)
