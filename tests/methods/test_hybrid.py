"""The default of `match` and `duplicates`, on invented questions."""

import pandas as pd
import pytest

from question_study.models.duplicates.hybrid import ALIKE, MOST_ALIKE, Hybrid, once, template
from question_study.models.light import LightSbert


@pytest.mark.parametrize(
    ("first", "second", "alike"),
    [
        ("How do I turn on dark mode?", "How do I turn off dark mode?", 6 / 7),
        ("How do I slow down a video?", "How do I speed up a video?", 5 / 7),
        ("Why do dogs chase cats?", "Why do cats chase dogs?", MOST_ALIKE),
        ("How do I descale a kettle?", "How can I descale my kettle?", 0),
        ("Sort a list", "Sort a long list", 0),
        ("Sorting lists", "Sorting lists", 0),
        ("", "?", 0),
    ],
)
def test_a_template_needs_a_telling_word_on_each_side(first, second, alike):
    assert template(first, second) == template(second, first) == pytest.approx(max(alike - ALIKE, 0))


def test_a_rare_word_deep_in_a_long_body_finds_the_duplicate(encoder):
    def report(title, n, error):
        return f"{title}\n{' '.join(f'step{n}x{k}' for k in range(60))} {error}"

    trace = " ".join(f"at LeaseKeeper.renew{part}" for part in ("Loop", "Once", "Token", "Later"))
    corpus = [report("The app crashes on start", 0, "no log"), report("Nightly job dies", 1, trace)]
    hybrid = Hybrid(LightSbert(encoder)).index(corpus)
    assert hybrid.search([report("The app crashes at night", 2, trace)], 1).positions.tolist() == [[1]]
    assert hybrid.search(["The app crashes at night"], 1).positions.tolist() == [[0]]


def test_a_copy_or_a_ruled_out_text_takes_nothing_from_a_rewording(encoder):
    query, rewording = "Why does the export fail for 2 pages?", "Exporting 2 pages fails"

    def probability(*others):
        found = Hybrid(LightSbert(encoder), even_at=1e6).index([rewording, *others]).candidates([query], 3)
        return found.set_index("match")["probability"][0]

    assert probability(query, "Why does the export fail for 9 pages?") == pytest.approx(
        probability(), abs=1e-4
    )


def test_a_pair_stands_once_with_its_lower_probability():
    pairs = pd.DataFrame(
        [(0, 0, 1), (0, 1, 0.9), (1, 0, 0.4), (2, 1, 0.7)], columns=["query", "match", "probability"]
    )
    assert once(pairs).to_numpy().tolist() == [[0, 1, 0.4], [1, 2, 0.7]]


@pytest.mark.parametrize("share", [0.1, 0.95])
def test_a_repost_reaches_the_groups_cut_in_a_corpus_of_any_size(encoder, share):
    hybrid, sizes = Hybrid(LightSbert(encoder)), [0, 0.5, 1]
    reposts = pd.DataFrame({"score": 0.91, "size": sizes, "template": 0, "gap": 0, "differs": False})
    assert all(hybrid.probabilities(reposts) > [hybrid.cut_for(size, share) for size in sizes])
