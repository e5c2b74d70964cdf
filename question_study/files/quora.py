"""Two lists that name Quora's questions by their ids, and so hold none of its text."""

from collections import Counter
from pathlib import Path

import pandas as pd

from lib.markup import fold
from question_study.files.readers.tables import open_table

REPORT_QUERIES = Path(__file__).with_name("report_query_ids.txt")
JUDGEMENTS = Path(__file__).with_name("judgements.csv")


def report_pairs(path: Path) -> pd.DataFrame:
    """The two questions of each row that the matching report took a query from."""
    wanted = set(REPORT_QUERIES.read_text(encoding="utf-8").split())
    rows = (row for row in open_table(path, Counter()).records if row["id"] in wanted)
    columns = ["question1", "question2"]
    return pd.DataFrame([[fold(row[column]) for column in columns] for row in rows], columns=columns)


def judgements(texts: dict[int, str]) -> dict[tuple[str, str], bool]:
    """For a query and a result, whether a language model found that they ask the same. `texts` are by `qid`."""
    rows = pd.read_csv(JUDGEMENTS).itertuples(index=False)
    return {(texts[query], texts[result]): bool(is_same) for query, result, is_same in rows}
