import json

import pandas as pd
import pytest
from nbformat import v4
from scipy.stats import binomtest

from lib import StudyError, records
from question_study.runs import notebooks
from question_study.runs.inputs import study_of
from question_study.runs.planning import Plan, Request

ODD_TAGS = ["$x$", "=1+1", "<script>alert(1)</script>", "$\\frac$", "plain", "`tick`"]


def test_a_small_table_with_odd_tags_runs_and_its_text_stays_text(tmp_path, command):
    rows = [{"title": f"About topic{n % 6}, case {n}", "tags": [ODD_TAGS[n % 6]]} for n in range(90)]
    pd.DataFrame(rows).to_json(tmp_path / "mine.jsonl", orient="records", lines=True)
    done = command("--questions", tmp_path / "mine.jsonl", "--workspace", tmp_path, "--only", "01,02")
    assert done.returncode == 0, done.stderr
    assert (
        "Only 6 tags" in done.stdout and "not GloVe" in done.stdout and "knn-128 was skipped" in done.stdout
    )
    (folder,) = tmp_path.glob("results/laptop-mine-*")
    assert records.read_table(folder, "skipped")["method"].tolist() == ["knn-128"]
    page = (folder / "report" / "index.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;alert(1)" in page and "Stop words and stems" not in page
    assert page.count("<script") == 1 and "<script>alert" not in page  # the one that enlarges a figure


def test_pairs_alone_choose_the_matching_notebooks():
    assert [path.name[:2] for path in notebooks.select(tasks=["matching"])] == [
        "01",
        "05",
        "06",
        "07",
        "08",
        "09",
        "10",
    ]


def test_a_dump_gives_queries_from_its_links_and_searches_all_titles(tmp_path, command):
    posts = "".join(
        f'<row Id="{n}" PostTypeId="1" Title="Topic {n // 2} v{n}" Tags="|a|b|"/>' for n in range(40)
    )
    links = "".join(f'<row PostId="{n}" RelatedPostId="{n + 1}" LinkTypeId="3"/>' for n in range(0, 12, 2))
    (tmp_path / "Posts.xml").write_text(f"<posts>{posts}</posts>")
    (tmp_path / "PostLinks.xml").write_text(f"<postlinks>{links}</postlinks>")
    study = study_of(Plan(Request(tmp_path, questions=tmp_path / "Posts.xml")).prepare())
    matching = study.matching
    assert study.run.tasks == ["tagging", "matching"]
    assert (len(matching.test.corpus), matching.test.queries) == (40, ["Topic 0 v0", "Topic 1 v2"])
    assert matching.score("bm25", "clusters").value == 1
    assert "16 duplicate pairs" in matching.score("best", "clusters").why_missing
    assert matching.scores("best").empty and matching.table("best").empty
    assert matching.table("best", "bm25").index.tolist() == ["bm25"]
    done = command("--questions", tmp_path / "Posts.xml", "--workspace", tmp_path, "--only", "01")
    assert done.returncode == 0, done.stderr


def test_pairs_that_leave_a_split_without_queries_are_refused(tmp_path):
    lines = (f"a{n},b{n},{int(n < 5)}\n" for n in range(30))
    (tmp_path / "pairs.csv").write_text("question1,question2,is_duplicate\n" + "".join(lines))
    with pytest.raises(StudyError, match="no duplicate pair for validation"):
        study_of(Plan(Request(tmp_path, pairs=tmp_path / "pairs.csv")).prepare()).inputs.adaptations()


def test_learning_from_a_tracker_says_what_it_left_out_and_how_sure_its_scores_are(tmp_path, ask):
    topics = {"billing": "My invoice is wrong", "login": "I forgot my password", "": "My invoice is late"}
    rows = [
        {"number": f"{tag}{n}", "title": f"{title}, case {n}", "labels": [tag] if tag else []}
        for tag, title in topics.items()
        for n in range(40)
    ]
    (file := tmp_path / "issues.json").write_text(json.dumps(rows))
    here = f"--workspace={tmp_path}"
    printed = ask("learn", f"--questions={file}", "--quick", "--name=ours", here).out
    assert "40 rows have an empty list" in printed and "--untagged learn" in printed
    assert "epochs" not in printed and "GloVe" not in printed and "on 8 held-back questions" in printed
    low = binomtest(8, 8).proportion_ci(method="wilson").low
    assert printed.partition("\nbest")[2].split()[:4] == ["1.000", f"({low:.3f}", "to", "1.000)"]

    (new := tmp_path / "new.json").write_text(
        '[{"title": "", "labels": []}, {}, {"title": "A wrong invoice"}]'
    )
    answers = map(json.loads, ask("tag", f"--file={new}", "--top=1", "--json", here).out.splitlines())
    assert {a["id"]: [tag["tag"] for tag in a["tags"]] for a in answers} == {
        "1": [],
        "2": [],
        "3": ["billing"],
    }

    other = Plan(Request(tmp_path, questions=file, hints={"untagged": "learn"})).prepare()
    notes = " ".join(study_of(other).inputs.data_notes())
    assert "40 questions have no tag" in notes and "--untagged drop" in notes


def test_running_only_a_notebook_of_ones_own_says_nothing_of_the_study(tmp_path, ask):
    notebook = v4.new_notebook(cells=[v4.new_code_cell("6 * 7")])
    notebooks.write(tmp_path / "notebooks" / "20_mine.ipynb", notebook)
    lines = ask("--only=20", f"--workspace={tmp_path}").out.splitlines()
    assert len(lines) == 3 and "20_mine: done" in lines[1] and lines[2].endswith("index.html")
