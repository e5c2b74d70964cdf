import numpy as np
import pytest
import torch
from torch import nn

from lib.errors import StudyError
from lib.matching.sentence import Sbert
from lib.tagging.encoders import PerTagEncoder
from lib.training import int8, loop, precision

pytestmark = pytest.mark.skipif(not int8.is_available(), reason="needs AVX2")
CPU = torch.device("cpu")


def error(found, wanted):
    return ((found - wanted).norm() / wanted.norm()).item()


@pytest.mark.parametrize("most", [(127, 63), (63, 127)])
def test_a_product_of_the_largest_numbers_does_not_overflow(most):
    signs = torch.tensor([[1.0], [-1.0]]).expand(2, 3072)
    left, right = (int8.rounded(signs, each) for each in most)
    found = int8.product(left, int8.packed(right), most[0])
    torch.testing.assert_close(found, torch.tensor([[3072.0, -3072], [-3072, 3072]]))


@pytest.mark.parametrize("shape", [(256, 512), (512, 256), (256, 256)])
@pytest.mark.parametrize("tokens", [1, 77])
def test_outputs_and_gradients_are_those_of_float32(shape, tokens):
    torch.manual_seed(0)
    layer, inputs = nn.Linear(*shape), torch.randn(1, tokens, shape[0], requires_grad=True)
    gradient, answers = 1e-6 * torch.randn(1, tokens, shape[1]), []
    for forward in (int8.Linear(layer), layer):
        outputs = forward(inputs)
        answers.append([outputs, *torch.autograd.grad(outputs, [inputs, *layer.parameters()], gradient)])
    assert max(map(error, *answers)) < 0.025


def test_a_huge_input_with_tiny_weights_drowns_no_other():
    torch.manual_seed(0)
    layer, inputs = nn.Linear(256, 256), torch.randn(9, 256)
    inputs[:, 0] *= 300
    layer.weight.data[:, 0] /= 300
    assert error(int8.Linear(layer)(inputs), layer(inputs)) < 0.025


def test_zeros_stay_zeros():
    layer, inputs = nn.Linear(256, 256, bias=False), torch.zeros(2, 256, requires_grad=True)
    nn.init.zeros_(layer.weight)
    (outputs := int8.Linear(layer)(inputs)).sum().backward()
    assert not (outputs.any() or inputs.grad.any() or layer.weight.grad.any())


def test_a_token_does_not_depend_on_the_rest_of_its_batch():
    torch.manual_seed(0)
    linear, inputs = int8.Linear(nn.Linear(256, 256)), torch.randn(40, 256) * torch.arange(1, 41)[:, None]
    assert linear(inputs)[:3].equal(linear(inputs[:3]))


def test_without_bfloat16_a_transformer_alone_gets_int8(encoder, monkeypatch):
    monkeypatch.delenv(precision.VARIABLE, raising=False)
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    networks = [PerTagEncoder(encoder, 3), nn.Sequential(nn.Linear(1000, 1001)), nn.LSTM(4, 4)]
    assert [precision.precision_for(each, CPU) for each in networks] == [torch.int8, *[torch.float32] * 2]
    monkeypatch.setattr(int8, "is_available", lambda: False)
    assert precision.cpu_precision() == torch.float32
    monkeypatch.setenv(precision.VARIABLE, "int8")
    with pytest.raises(StudyError, match="AVX2"):
        precision.cpu_precision()


def test_training_follows_that_in_float32_and_leaves_a_plain_network(encoder, monkeypatch):
    tokens = torch.randint(2000, 9000, (8, 6), generator=torch.Generator().manual_seed(0))

    def loss(network, rows):
        return nn.functional.cross_entropy(network(tokens[rows]), torch.from_numpy(rows))

    losses = {}
    for name in ("float32", "int8"):
        monkeypatch.setenv(precision.VARIABLE, name)
        torch.manual_seed(0)
        network = PerTagEncoder(encoder, 8)
        network.head.requires_grad_(False)  # so that only the layers in int8 can learn
        network.encoder.embeddings.requires_grad_(False)
        losses[name] = [row["train_loss"] for row in loop.train(network, 8, loss, loop.Recipe(5, 8, 1e-4))]
    assert losses["int8"] != losses["float32"] and losses["int8"][-1] < 0.8 * losses["int8"][0]
    assert losses["int8"] == pytest.approx(losses["float32"], rel=0.03)
    assert not any("forward" in vars(part) for part in network.modules())


def test_a_texts_vector_is_the_same_in_any_company(encoder, pair_splits, monkeypatch):
    monkeypatch.setenv(precision.VARIABLE, "int8")
    texts = pair_splits["test"].corpus[:140]
    np.testing.assert_allclose(Sbert(encoder).embed(texts)[:70], Sbert(encoder).embed(texts[:70]), atol=1e-6)
