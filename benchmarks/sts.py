"""Check SIF against a published result: Pearson's r x 100 on the STS Benchmark's test split."""

import argparse
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import pearsonr

from lib.data import WordVectors, count_words
from lib.matching.search import unit_rows
from question_study.files.readers import read_vectors
from question_study.runs.inputs import study_of
from question_study.runs.run import Run, find_workspace
from question_study.runs.settings import load_settings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sts", type=Path, help="sts-test.csv: tabs; the score and sentences in fields 5 to 7")
    parser.add_argument("counts", type=Path, help="enwiki_vocab_min200.txt of PrincetonML/SIF")
    parser.add_argument("glove", type=Path, help="glove.6B.50d.txt")
    options = parser.parse_args()
    plain = {"header": None, "quoting": 3, "keep_default_na": False}
    rows = pd.read_csv(options.sts, sep="\t", usecols=[4, 5, 6], **plain)
    counts = pd.read_csv(options.counts, sep=" ", **plain)
    vectors = WordVectors("GloVe", *read_vectors(options.glove))

    # The published figures keep stop words, drop punctuation, and take word counts from Wikipedia.
    words, uses = count_words(re.findall(r"\w+", text.lower()) for text in [*rows[5], *rows[6]])
    defined = study_of(Run(find_workspace(), "sts", "laptop", load_settings("laptop"), "own", {})).defined
    sif = defined("05", "Sif")(vectors, alpha=1e-3)
    wikipedia = Counter(dict(zip(counts[0], counts[1], strict=True)))
    embeddings = {
        "plain mean": defined("05", "MeanVectors")(vectors, skip_unknown=True).fit_embed(words, uses),
        "SIF, one component removed": sif.fit_embed(words, uses, wikipedia),
    }
    weighted = sif.average(words, uses)
    leading = np.linalg.svd(weighted, full_matrices=False).Vh[:10]
    embeddings["SIF, ten components removed"] = weighted - weighted @ leading.T @ leading
    for name, embedded in embeddings.items():
        first, second = np.split(unit_rows(embedded), 2)
        print(f"{name}: {100 * pearsonr((first * second).sum(axis=1), rows[4]).statistic:.1f}")


if __name__ == "__main__":
    main()
