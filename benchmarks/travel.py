"""Choose the numbers of the default of `match` and `duplicates`, and score them with each domain left out.

A tracker's folder has issues.csv.gz (id, title, body) and links.csv (two ids a row). It writes results/travel.csv.
"""

import argparse
from collections import Counter
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.linear_model import LogisticRegression

from benchmarks.measure import laptop_study
from lib import Pretrained, Sbert, detection, storage
from lib.study import Study
from question_study.files.readers import read_entries
from question_study.models.duplicates import groups
from question_study.models.duplicates.hybrid import FEATURES, HybridMatcher, as_hits, crowding, once
from question_study.serving.for_duplicates import POSSIBLE
from question_study.serving.shared_text import SharedText

# Less doubt or a lower cut would join two titles that differ in one telling word, such as "on" and "off".
# With more doubt, such a pair would not even be a possible duplicate.
DOUBTS, SMALL_CUTS = (0.7, 0.75), (0.35, 0.4, 0.45, 0.5)
LARGE_CUTS = (0.35, 0.4, 0.5, 0.6, 0.7)
CUTS = list(product(SMALL_CUTS, LARGE_CUTS))
random = np.random.default_rng(0)


@dataclass
class Corpus:
    domain: str
    name: str
    clusters: np.ndarray
    size: float  # this and the usual score are as `HybridMatcher` has them
    usual_score: float
    pairs: pd.DataFrame  # each text's neighbours

    def first_matches(self) -> pd.DataFrame:
        """Each text is a query. One that has a duplicate is asked again, with its duplicates taken away.

        Those with a duplicate have half of the `weight`, and the two kinds without share the other half.
        """
        linked = np.flatnonzero(pd.Series(self.clusters).duplicated(keep=False))
        is_linked = self.pairs["query"].isin(linked)
        having, lone = self.pairs[is_linked], self.pairs[~is_linked]
        taken_away = having[~having["right"]].assign(crowding=crowding)
        lacking = [taken_away, lone] if len(lone) else [taken_away]

        def firsts(pairs: pd.DataFrame, has: bool, weight: float) -> pd.DataFrame:
            first = pairs.groupby("query").head(1)
            return first.assign(has=has, weight=weight / len(first))

        without = [firsts(pairs, has=False, weight=1 / len(lacking)) for pairs in lacking]
        return pd.concat([firsts(having, has=True, weight=1), *without])

    def grouped(self, hybrid: HybridMatcher, cuts: list[tuple[float, float]]) -> list[np.ndarray]:
        """For each pair of cuts, how many pairs are right, how many the groups hold, and how many are linked."""
        pairs = once(self.pairs.assign(probability=hybrid.probabilities(self.pairs)))
        hits, counts = as_hits(pairs, len(self.clusters)), {}
        wanted = [round(hybrid.but(group_cuts=each).cut_for(self.size, self.usual_score), 2) for each in cuts]
        for cut in set(wanted):
            sizes = groups.shares(groups.link(hits, cut), self.clusters)
            counts[cut] = (sizes[["both", "group", "cluster"]] - 1).sum().to_numpy() / 2
        return [counts[cut] for cut in wanted]


def corpus(domain: str, name: str, table: pd.DataFrame, sbert: Sbert) -> Corpus:
    """`table` has a `title`, a `body` and a `cluster` for each text. Equal texts count once."""
    table = table.drop_duplicates(["title", "body"])
    shared = SharedText((table["title"] + " " + table["body"]).str.strip())
    texts = list(map(shared.read, table["title"], table["body"]))
    hybrid, clusters = HybridMatcher(sbert).index(texts), table["cluster"].to_numpy()
    pairs = hybrid.neighbours().query("query != match")
    pairs = pairs.assign(right=clusters[pairs["query"]] == clusters[pairs["match"]])
    return Corpus(domain, name, clusters, hybrid.size, hybrid.usual_score, pairs)


def tracker(folder: Path) -> pd.DataFrame:
    table = pd.DataFrame(read_entries(folder / "issues.csv.gz", Counter(), None))
    place = {key: n for n, key in enumerate(table["id"])}
    links = pd.read_csv(folder / "links.csv", dtype=str).map(place.get).to_numpy().T
    linked = coo_array((np.ones(links.shape[1]), links), (len(table), len(table)))
    return table.assign(cluster=connected_components(linked, directed=False)[1])


def smaller(table: pd.DataFrame, size: int) -> pd.DataFrame:
    """Whole clusters at random, until a third of `size` texts have a duplicate, and then lone texts."""
    is_linked = table["cluster"].duplicated(keep=False)
    sizes = table.loc[is_linked, "cluster"].value_counts().sort_index().sample(frac=1, random_state=random)
    linked = table[table["cluster"].isin(sizes.index[sizes.cumsum() <= size / 3])]
    return pd.concat([linked, table[~is_linked].sample(size - len(linked), random_state=random)])


