"""Whether a GPU works, which numbers a network computes in, and making its results repeat."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch
from torch import nn

from lib import StudyWarning
from lib.context import asked_precision

WORTH_HALVING = 1_000_000  # weights; a smaller network gains no speed, unless it is recurrent


@cache
def has_working_gpu() -> bool:
    """PyTorch reports a card also when this build of it has no code for that card."""
    if not torch.cuda.is_available():
        return False
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # it is read at the first product
    try:
        ones = torch.ones(8, 8, device="cuda")
        (ones @ ones).sum().item()
    except RuntimeError as error:
        cause, version = str(error).partition("\n")[0], torch.__version__.partition("+")[0]
        warnings.warn(
            f"The GPU fails at a small product ({cause}), so the CPU is used. For a V100, a GTX 10-series card or "
            f"an older one, install the build for CUDA 12.6: pip install --force-reinstall torch=={version} "
            "--index-url https://download.pytorch.org/whl/cu126",
            StudyWarning,
            stacklevel=2,
        )
        return False
    return True


def native_precision(device: str) -> str:
    """Half precision where the device has instructions for it. Emulated, it is slower than float32."""
    if device == "cuda":
        return "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float16"
    return "bfloat16" if device == "cpu" and torch.cpu._is_avx512_bf16_supported() else "float32"


def precision_on(device: str) -> str:
    return asked_precision() or native_precision(device)


def precision_for(network: nn.Module, device: torch.device) -> torch.dtype:
    """Chosen for each network, as accelerate's choice would hold for the whole process."""
    if any(isinstance(part, nn.RNNBase) for part in network.modules()):
        # Under autocast cuDNN runs an LSTM in float16, whatever was asked for, and its gradients underflow.
        # A CPU can't emulate bfloat16 for one.
        gains = device.type == "cpu" and native_precision("cpu") == "bfloat16"
    else:
        gains = sum(weight.numel() for weight in network.parameters()) >= WORTH_HALVING
    return getattr(torch, precision_on(device.type)) if gains else torch.float32


@contextmanager
def computing_in(precision: torch.dtype, network: nn.Module, device: torch.device) -> Iterator[None]:
    """`torch.autocast`, with the last layer, the outputs and so the losses left in float32."""
    if precision == torch.float32:
        yield
        return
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
        for norm in {part for transformer in _transformers(network) for part in transformer.modules()}
        if isinstance(norm, nn.LayerNorm) and device.type == "cpu"
    ]
    try:
        yield
    finally:
        for hook in hooks:
            hook.remove()
        for part in (network, *last):
            del part.forward


def prepare_for_training(network: nn.Module, precision: torch.dtype, device: torch.device) -> None:
    """Choose kernels that are quick on a CPU, and that repeat their results on a GPU."""
    if device.type == "cpu" and precision == torch.bfloat16:
        for transformer in _transformers(network):  # the fused attention's backward pass is far slower
            transformer.set_attn_implementation("eager")  # type: ignore[operator]
    if device.type == "cuda":
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        # A transformer's attention repeats only in the strict mode, which refuses some of a reader's layers.
        torch.use_deterministic_algorithms(True, warn_only=not _transformers(network))


def _transformers(network: nn.Module) -> list[nn.Module]:
    return [part for part in network.modules() if hasattr(part, "set_attn_implementation")]
