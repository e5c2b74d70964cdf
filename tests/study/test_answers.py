"""`learn`, `tag`, `match` and `duplicates`, as a site's maintainer uses them."""

import csv
import json
import subprocess
import sys

import pandas as pd
import pytest

import lib
from question_study.runs.run import SAMPLE

TOPICS = {
    "=lost card": ["I lost my card", "my card was stolen", "someone took my card", "cannot find my card"],
    "exchange rate": ["what is the euro rate", "how much is a dollar in euros", "currency conversion cost"],
    "top up": ["how do I add money", "top up my balance", "put more cash in my account"],
}
POSTS = [
    ("a", "How do I descale a kettle?", "It is full of chalk."),
    ("b", "Why is the sky blue?", "I have always wondered."),
    ("c", "How can I descale my kettle?", "White flakes."),
    ("d", "=How do I descale a kettle?", ""),
    ("e", "Help please", "<p>My sourdough starter never rises, though I feed it flour daily.</p>"),
    ("f", "Как удалить ветку", ""),
    ("g", "Как удалить ветку?", ""),
    ("h", "Почему небо голубое", ""),
    ("i", "Why is the sky blue?", "Asking for a friend."),
]


@pytest.fixture
def posts(tmp_path):
    pd.DataFrame(POSTS, columns=["id", "title", "body"]).to_csv(path := tmp_path / "posts.csv", index=False)
    return path


def test_from_a_file_with_one_tag_a_question_to_confident_tags(tmp_path, ask):
    rows = [(f"{text}, case {n}", tag) for tag, texts in TOPICS.items() for text in texts for n in range(20)]
    pd.DataFrame(rows, columns=["text", "category"]).to_csv(file := tmp_path / "bank.csv", index=False)
    here = f"--workspace={tmp_path}"
    printed, _ = ask("learn", "--questions", file, "--quick", "--name=bank", here)
    assert "prior" in printed and 'question-study tag "A new question" --confident --name bank' in printed

    printed, said = ask("tag", "they stole my card", "--confident", "--csv", here)
    assert [row["tag"] for row in csv.DictReader(printed.splitlines())] == ["'=lost card"]
    assert "the run bank" in said and "sample" not in said
    assert len(json.loads(ask("tag", "euro rate", "--top=2", "--json", here).out)["tags"]) == 2
    tagger = lib.load_tagger("bank", tmp_path)
    tagger.threshold = 1
    assert tagger.tag("top up", confident=True) == [] and tagger.tag("top up", top=1)[0]["tag"] == "top up"

    script = "import sys; from question_study.cli.main import main\n"
    script += f"main(['tag', 'card', {here!r}]); assert 'torch' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0


@pytest.mark.parametrize("named", [[], ["--name=reference"]])
def test_the_published_tagger_answers_with_no_run_and_writes_nothing(tmp_path, ask, named):
    printed, said = ask("tag", "How do I undo a git rebase?", "--json", *named, f"--workspace={tmp_path}")
    assert json.loads(printed)["tags"][0]["tag"] == "git" and "the published tagger" in said
    assert not any(tmp_path.iterdir())


def test_a_matcher_from_pairs_says_where_its_threshold_comes_from(tmp_path, ask, posts):
    pairs, here = SAMPLE / "quora_duplicate_questions.tsv", f"--workspace={tmp_path}"
    scores = lib.learn("mine", pairs=pairs, workspace=tmp_path, quick=True)["matching"]
    assert (
        scores["average_precision"]["best"] > scores["average_precision"]["untrained"]
        and scores["top1"]["best"] > scores["top1"]["untrained"]
    )
    assert "threshold" not in ask("match", "Is tea hot?", f"--corpus={pairs}", here).err
    assert (
        f"chosen on {pairs.name}, not on posts.csv"
        in ask("match", "Is tea hot?", f"--corpus={posts}", here).err
    )

    line = ["match", "descale the kettle", f"--corpus={posts}", here]
    script = "import sys; from question_study.cli.main import main\n"
    script += f"assert not main({line}); assert 'torch' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0
    (tmp_path / "results" / "mine" / "detector" / "detector.json").write_text('{"format_version": 1}')
    said = ask(*line, code=2).err
    assert "not a whole saved detector" in said and "train best-detector --name mine" in said


