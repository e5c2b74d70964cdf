"""The study's exercises each have a `check_NAME`: cases worked out on paper, then seeded ones of uneven shapes."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

import numpy as np

CORRECT, UNSOLVED = "Correct.", "Not solved yet."


def feedback(answer: Callable, name: str | None = None, check: Callable | None = None) -> str:
    """The verdict of the study's check of that name, or of a lecturer's `check`. An assertion's message is the hint."""
    name = name or answer.__name__
    if not (check := check or CHECKS.get(name)):
        return f"No exercise is named {name}. Keep the function's name as it was given."
    if not __debug__:
        return "Nothing is checked, as this Python skips assertions. Start it without -O and PYTHONOPTIMIZE."
    try:
        with np.errstate(all="ignore"):
            check(answer)
    except NotImplementedError:
        return UNSOLVED
    except AssertionError as hint:
        return f"Not yet. {str(hint).strip() or 'A check fails.'}"
    except (Exception, SystemExit) as error:  # a student's slip must not stop the cells below
        return f"Not yet. Your function raised {type(error).__name__}: {error}"
    return CORRECT


def check(answer: Callable) -> None:
    """Try a function on small cases, and say whether it is right or give a hint."""
    print(feedback(answer))


def solved(answer: Callable) -> bool:
    """The same, for an experiment that should wait for a right answer."""
    print(verdict := feedback(answer))
    return verdict == CORRECT


def _seeded(*shapes: tuple[int, ...]) -> Iterator[tuple[np.random.Generator, tuple[int, ...]]]:
    """No two sides are equal, so a wrong axis can't pass."""
    return ((np.random.default_rng(seed), shape) for seed, shape in enumerate(shapes))


def _expect(got: Any, wanted: Any, hint: str) -> None:
    assert got is not None, "Your function returns nothing."
    shape, right_shape = tuple(np.shape(got)), np.shape(wanted)
    assert shape == right_shape, f"The result has shape {shape}, and should have {right_shape}."
    numbers = np.asarray(got, dtype=float)
    assert not np.isnan(numbers).any(), f"The result has a NaN. {hint}"
    assert np.allclose(numbers, wanted, atol=1e-3), hint


def check_closest_overlap(answer: Callable) -> None:
    _expect(answer(["a b"], ["a b"]), [1], "A text should overlap fully with itself.")
    _expect(answer(["a b c"], ["b c d"]), [0.5], "Divide by the number of words in either text, not in one.")
    _expect(answer(["a a b"], ["a c"]), [1 / 3], "A repeated word counts once.")
    _expect(
        answer(["a b", "x"], ["q", "a b c d", "a"]), [0.5, 0], "Keep the highest overlap for each new text."
    )


def check_weighted_shares(answer: Callable) -> None:
    labels = np.array([[[1, 0], [0, 1]], [[1, 1], [0, 1]]], dtype=float)
    _expect(
        answer(np.ones((2, 2)), labels), [[0.5, 0.5], [0.5, 1]], "Each question's weights should sum to 1."
    )
    hint = "A neighbour three times as far should get a third of the weight."
    _expect(answer(np.array([[1.0, 3.0], [6.0, 2.0]]), labels), [[0.75, 0.25], [0.25, 1]], hint)
    _expect(answer(np.array([[0.0, 1.0]]), labels[:1]), [[1, 0]], "What happens at a distance of zero?")
    for random, shape in _seeded((3, 4, 5), (5, 2, 3), (4, 7, 2)):
        far, carried = random.uniform(0.5, 3, shape[:2]), random.random(shape) < 0.5
        wanted = [np.average(tags, axis=0, weights=1 / row) for row, tags in zip(far, carried, strict=True)]
        _expect(answer(far, carried), wanted, "Weigh each question's own neighbours, which are along axis 1.")


def check_tags_named(answer: Callable) -> None:
    _expect(answer(["undo in git"], ["sql", "git"]), [[0, 1]], "Give 1 where the tag is a word of the text.")
    hint = "Only whole words count: `java` is not in `javascript`, nor `r` in `row`."
    _expect(answer(["javascript row", "r java"], ["java", "r", "c"]), [[0, 0, 0], [1, 1, 0]], hint)
    _expect(answer(["c c c#", "", "c#"], ["c", "c#"]), [[1, 1], [0, 0], [0, 1]], "Give 1 or 0, and no count.")


