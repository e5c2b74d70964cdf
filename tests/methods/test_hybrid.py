"""The default of `match` and `duplicates`, on invented questions."""

import pandas as pd
import pytest

from question_study.models.duplicates.hybrid import DENSE, SPARSE, HybridMatcher, crowding, once, template
from question_study.models.light import LightSbert


@pytest.mark.parametrize(
    ("first", "second", "wanted"),
    [
        ("How do I turn on dark mode?", "How do I turn off dark mode?", 1),
        ("How do I slow down a video?", "How do I speed up a video?", 1),
        ("Larger fonts", "Smaller fonts", 1),
        ("Why do dogs chase cats?", "Why do cats chase dogs?", 1),
        ("How do I paint my old wooden fence?", "How do I mend my old wooden gate?", (6 / 8 - 0.6) / 0.2),
        ("How do I descale a kettle?", "How can I descale my kettle?", 0),
        ("Sort a list", "Sort a long list", 0),
        ("Sorting lists", "Sorting lists", 0),
        ("Crash", "Freeze", 0),
        ("", "?", 0),
    ],
)
def test_a_template_needs_a_telling_word_on_each_side(first, second, wanted):
    assert template(first, second) == template(second, first) == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("query", "opposite"),
    [
        ("How do I slow down a video?", "How do I speed up a video?"),
        ("Increase the font size", "Decrease the font size"),
        ("How do I export to a spreadsheet?", "How do I import from a spreadsheet?"),
        ("Maximise the window", "Minimise the window"),
    ],
)
def test_an_opposite_is_neither_a_duplicate_nor_grouped(encoder, query, opposite):
    hybrid = HybridMatcher(LightSbert(encoder)).index([opposite, "Do cats dream?"])
    assert hybrid.search([query], 1).scores[0, 0] < hybrid.group_cut < hybrid.threshold


def test_the_same_score_means_less_among_many_near_texts(encoder):
    hybrid = HybridMatcher(LightSbert(encoder))
    pairs = pd.DataFrame(
        {"score": 0.7, "crowding": [SPARSE, DENSE], "size": 0, "template": 0, "differs": False}
    )
    alone, crowded = hybrid.probabilities(pairs)
    assert alone > hybrid.threshold > crowded


def test_crowding_is_the_mean_of_the_ten_best_scores_without_a_copy():
    scores = {0: [1.0, 0.9, *[0.5] * 9, 0.1], 1: [0.9, 0.8], 2: [0.9] * 12, 3: [1.0]}
    pairs = pd.DataFrame([(q, score) for q in scores for score in scores[q]], columns=["query", "score"])
    assert crowding(pairs).groupby(pairs["query"]).max().tolist() == pytest.approx(
        [0.54, SPARSE, DENSE, SPARSE]
    )


def test_a_rare_word_deep_in_a_long_body_finds_the_duplicate(encoder):
    def report(title, n, error):
        return f"{title}\n{' '.join(f'step{n}x{k}' for k in range(60))} {error}"

    trace = " ".join(f"at LeaseKeeper.renew{part}" for part in ("Loop", "Once", "Token", "Later"))
    corpus = [report("The app crashes on start", 0, "no log"), report("Nightly job dies", 1, trace)]
    hybrid = HybridMatcher(LightSbert(encoder)).index(corpus)
    assert hybrid.search([report("The app crashes at night", 2, trace)], 1).positions.tolist() == [[1]]
    assert hybrid.search(["The app crashes at night"], 1).positions.tolist() == [[0]]


def test_a_copy_or_a_ruled_out_text_takes_nothing_from_a_rewording(encoder):
    query, rewording = "Why does the export fail for 2 pages?", "Exporting 2 pages fails"

    def probability(*others):
        found = (
            HybridMatcher(LightSbert(encoder), even_at=1e6).index([rewording, *others]).candidates([query], 3)
        )
        return found.set_index("match")["probability"][0]

    assert probability(query, "Why does the export fail for 9 pages?") == pytest.approx(
        probability(), abs=1e-4
    )


def test_a_pair_stands_once_with_its_lower_probability():
    pairs = pd.DataFrame(
        [(0, 0, 1), (0, 1, 0.9), (1, 0, 0.4), (2, 1, 0.7)], columns=["query", "match", "probability"]
    )
    assert once(pairs).to_numpy().tolist() == [[0, 1, 0.4], [1, 2, 0.7]]


@pytest.mark.parametrize("usual_score", [0.03, 0.3])
def test_a_repost_reaches_the_groups_cut_in_a_corpus_of_any_size(encoder, usual_score):
    hybrid, sizes = HybridMatcher(LightSbert(encoder)), [0, 0.5, 1]
    reposts = pd.DataFrame({"score": 0.91, "crowding": DENSE, "size": sizes, "template": 0, "differs": False})
    assert all(hybrid.probabilities(reposts) > [hybrid.cut_for(size, usual_score) for size in sizes])


def test_a_corpus_on_one_subject_gets_the_stricter_cut_also_without_bodies(encoder):
    parts = ["scheduler", "client", "log", "cache", "build", "test suite"]
    tracker = [f"{verb} the {part}" for part in parts for verb in ("Fix a leak in", "Speed up", "Document")]
    hybrid = HybridMatcher(LightSbert(encoder), even_at=1e6).index(tracker)
    assert hybrid.usual_score == pytest.approx((hybrid.first.corpus @ hybrid.first.corpus.T).mean(), abs=1e-5)
    assert hybrid.cut_for(0.7, hybrid.usual_score) > 0.7 > 0.5 > hybrid.cut_for(0.7, usual_score=0.05)
