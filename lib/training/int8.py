"""A transformer's large matrix products in 8-bit integers, which AVX2 multiplies twice as fast as float32.

Each token and each row of weights is rounded on a scale of its own, so no text depends on the rest of its batch.
"""

from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

# Without VNNI a processor adds two products in 16 bits, so one side of a product may use only seven.
EIGHT_BITS, SEVEN_BITS = 127, 63
NARROWEST = 256  # a smaller layer gains nothing


class Rounded(NamedTuple):
    """A matrix that is about `numbers * scales[:, None]`."""

    numbers: Tensor
    scales: Tensor


def is_available() -> bool:
    has_instructions = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    return has_instructions and hasattr(torch.ops.onednn, "qlinear_pointwise")


def rounded(matrix: Tensor, most: int) -> Rounded:
    scales = torch.maximum(matrix.amax(dim=1), -matrix.amin(dim=1)).clamp_(min=1e-30) / most
    return Rounded((matrix * (1 / scales)[:, None]).round_().to(torch.int8), scales)


def packed(matrix: Rounded) -> Rounded:
    return Rounded(torch.ops.onednn.qlinear_prepack(matrix.numbers.contiguous(), None), matrix.scales)


def product(left: Rounded, right: Rounded, left_most: int) -> Tensor:
    """`left @ right.T`, where `right` is `packed`. The instruction wants `left` without signs."""
    unsigned = left.numbers.contiguous().view(torch.uint8) + (left_most + 1)
    no_shift = torch.zeros(1, dtype=torch.long)
    sums = torch.ops.onednn.qlinear_pointwise(
        unsigned, 1.0, left_most + 1, *right, no_shift, None, 1.0, 0, torch.float32, "none", [], ""
    )
    return sums.mul_(left.scales[:, None])


def sum_over_tokens(narrow: Tensor, wide: Rounded) -> Tensor:
    """`narrow.T @ wide`. The tokens' scales move to the narrow side, so only that is rounded again."""
    left = rounded((narrow * wide.scales[:, None]).T, SEVEN_BITS)
    right = wide.numbers.contiguous().to_mkldnn()  # packing its transpose would turn it over twice
    return product(left, Rounded(right, torch.ones(right.shape[1])), SEVEN_BITS)


class Linear:
    """Stands in for a layer's `forward` until its weights change."""

    def __init__(self, layer: nn.Linear) -> None:
        self.layer = layer

    @cached_property
    def balance(self) -> Tensor:
        """A few inputs are huge and have tiny weights. Unless scaled down, they round all the others to zero."""
        lengths = self.layer.weight.detach().square().sum(dim=0).sqrt()
        return lengths + 0.01 * lengths.mean() + 1e-6

    @cached_property
    def rows(self) -> Rounded:
        return packed(rounded(self.layer.weight.detach() / self.balance, SEVEN_BITS))

    @cached_property
    def columns(self) -> Rounded:
        return packed(rounded(self.layer.weight.detach().T, SEVEN_BITS))

    def __call__(self, inputs: Tensor) -> Tensor:
        outputs = _Product.apply(inputs.flatten(0, -2), self.layer.weight, self.layer.bias, self)
        return outputs.unflatten(0, inputs.shape[:-1])


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None, linear: Linear) -> Tensor:
        tokens = rounded(inputs * linear.balance, EIGHT_BITS)
        ctx.linear, ctx.narrows = linear, weight.shape[0] <= weight.shape[1]
        ctx.save_for_backward(*(tokens if ctx.narrows else [inputs]))
        outputs = product(tokens, linear.rows, EIGHT_BITS)
        return outputs if bias is None else outputs.add_(bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        for_inputs, for_weight, for_bias, _ = ctx.needs_input_grad
        tokens, of_weight = rounded(gradient, EIGHT_BITS), None
        if for_weight and ctx.narrows:
            of_weight = sum_over_tokens(gradient, Rounded(*ctx.saved_tensors)).div_(ctx.linear.balance)
        elif for_weight:
            of_weight = sum_over_tokens(ctx.saved_tensors[0], tokens).T
        of_inputs = product(tokens, ctx.linear.columns, EIGHT_BITS) if for_inputs else None
        return of_inputs, of_weight, gradient.sum(dim=0) if for_bias else None, None