def check_attention_pool(answer: Callable) -> None:
    import torch

    states, whole = torch.tensor([[[1.0, 0.0], [0.0, 2.0], [3.0, 4.0]]]), torch.tensor([[True, True, True]])
    _expect(
        answer(states, whole, torch.zeros(2)), [[4 / 3, 2]], "A query of zeros should give the plain mean."
    )
    padded, query = torch.tensor([[True, True, False]]), torch.tensor([float(np.log(3)), 0.0])
    hint = "Padding must get no weight. A score of 0 still gets some, so what score gets none?"
    _expect(answer(states, padded, torch.zeros(2)), [[0.5, 1]], hint)
    _expect(
        answer(states, padded, query),
        [[0.75, 0.5]],
        "Weights are the softmax of state · query over the words.",
    )
    for states, is_word in _padded_states():
        query = torch.linspace(-1, 2, states.shape[2])
        words = [row[real].numpy() for row, real in zip(states, is_word, strict=True)]
        wanted = [np.average(row, axis=0, weights=np.exp(row @ query.numpy())) for row in words]
        _expect(
            answer(states, is_word, query), wanted, "Each question needs its own softmax, over its own words."
        )


def _padded_states() -> Iterator[tuple[Any, Any]]:
    import torch

    for random, shape in _seeded((3, 5, 4), (2, 6, 3), (4, 3, 7)):
        is_word = np.arange(shape[1]) < 1 + np.arange(shape[0])[:, None] % shape[1]
        states = np.where(is_word[..., None], random.normal(-1, 1, shape), 5)
        yield torch.tensor(states, dtype=torch.float32), torch.tensor(is_word)


def check_mean_and_max(answer: Callable) -> None:
    import torch

    for states, is_word in _padded_states():
        words = [row[real].numpy() for row, real in zip(states, is_word, strict=True)]
        hint = "The mean comes first. Padding counts in neither, and a state may be negative."
        _expect(answer(states, is_word), [[*row.mean(axis=0), *row.max(axis=0)] for row in words], hint)
    nothing = torch.zeros(1, 2, dtype=torch.bool)
    _expect(answer(torch.ones(1, 2, 3), nothing), [[0] * 6], "A text without words should give zeros.")


def check_freeze_lowest(answer: Callable) -> None:
    from torch import nn

    for count in (2, 0, 1, 5):
        layers = nn.ModuleList(nn.Sequential(nn.Linear(2, 3), nn.LayerNorm(3)) for _ in range(5))
        answer(layers, count)
        learns = [[weight.requires_grad for weight in layer.parameters()] for layer in layers]
        hint = f"With count = {count}, every weight of just the first {count} layers must have `requires_grad` off."
        _expect(learns, [[n >= count] * 4 for n in range(5)], hint)


def check_thresholds_per_tag(answer: Callable) -> None:
    probabilities = np.array([[0.9, 0.30], [0.6, 0.20], [0.4, 0.12], [0.2, 0.02], [0.1, 0.01]])
    labels, cuts = np.array([[1, 1], [1, 0], [0, 1], [0, 0], [0, 0]], dtype=bool), np.array([0.05, 0.25, 0.5])
    got = answer(probabilities, labels, cuts)
    hint = "That is the most accurate or the most precise cut for the second tag. Which has the best F1?"
    assert np.shape(got) != (2,) or not np.allclose(got, [0.5, 0.25]), hint
    _expect(got, [0.5, 0.05], "Take each tag's column alone, and keep the cut with the highest F1.")
    for random, shape in _seeded((40, 3), (25, 6), (60, 4)):
        cuts, probabilities = np.arange(1, 8) / 8, random.integers(0, 9, shape) / 8
        labels = random.random(shape) < probabilities ** np.linspace(0.5, 4, shape[1])
        got = answer(probabilities.copy(), labels.copy(), cuts.copy())
        _expect(np.isin(got, cuts), [1] * shape[1], "Return cuts.")
        for chosen, column, truth in zip(got, probabilities.T, labels.T, strict=True):
            f1 = {cut: 2 * sum(truth[column >= cut]) / (sum(column >= cut) + sum(truth)) for cut in cuts}
            hint = "A tag is offered at the cut itself too, and F1 is twice the hits over offered plus true."
            _expect(f1[chosen], max(f1.values()), hint)


