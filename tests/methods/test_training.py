import numpy as np
import pytest
import torch

from lib import precision, training
from lib.context import PRECISION_VARIABLE, Context, using
from lib.training import Recipe, train

INPUTS = torch.randn(50, 4, generator=torch.Generator().manual_seed(0))


def trained(recipe, losses=None, dropout=0.0):
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Dropout(dropout), torch.nn.Linear(8, 1))
    seen = []

    def validate():
        seen.append(torch.nn.utils.parameters_to_vector(network.parameters()).detach())
        return {"bce": losses[len(seen) - 1] if losses else network.eval()(INPUTS).square().mean().item()}

    history = train(
        network, len(INPUTS), lambda net, rows: net(INPUTS[rows]).square().mean(), recipe, validate
    )
    return torch.nn.utils.parameters_to_vector(network.parameters()), history, seen


def test_an_epoch_meets_every_example_once():
    recipe = Recipe(2, 16)
    assert recipe.steps(50) == 8
    assert sorted(np.concatenate([recipe.rows(step, 50) for step in range(4, 8)])) == list(range(50))


def test_the_rate_warms_up_and_then_falls():
    factors = [Recipe(1, 1, warm_up=0.2).rate_factor(step, 10) for step in range(10)]
    assert factors == pytest.approx([0.5, 1, *(n / 8 for n in range(8, 0, -1))])


def test_early_stopping_keeps_the_best_weights():
    weights, history, seen = trained(Recipe(9, 16, patience=2), losses=[3, 1, 2, 1.5, 0])
    assert sum("bce" in row for row in history) == 4 and weights.equal(seen[1])


def test_the_history_has_the_training_loss_between_the_checks():
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Linear(8, 1))
    whole = trained(Recipe(100, 50, rate=0, checks=2, accumulate=3))[1]
    assert [row["step"] for row in whole] == list(range(2, 101, 2))
    assert [row["train_loss"] for row in whole] == pytest.approx(
        [network(INPUTS).square().mean().item()] * 50
    )
    assert [row["step"] for row in whole if "bce" in row] == [50, 100]


def test_a_small_set_gets_more_epochs_up_to_a_limit():
    assert [Recipe(1, 10, min_steps=100, most_epochs=3).steps(n) for n in (50, 500, 5000)] == [15, 100, 500]


def test_a_batch_in_parts_gives_the_same_weights():
    torch.testing.assert_close(trained(Recipe(3, 16, accumulate=5))[0], trained(Recipe(3, 16))[0])


@pytest.mark.parametrize("damaged", [False, True])
def test_an_interrupted_run_ends_as_an_unbroken_one(tmp_path, monkeypatch, damaged):
    monkeypatch.setattr(training, "SECONDS_BETWEEN", 0)
    recipe, steps = Recipe(4, 16, warm_up=0.2), []

    def interrupt(step, total):
        if step == 11:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), using(Context(checkpoints=tmp_path, progress=interrupt)):
        trained(recipe, dropout=0.5)
    if damaged:
        path = next(tmp_path.glob("*.safetensors"))
        path.write_bytes(path.read_bytes()[:-4] + b"oops")
    with using(Context(checkpoints=tmp_path, progress=lambda step, total: steps.append(step))):
        weights, history, _ = trained(recipe, dropout=0.5)
    unbroken = trained(recipe, dropout=0.5)
    assert steps[0] == (1 if damaged else 11)
    assert weights.equal(unbroken[0]) and history == unbroken[1]


def test_a_batch_norm_survives_an_interruption_and_ends_as_at_its_best_check(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "SECONDS_BETWEEN", 0)

    def means(**context):
        torch.manual_seed(0)
        network, seen = torch.nn.Sequential(torch.nn.BatchNorm1d(4), torch.nn.Linear(4, 1)), []

        def validate():
            seen.append(network[0].running_mean.clone())
            return {"bce": abs(network[0].num_batches_tracked.item() - 12)}

        with using(Context(**context)):
            train(
                network, 50, lambda net, rows: net(INPUTS[rows] + 9).square().mean(), Recipe(4, 16), validate
            )
        return network[0].running_mean, seen

    with pytest.raises(ZeroDivisionError):
        means(checkpoints=tmp_path, progress=lambda step, total: 1 / (step - 11))
    unbroken, at_checks = means()
    assert means(checkpoints=tmp_path)[0].equal(unbroken) and unbroken.equal(at_checks[2])


def test_a_second_training_in_one_step_does_not_resume_the_first(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "SECONDS_BETWEEN", 0)
    with using(Context(checkpoints=tmp_path)):
        trained(Recipe(2, 16))
        second = trained(Recipe(2, 16, rate=0.1))[0]
    assert second.equal(trained(Recipe(2, 16, rate=0.1))[0])


def test_on_a_gpu_only_a_large_network_without_recurrence_gets_half_precision(monkeypatch):
    monkeypatch.delenv(PRECISION_VARIABLE, raising=False)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: True)
    networks = [torch.nn.Linear(1000, 1001), torch.nn.LSTM(400, 400), torch.nn.Linear(2, 2)]
    chosen = [precision.precision_for(network, torch.device("cuda")) for network in networks]
    assert chosen == [torch.bfloat16, torch.float32, torch.float32]


@pytest.mark.parametrize("native", [False, True])
def test_a_cpu_gets_bfloat16_only_where_it_has_the_instructions_or_is_told_to(monkeypatch, native):
    def chosen():
        networks = [torch.nn.Linear(1000, 1001), torch.nn.LSTM(4, 4), torch.nn.Linear(2, 2)]
        return [precision.precision_for(each, torch.device("cpu")) == torch.bfloat16 for each in networks]

    monkeypatch.delenv(PRECISION_VARIABLE, raising=False)
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: native)
    assert chosen() == [native, native, False]
    monkeypatch.setenv(PRECISION_VARIABLE, "float32" if native else "bfloat16")
    assert chosen() == [not native, False, False]


@pytest.mark.parametrize("half", [torch.bfloat16, torch.float16])
def test_half_precision_holds_for_one_networks_forward_pass_alone(monkeypatch, half):
    torch.manual_seed(0)
    network, seen, last = torch.nn.Sequential(torch.nn.Linear(1, 1), torch.nn.Linear(1, 1)), set(), set()
    network[0].register_forward_hook(lambda layer, inputs, output: seen.add(output.dtype))

    def loss(network, rows):
        output = network(torch.ones(1, 1))
        assert output.dtype == torch.float32
        return (output - 3).square().mean()

    network[1].register_forward_hook(lambda layer, inputs, output: last.add(output.dtype))
    monkeypatch.setattr(training, "precision_for", lambda *_: half)
    train(network, 1, loss, Recipe(150, 1, rate=0.1))
    assert seen == {half} and last == {torch.float32}
    assert network(torch.ones(1, 1)).item() == pytest.approx(3, abs=0.1) and seen == {half, torch.float32}
