"""Questions in scripts other than Latin, from the file to the figure."""

import json
import warnings

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from lib import plots
from lib.encoders import Pretrained
from question_study.cli.main import main
from question_study.legacy import format_1
from question_study.models import scripts
from question_study.models.duplicates.hybrid import HybridMatcher, terms
from question_study.models.light import LightSbert
from question_study.runs.preparation import draw_questions

CORPUS = [
    "ข้าวผัดใส่อะไรบ้าง",
    "ตั๋วเครื่องบินราคาเท่าไหร่",
    "如何删除一个分支",
    "今天的天气怎么样",
    "メールが届かないのはなぜですか",
    "चाय कैसे बनाते हैं",
    "Как удалить ветку",
    "How do I delete a branch?",
]


def test_a_script_that_the_encoder_lacks_is_ranked_by_characters_and_that_is_said(tmp_path, capsys):
    queries = {
        "ราคาตั๋วเครื่องบิน": 2,
        "怎样删除分支": 3,
        "メールが来ません": 5,
        "चाय बनाना": 6,
        "remove a branch": 8,
    }
    for name, lines in {"corpus": CORPUS, "queries": queries}.items():
        (tmp_path / f"{name}.txt").write_text("\n".join(lines), encoding="utf-8")
    files = [f"--file={tmp_path / 'queries.txt'}", f"--corpus={tmp_path / 'corpus.txt'}"]
    assert main(["match", *files, "--json", f"--workspace={tmp_path}"]) == 0
    printed, said = capsys.readouterr()
    found = [json.loads(line)["matches"] for line in printed.splitlines()]
    assert [int(matches[0]["id"]) for matches in found] == list(queries.values())
    assert all(matches[0]["score"] < 0.99 for matches in found)
    assert said.count(f"--set sbert_model={scripts.MULTILINGUAL}") == 1


@pytest.mark.parametrize(
    ("text", "known"),
    [
        ("Crème brûlée ❤️", True),
        ("What does 猫 mean here?", True),
        ("JavaScript 排序", False),
        ("Привет", False),
    ],
)
def test_what_an_english_encoder_knows(text, known):
    assert scripts.knows(Pretrained("sentence-transformers/all-MiniLM-L6-v2"), text) == known


def test_the_search_by_characters_equals_scikit_learns(encoder):
    corpus = [*CORPUS, "如何删除天气"]
    found = HybridMatcher(LightSbert(encoder)).index(corpus).candidates([corpus[8]], 3)
    vectors = TfidfVectorizer(analyzer=terms, sublinear_tf=True).fit_transform(corpus)
    wanted = np.sort((vectors @ vectors[8].T).toarray().ravel())[::-1]
    np.testing.assert_allclose(found["score"] ** 2, wanted[:3], atol=1e-6)


def test_questions_that_differ_only_in_their_marks_are_not_repeats(tmp_path):
    titles = ["काम", "कम", "कीम", "バス", "パス", "ハス", "கால்", "கல்"]
    (path := tmp_path / "a.csv").write_text("title,tags\n" + ",x\n".join([*titles, ""]), encoding="utf-8")
    assert sorted(draw_questions(path, 5, 100, 0)[0]["words"]) == sorted(titles)


def test_a_tagger_of_format_1_cuts_words_as_it_learned_them():
    assert format_1.Reader.split("किताब パス 日本語 C#") == ["क", "त", "ब", "ハス", "日本語", "c#"]
    assert format_1.LinearPart().split("किताब 日本語") == ["क", "त", "ब", "日本語"]


@pytest.mark.parametrize(("tag", "as_text"), [("数据库<b>", True), ("café", False)])
def test_a_tag_that_no_font_has_is_left_to_the_browser_without_warnings(tmp_path, monkeypatch, tag, as_text):
    shown = []
    monkeypatch.setattr("matplotlib.font_manager.findSystemFonts", list)
    monkeypatch.setattr(plots, "display", lambda figure, metadata: shown.append(figure))
    with (
        warnings.catch_warnings(action="error"),
        plots.figure(lambda: tmp_path / "a.png", "Tags", "", 1, (3, 2)) as ax,
    ):
        ax.barh([tag], [1])
    assert (tmp_path / "a.png").exists() and (tmp_path / "a.svg").exists()
    assert ("数据库&lt;b&gt;" in str(shown[0].data)) == as_text