def check_fuse_rankings(answer: Callable) -> None:
    _expect(answer([[4, 5, 6]], 60), [4, 5, 6], "One ranking alone should stay as it is, best first.")
    _expect(
        answer([[1, 2], [3, 2], [1]], 60),
        [1, 2, 3],
        "Add up an item's points over the rankings that hold it.",
    )
    hint = "Ranks start at 1, and an item's points are 1 / (c + rank)."
    _expect(answer([[1, 2, 3], [4, 5, 3], [4]], 0.5), [4, 1, 3, 2, 5], hint)
    _expect(answer([[1, 2, 3], [4, 5, 3], [4]], 1.5), [4, 3, 1, 2, 5], hint)


def check_remove_components(answer: Callable) -> None:
    vectors = np.array([[9.0, 2, 1], [9, -2, 1], [9, 2, -1], [9, -2, -1]])
    _expect(answer(vectors.copy(), 0), vectors, "With k = 0 nothing changes.")
    hint = "The first direction here is the mean itself. SIF takes singular vectors without centring first."
    _expect(answer(vectors.copy(), 1), vectors * [0, 1, 1], hint)
    _expect(
        answer(vectors.copy(), 2), vectors * [0, 0, 1], "Remove all of the first k directions, not just one."
    )
    for k, (random, shape) in enumerate(_seeded((7, 4), (5, 9), (12, 6)), 1):
        # Built from known directions, the strongest first.
        left, right = (np.linalg.qr(random.normal(size=(side, 4))).Q for side in shape)
        vectors, rest = (left * [9, 6, 3, 1] @ right.T), left[:, k:] * [9, 6, 3, 1][k:] @ right[:, k:].T
        _expect(answer(vectors, k), rest, "The directions are the first k rows of the SVD's last matrix.")


def check_differs_in_numbers(answer: Callable) -> None:
    _expect(answer("Is 7 a prime?", "Is 9 a prime?"), True, "7 and 9 differ.")
    _expect(answer("Why is snow white?", "What makes snow white?"), False, "Without numbers, none differ.")
    _expect(
        answer("Is 3 less than 12?", "12 or 3, which is less?"), False, "Order and punctuation don't matter."
    )
    _expect(answer("Sleep for 12 hours?", "Sleep for 21 hours?"), True, "Compare whole numbers, not digits.")
    _expect(
        answer("Best phone?", "Best phone of 2019?"), True, "A number in only one question is a difference."
    )


def check_sign_flip_p_value(answer: Callable) -> None:
    _expect(answer(np.zeros(6)), 1, "With no differences every flip is as extreme: count ties too.")
    seeded = (random.integers(-3, 6, shape).tolist() for random, shape in _seeded((5,), (7,), (8,), (10,)))
    for differences in ([1, 1, 1], [-1, -1, -1], [3, 1, -1], [1, 1, 1, 1, -9], *seeded):
        sums = np.array(list(product([-1, 1], repeat=len(differences)))) @ differences
        got, wanted = answer(np.array(differences, dtype=float)), np.mean(abs(sums) >= abs(sum(differences)))
        hint = "Flip each sign alone, and count both tails."
        assert abs(got - wanted) <= 0.06, f"{differences} gives {got:.2f}, not about {wanted:.2f}. {hint}"


def check_threshold_for_precision(answer: Callable) -> None:
    confidence, is_right = np.array([0.4, 0.9, 0.2, 0.7, 0.5]), np.array([True, True, False, False, True])
    hint = "Precision can fall and rise again as the threshold falls, and reaching it exactly is enough."
    _expect(answer(confidence.copy(), is_right.copy(), 0.75), 0.4, hint)
    _expect(answer(confidence.copy(), ~is_right, 0.9), np.inf, "If no threshold will do, return infinity.")
    for random, shape in _seeded((20,), (35,), (50,), (27,)):
        confidence = random.integers(1, 9, shape) / 8
        is_right = random.random(shape) < confidence
        enough = [c for c in confidence if 10 * sum(is_right[confidence >= c]) >= 7 * sum(confidence >= c)]
        hint = "Answers with equal confidence are accepted together."
        _expect(answer(confidence, is_right, 0.7), min(enough, default=np.inf), hint)


CHECKS = {name.removeprefix("check_"): each for name, each in globals().items() if name.startswith("check_")}