def tables(study: Study, trackers: list[Path]) -> dict[tuple[str, str], pd.DataFrame]:
    """Corpora of several sizes. Of Quora and the bank, they hold no test question."""
    found = {}
    for folder in trackers:
        found[folder.name, "whole"] = whole = tracker(folder)
        if len(whole) > 1000:
            found[folder.name, "400"] = smaller(whole, 400)
            found[folder.name, "400 titles"] = smaller(whole, 400).assign(body="")
            found[folder.name, "titles"] = whole.assign(body="")
    clusters = detection.clusters_of(validation := study.inputs.alike_pairs["validation"])
    quora = pd.DataFrame([(text, "", clusters[text]) for text in validation.corpus[:6000]])
    quora.columns = ["title", "body", "cluster"]
    found |= {("Quora", str(size)): smaller(quora, size) for size in (300, 1000)} | {("Quora", "6000"): quora}
    train = study.inputs.banking()["train"]
    bank = train.table.assign(body="", cluster=train.labels.argmax(axis=1)).sample(
        frac=1, random_state=random
    )
    for each in (3, 12):
        found["BANKING77", f"{each} an intent"] = bank.groupby("cluster").head(each)
    return found


def chosen(corpora: list[Corpus], sbert: Sbert) -> HybridMatcher:
    """A logistic regression on the first matches, and a search for the numbers that make the best groups.

    Each domain counts alike. A corpus's F0.5 counts as a share of the best that any of the numbers give it.
    """
    in_domain = Counter(each.domain for each in corpora)
    shares = [1 / in_domain[each.domain] for each in corpora]
    firsts = [each.first_matches().query("not differs") for each in corpora]
    rows = pd.concat(
        each.assign(weight=share * each["weight"]) for each, share in zip(firsts, shares, strict=True)
    )
    plain = rows[rows["template"] == 0]  # the doubt is left to the search
    line = LogisticRegression(C=1e5).fit(plain[FEATURES], plain["right"], plain["weight"])
    *weights, bias = (round(float(number), 1) for number in (*line.coef_[0], *line.intercept_))
    candidates, scores = [], []
    for doubt in DOUBTS:
        hybrid = HybridMatcher(sbert, weights=tuple(weights), bias=bias, doubt=doubt)
        candidates += [hybrid.but(group_cuts=cuts) for cuts in CUTS]
        scores.append([[f_half(*counts) for counts in each.grouped(hybrid, CUTS)] for each in corpora])
    table = np.hstack(scores)  # a row for each corpus, and a column for each candidate
    return candidates[np.argmax(shares @ (table / table.max(axis=1, keepdims=True)))]


def f_half(right: float, made: float, linked: float) -> float:
    """Like F1, but precision counts twice as much as recall."""
    return 1.25 * right / (made + 0.25 * linked)


def scored(corpus: Corpus, hybrid: HybridMatcher) -> dict[str, float]:
    first, ((right, made, linked),) = corpus.first_matches(), corpus.grouped(hybrid, [hybrid.group_cuts])
    probabilities, asked = hybrid.probabilities(first), first[first["has"]]
    five = corpus.pairs[corpus.pairs["query"].isin(asked["query"])].groupby("query").head(5)
    scores = {"top1": asked["right"].mean(), "top5": five.groupby("query")["right"].any().mean()}
    for level, cut in {"duplicate": hybrid.threshold, "possible": POSSIBLE * hybrid.threshold}.items():
        accepted = first[probabilities >= cut]
        scores[f"{level}_precision"] = np.average(accepted["right"], weights=accepted["weight"])
        scores[f"{level}_recall"] = accepted["right"].sum() / len(asked)
    return scores | {"group_precision": right / max(made, 1), "group_recall": right / linked}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, metavar="DIR")
    parser.add_argument("trackers", type=Path, nargs="+", metavar="FOLDER")
    options = parser.parse_args()
    study = laptop_study(options.data)
    sbert, rows = Sbert(Pretrained(study.settings["sbert_model"])), []
    with study.working():
        corpora = [corpus(*names, table, sbert) for names, table in tables(study, options.trackers).items()]
    for left_out in [*dict.fromkeys(each.domain for each in corpora), "none"]:
        hybrid = chosen([each for each in corpora if each.domain != left_out], sbert)
        print(
            f"Left out: {left_out}. Chosen: {hybrid.weights}, {hybrid.bias}, {hybrid.doubt}, {hybrid.group_cuts}."
        )
        for each in corpora:
            if left_out in (each.domain, "none"):
                names = {"left_out": left_out, "domain": each.domain, "corpus": each.name}
                rows.append(names | {"texts": len(each.clusters)} | scored(each, hybrid))
    table = pd.DataFrame(rows).round(3)
    storage.write_text(study.run.folder.parent / "travel.csv", table.to_csv(index=False))
    print(table.to_string(index=False))


if __name__ == "__main__":
    main()
