"""What the two reports found. These are their figures, on their data, and never results of this study."""

import pandas as pd

TAGGING_DATA = "240,000 StackSample training questions, GloVe 300-d, bert-base-uncased trained for 16 hours"
MATCHING_DATA = "100 other queries from GLUE's shuffled copy, and all-mpnet-base-v2"

# KNN is scored by majority vote. The dense networks' and `lstm-large`'s rows are validation scores.
TAGGING = pd.DataFrame.from_dict(
    {
        "knn-1": (0.2095, 0.2066, 1.884),
        "knn-4": (0.0745, 0.1325, 1.142),
        "knn-16": (0.0509, 0.0952, 1.133),
        "knn-128": (0.0116, 0.0228, 1.162),
        "dense-small": (0.2701, 0.1441, 0.0555),
        "dense-2048": (0.6732, 0.3509, None),
        "lstm": (0.2445, 0.1308, 0.0578),
        "lstm-large": (None, 0.2202, 0.0487),
        "bert": (0.9032, 0.4697, 0.0179),
    },
    orient="index",
    columns=["their recall", "their F1", "their loss"],
)

KNN_VALIDATION = pd.DataFrame.from_dict(
    {
        "knn-1": (0.2115, 0.2096, 1.875),
        "knn-4": (0.0784, 0.1391, 1.1398),
        "knn-16": (0.0525, 0.098, 1.1348),
        "knn-128": (0.013, 0.0255, 1.1644),
    },
    orient="index",
    columns=TAGGING.columns,
)

# Here `dense-2048` has its test score.
RECALL_AT_5 = TAGGING["their recall"].filter(regex="^(?!knn)").replace(0.6732, 0.6548)

# `sbert-finetuned` is from the author's public notebook; the report gives no figure for it.
MATCHING = pd.DataFrame.from_dict(
    {
        "tfidf": (0.61, 0.71),
        "glove-mean": (0.69, 0.77),
        "glove-downweighted": (0.70, 0.79),
        "sif": (0.68, 0.79),
        "sbert": (0.78, 0.90),
        "sbert-finetuned": (0.72, 0.80),
    },
    orient="index",
    columns=["their top2", "their top5"],
)


def _figures(task: str, item: str, split: str, table: pd.DataFrame) -> pd.DataFrame:
    rows = table.rename_axis("method").reset_index().melt("method", var_name="measure", value_name="report")
    measure = rows["measure"].str.removeprefix("their ")
    rows = rows.assign(task=task, item=f"{task} {item}", split=split, measure=measure)
    return rows.assign(score=f"{split} " + measure if task == "tagging" else measure).dropna()


# Every figure of the two reports, one a row.
FIGURES = pd.concat(
    [
        _figures("tagging", "Table 1", "test", TAGGING.loc[KNN_VALIDATION.index]),
        _figures("tagging", "Table 1", "validation", KNN_VALIDATION),
        _figures("tagging", "Table 2", "validation", TAGGING.loc[["dense-small", "lstm-large"]]),
        _figures("tagging", "Table 3", "validation", TAGGING.loc[["dense-2048"]]),
        _figures("tagging", "Table 3", "test", RECALL_AT_5[["dense-2048"]].to_frame()),
        _figures("tagging", "Table 3", "test", TAGGING.loc[["lstm", "bert"]]),
        _figures("matching", "Figure 2", "test", MATCHING.drop("sbert-finetuned")),
        _figures("matching", "section 4.4", "test", MATCHING.loc[["sbert-finetuned"]]),
    ],
    ignore_index=True,
)
VECTORS = "GloVe 300-d"

ALPHAS = (5e-4, 5e-3, 0.05, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0, 2.0, 3.0)

# The methods that stand beside the reports' in the headline table and figure.
HEADLINE = {
    "tagging": ["prior", "knn-128", "lstm", "dense-2048", "lstm-word2vec", "linear", "bert", "best"],
    "matching": ["glove-mean", "sif", "tfidf", "bm25", "sbert", "e5", "sbert-raw", "best"],
}
