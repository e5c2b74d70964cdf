from itertools import combinations

import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from lib import data
from question_study.files.readers import Question
from question_study.runs import preparation


def test_the_sample_is_large_and_varied_enough(splits, pair_splits):
    assert sum(map(len, splits.values())) >= 1000
    assert splits["train"].labels.sum(axis=0).min() >= 20 and len(splits["train"].tags) == 25
    assert sum(len(part.rows) for part in pair_splits.values()) >= 600


def test_splits_are_80_10_10_and_tags_stand_by_training_frequency(splits):
    total = sum(map(len, splits.values()))
    assert len(splits["test"]) == len(splits["validation"]) == round(total / 10)
    counts = splits["train"].labels.sum(axis=0).tolist()
    assert counts == sorted(counts, reverse=True)


def test_a_repost_stands_in_one_split_only(tmp_path):
    path = tmp_path / "posts.csv"
    path.write_text(
        "id,title,tags\n" + "".join(f"{n},Topic {n % 40}{'!' * (n // 40)},a\n" for n in range(120))
    )
    table, facts = preparation.draw_questions(path, 5, 1000, 0)
    assert len(table) == table["words"].nunique() == 40
    assert facts["dropped"] == {"same words as another question": 80}


def test_title_and_body_are_clipped_apart():
    table = data.clean([Question("1", "t " * 50, "<p>" + "b " * 400 + "</p>", ("C#",))])
    assert table["words"][0].split() == ["t"] * 35 + ["b"] * 300
    assert table["tags"][0] == ["C#"]


def test_two_workers_give_the_same_table():
    posts = [Question(str(n), f"Title {n}", f"<p>It's {n}</p>", ()) for n in range(4100)]
    pd.testing.assert_frame_equal(data.clean(posts, 2), data.clean(posts))


def test_a_late_row_joins_clusters_across_the_whole_file():
    rows = [("a", "b", True), ("c", "d", True), ("e", "f", False), ("b", "c", True), ("g", "h", True)]
    test, later = data.take_corpus(
        preparation.with_clusters(pd.DataFrame(rows, columns=preparation.PAIR_COLUMNS)), 2
    )
    task = data.Pairs(test)
    assert (task.corpus, task.queries) == (["b", "d"], ["a", "c"])
    assert len({*task.corpus_clusters, *task.query_clusters}) == 1
    assert later["question1"].tolist() == ["e", "g"]


@given(st.lists(st.tuples(*[st.integers(0, 60).map(str)] * 2, st.booleans()), min_size=1, max_size=60))
def test_no_question_or_cluster_stands_in_two_splits(rows):
    test, later = data.take_corpus(
        preparation.with_clusters(pd.DataFrame(rows, columns=preparation.PAIR_COLUMNS)), 4
    )
    for a, b in combinations([test, *data.take_corpus(later, 4)], 2):
        for first, second in (("question1", "question2"), ("cluster1", "cluster2")):
            assert not {*a[first], *a[second]} & {*b[first], *b[second]}


def test_the_digest_of_pairs_follows_every_column_and_not_the_row_numbers(pair_splits):
    rows = pair_splits["test"].rows
    edits = [rows.assign(**{name: rows[name].to_numpy()[::-1]}) for name in rows if name != "split"]
    edits += [rows.assign(is_duplicate=False), rows[1:]]
    changed = [data.Pairs(each) for each in edits if not each.equals(rows)] + [data.Pairs(rows, ["More?"])]
    assert len({each.digest for each in [*changed, data.Pairs(rows)]}) == len(changed) + 1 > 6
    assert data.Pairs(rows.set_axis(rows.index + 7)).digest == data.Pairs(rows).digest
