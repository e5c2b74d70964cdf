"""Checks for the coding exercises. They hold cases worked out on paper, and no solution."""

from collections.abc import Callable
from typing import Any

import numpy as np


class Hint(Exception):
    """What is wrong with an answer, and where to look."""


def feedback(answer: Callable) -> str:
    if answer.__name__ not in CHECKS:
        return f"No exercise is named {answer.__name__}. Keep the function's name as it was given."
    try:
        CHECKS[answer.__name__](answer)
    except NotImplementedError:
        return "Not solved yet."
    except Hint as hint:
        return f"Not yet. {hint}"
    except Exception as error:  # a student's slip must not stop the cells below
        return f"Not yet. Your function raised {type(error).__name__}: {error}"
    return "Correct."


def check(answer: Callable) -> None:
    """Try a function on small cases, and say whether it is right or give a hint."""
    print(feedback(answer))


def _expect(got: Any, wanted: Any, hint: str) -> None:
    if got is None:
        raise Hint("Your function returns nothing.")
    if np.shape(got) != np.shape(wanted):
        raise Hint(f"The result has shape {tuple(np.shape(got))}, and should have {np.shape(wanted)}.")
    if not np.allclose(np.asarray(got, dtype=float), wanted, atol=1e-3):
        raise Hint(hint)


def _closest_overlap(answer: Callable) -> None:
    _expect(answer(["a b"], ["a b"]), [1], "A text should overlap fully with itself.")
    _expect(answer(["a b c"], ["b c d"]), [0.5], "Divide by the number of words in either text, not in one.")
    _expect(answer(["a a b"], ["a c"]), [1 / 3], "A repeated word counts once.")
    _expect(
        answer(["a b", "x"], ["q", "a b c d", "a"]), [0.5, 0], "Keep the highest overlap for each new text."
    )


def _weighted_shares(answer: Callable) -> None:
    labels = np.array([[[1, 0], [0, 1]], [[1, 1], [0, 1]]], dtype=float)
    _expect(
        answer(np.ones((2, 2)), labels), [[0.5, 0.5], [0.5, 1]], "Each question's weights should sum to 1."
    )
    hint = "A neighbour three times as far should get a third of the weight."
    _expect(answer(np.array([[1.0, 3.0], [6.0, 2.0]]), labels), [[0.75, 0.25], [0.25, 1]], hint)
    with np.errstate(all="ignore"):
        _expect(answer(np.array([[0.0, 1.0]]), labels[:1]), [[1, 0]], "What happens at a distance of zero?")


def _attention_pool(answer: Callable) -> None:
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


def _thresholds_per_tag(answer: Callable) -> None:
    probabilities = np.array([[0.9, 0.30], [0.6, 0.20], [0.4, 0.12], [0.2, 0.02], [0.1, 0.01]])
    labels, cuts = np.array([[1, 1], [1, 0], [0, 1], [0, 0], [0, 0]], dtype=bool), np.array([0.05, 0.25, 0.5])
    got = answer(probabilities, labels, cuts)
    if np.shape(got) == (2,) and np.allclose(got, [0.5, 0.25]):
        raise Hint(
            "That is the most accurate or the most precise cut for the second tag. Which has the best F1?"
        )
    _expect(got, [0.5, 0.05], "Take each tag's column alone, and keep the cut with the highest F1.")


def _fuse_rankings(answer: Callable) -> None:
    _expect(answer([[4, 5, 6]], 60), [4, 5, 6], "One ranking alone should stay as it is, best first.")
    _expect(
        answer([[1, 2], [3, 2], [1]], 60),
        [1, 2, 3],
        "Add up an item's points over the rankings that hold it.",
    )
    hint = "Ranks start at 1, and an item's points are 1 / (c + rank)."
    _expect(answer([[1, 2, 3], [4, 5, 3], [4]], 0.5), [4, 1, 3, 2, 5], hint)
    _expect(answer([[1, 2, 3], [4, 5, 3], [4]], 1.5), [4, 3, 1, 2, 5], hint)


def _remove_components(answer: Callable) -> None:
    vectors = np.array([[9.0, 2, 1], [9, -2, 1], [9, 2, -1], [9, -2, -1]])
    _expect(answer(vectors.copy(), 0), vectors, "With k = 0 nothing changes.")
    hint = "The first direction here is the mean itself. SIF takes singular vectors without centring first."
    _expect(answer(vectors.copy(), 1), vectors * [0, 1, 1], hint)
    _expect(
        answer(vectors.copy(), 2), vectors * [0, 0, 1], "Remove all of the first k directions, not just one."
    )


def _differs_in_numbers(answer: Callable) -> None:
    _expect(answer("Is 7 a prime?", "Is 9 a prime?"), True, "7 and 9 differ.")
    _expect(answer("Why is snow white?", "What makes snow white?"), False, "Without numbers, none differ.")
    _expect(
        answer("Is 3 less than 12?", "12 or 3, which is less?"), False, "Order and punctuation don't matter."
    )
    _expect(answer("Sleep for 12 hours?", "Sleep for 21 hours?"), True, "Compare whole numbers, not digits.")
    _expect(
        answer("Best phone?", "Best phone of 2019?"), True, "A number in only one question is a difference."
    )


def _sign_flip_p_value(answer: Callable) -> None:
    _expect(answer(np.zeros(6)), 1, "With no differences every flip is as extreme: count ties too.")
    for differences, wanted in (([1, 1, 1], 0.25), ([-1, -1, -1], 0.25), ([3, 1, -1], 0.75)):
        got = answer(np.array(differences, dtype=float))
        if abs(got - wanted) > 0.06:
            raise Hint(
                f"{differences} gives {got:.2f}, not about {wanted}. Flip each sign alone, and count both tails."
            )


CHECKS: dict[str, Callable[[Callable], None]] = {
    "closest_overlap": _closest_overlap,
    "weighted_shares": _weighted_shares,
    "attention_pool": _attention_pool,
    "thresholds_per_tag": _thresholds_per_tag,
    "fuse_rankings": _fuse_rankings,
    "remove_components": _remove_components,
    "differs_in_numbers": _differs_in_numbers,
    "sign_flip_p_value": _sign_flip_p_value,
}