def test_match_gives_a_verdict_and_each_querys_id(tmp_path, ask, posts):
    (new := tmp_path / "new.csv").write_text(
        "id,title\n7,How do you descale a kettle?\n9,@Who won the war?\n"
    )
    line = ["match", f"--file={new}", f"--corpus={posts}", f"--workspace={tmp_path}"]
    printed, said = ask(*line, "--json", "--top=1")
    lines = [json.loads(each) for each in printed.splitlines()]
    assert [(each["id"], each["has_duplicate"], len(each["matches"])) for each in lines] == [
        ("7", True, 1),
        ("9", False, 1),
    ]
    assert lines[0]["matches"][0]["probability"] > 0.5 and "all-MiniLM-L6-v2 and TF-IDF" in said
    rows = list(csv.DictReader(ask(*line, "--csv", "--confident").out.splitlines()))
    assert {(row["query_id"], row["id"]) for row in rows} == {("7", "a"), ("7", "c"), ("7", "d"), ("9", "")}
    assert rows[-1]["query"] == "'@Who won the war?"


def test_bodies_are_read_where_the_file_has_them(tmp_path, ask, posts):
    def first(*options):
        line = ["match", "sourdough starter won't rise", f"--corpus={posts}", f"--workspace={tmp_path}"]
        return json.loads(ask(*line, "--json", *options).out)["matches"][0]

    assert (first()["id"], first()["text"]) == ("e", "Help please") and first("--bodies") == first()
    assert first("--no-bodies")["score"] < 0.3
    (lines := tmp_path / "lines.txt").write_text("One question\n")
    assert "has no bodies" in ask("duplicates", lines, "--bodies", f"--workspace={tmp_path}", code=2).err


def test_an_answer_has_three_levels(tmp_path, ask):
    (corpus := tmp_path / "all.txt").write_text("How do I turn on dark mode?\nHow do I descale a kettle?\n")
    (new := tmp_path / "new.txt").write_text(
        "Descaling my kettle\nHow do I turn off dark mode?\nWho won the war?"
    )
    line = ["match", f"--file={new}", f"--corpus={corpus}", f"--workspace={tmp_path}"]
    answers = map(json.loads, ask(*line, "--json").out.splitlines())
    levels = [(True, False), (False, True), (False, False)]
    assert [(each["has_duplicate"], each["possible"]) for each in answers] == levels
    rows = csv.DictReader(ask(*line, "--csv", "--top=1").out.splitlines())
    assert [(row["has_duplicate"] == "true", row["possible"] == "true") for row in rows] == levels
    assert ask(*line).out.count("possibly has a duplicate") == 1


def test_a_rewording_with_hardly_a_word_in_common_is_at_least_possible(tmp_path):
    matcher = lib.load_matcher(["Why is the sky blue?", "How do I descale a kettle?"], None, tmp_path)
    (first,) = matcher.match("What gets limescale out of kettles?", top=1)
    assert first["id"] == "2" and matcher.level(first["probability"]) != "none"


def test_quoras_judge_answers_only_when_its_run_is_named(tmp_path, ask, posts):
    line = ["match", "How can I descale a kettle?", f"--corpus={posts}", "--json", f"--workspace={tmp_path}"]
    printed, said = ask(*line, "--name=reference")
    assert json.loads(printed)["has_duplicate"] and "the run reference" in said and "Quora's pairs" in said
    assert "Quora" not in ask(*line).err


def test_duplicates_lists_groups_largest_first_and_no_question_alone(tmp_path, ask, posts):
    printed, _ = ask("duplicates", posts, "--json", f"--workspace={tmp_path}")
    groups = [[each["id"] for each in json.loads(line)["questions"]] for line in printed.splitlines()]
    assert groups == [["a", "c", "d"], ["b", "i"], ["f", "g"]]
    assert "1,d,'=How" in ask("duplicates", posts, "--csv", f"--workspace={tmp_path}").out
    assert lib.find_duplicates(["Is tea hot?"], workspace=tmp_path) == []
    assert lib.find_duplicates(["", "?", "Is tea hot?", "Do owls swim?"], workspace=tmp_path) == []


def test_what_train_makes_under_a_name_answers_to_that_name(tmp_path, ask):
    small = [f"--set={each}" for each in ("questions=120", "best_tokens=8", "best_epochs=0.1")]
    ask("train", "best", "--profile=sample", *small, "--name=ai", f"--workspace={tmp_path}")
    _, said = ask("tag", "undo a rebase", "--name=ai", f"--workspace={tmp_path}")
    assert "the run ai" in said and "model-written sample" in said
    assert lib.load_tagger(workspace=tmp_path).name == "reference"
