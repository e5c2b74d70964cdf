"""The committed reference run, and the pages that quote it."""

import re

import numpy as np
import pandas as pd
import pytest
from expected import ADVICE
from taught import defined

import lib
from lib import code, definitions, pieces, records
from lib.store import Folder, Store
from question_study.files import crawl
from question_study.runs import notebooks, packages, packing
from question_study.runs.run import CHECKOUT, STORED_PIECES, records_of
from question_study.sharing import findings, publish

REFERENCE = CHECKOUT / "results" / "reference"
CLAIMS = [claim for claims in defined("08", "CLAIMS").values() for claim in claims]


def test_no_two_pages_disagree():
    for path, wanted in findings.documents(CHECKOUT).items():
        assert path.read_text(encoding="utf-8") == wanted, "run `question-study publish`"
    verdicts = records.read_table(REFERENCE, "verdicts")
    assert verdicts["claim"].tolist() == CLAIMS and {*verdicts["verdict"]} <= {"holds", "fails", "open"}
    wanted = {(row.statement, row.as_written, row.verdict) for row in verdicts.itertuples()}
    for page in ("README.md", "docs/findings.md"):
        text = (CHECKOUT / page).read_text(encoding="utf-8")
        assert {*re.findall(r"^\| \[(.*?)\]\S+ \| \*\*(.*?)\*.*? \| \*\*(\w+)", text, re.M)} == wanted
    shown = {}
    for path in notebooks.with_pieces():
        outputs = "".join(str(cell.get("outputs")) for cell in notebooks.read(path).cells).replace("\\'", "'")
        row = r'ipynb">(.*?)</a></td><td[^>]*><strong>(.*?)<.*?<strong>(\w+)'
        shown[path.name[:2]] = {*re.findall(row, outputs.replace("&#x27;", "'"))}
        assert shown[path.name[:2]] <= wanted and not re.search(r"<td>(holds|fails|open)<", outputs)
    assert shown["08"] == wanted == set.union(*(rows for number, rows in shown.items() if number < "08"))


def test_the_published_verdicts_are_those_of_the_published_pieces():
    verdicts = records.read_table(REFERENCE, "verdicts").set_index("claim")
    tests = records.read_table(STORED_PIECES, "claims").query("is_deciding").groupby("claim").last()
    assert verdicts["difference"][tests.index].equals(tests["difference"]), "execute and publish notebook 08"
    assert {*verdicts["source"]} == {"published"}
    supporting = records.read_table(REFERENCE, "claims").query("~is_deciding")
    assert len(supporting) > 12 and supporting["verdict"].isna().all()


def test_a_stand_in_decides_no_published_claim():
    tests = pd.concat(records.read_table(folder, "claims") for folder in (REFERENCE, STORED_PIECES))
    unsettled = tests.query("is_deciding").drop_duplicates("claim", keep="last").dropna(subset="unsettled")
    verdicts = records.read_table(REFERENCE, "verdicts").set_index("claim")["verdict"]
    assert len(unsettled) and {*verdicts[unsettled["claim"]]} == {"open"}


def test_a_figure_that_the_prior_would_meet_is_not_informative():
    figures = records.read_table(REFERENCE, "replication").set_index(["method", "score"])["informative"]
    assert not figures["dense-small"].any() and not figures["knn-128", "test loss"]
    assert figures["knn-1", "test F1"] and figures["tfidf"].all()


def test_the_readme_shows_what_tag_really_answers(tmp_path):
    readme = (CHECKOUT / "README.md").read_text(encoding="utf-8")
    question, shown = re.search(r'\$ ./run_all.sh tag "(.*)"\n.*\n1 +\1 +(.*)', readme).groups()
    answers = {each["tag"]: each["probability"] for each in lib.load_tagger(workspace=tmp_path).tag(question)}
    assert {tag: float(value) for tag, value in map(str.split, shown.split("  "))} == pytest.approx(
        answers, abs=0.006
    )


def test_the_readme_is_short():
    assert len((CHECKOUT / "README.md").read_text(encoding="utf-8")) < 10_000


def test_the_reference_run_has_every_claim_and_real_data():
    assert set(pd.read_csv(CHECKOUT / "results/reference/claims.csv")["claim"]) == set(CLAIMS)
    assert (
        not pd.read_csv(CHECKOUT / "results/reference/tagging.csv")["data"]
        .str.contains("model-written")
        .any()
    )


def test_the_code_that_computes_is_accepted():
    for package, digest in packages.digests().items():
        assert digest == code.accepted()["code"][package][-1], ADVICE
    assert lib.__version__ in code.accepted()["versions"]


@pytest.mark.parametrize(
    ("name", "numbers"), [("reference", "01 02 03 04 05 06 08 10"), ("thorough", "11 12 13 14")]
)
def test_every_published_record_is_served_and_they_are_small(name, numbers):
    index, layer = packing.read_index(folder := records_of(name)), packing.Published(folder)
    store = Store(
        Folder(folder / "nothing"), packages=packages.PACKAGES, received=[layer], any_precision=True
    )
    assert all(map(store.get, index["entries"])) and [*index["notebooks"]] == numbers.split()
    assert all([*index["methods"][task]] == definitions.names(task) for task in index["methods"])
    assert {path.stem for path in folder.glob("*.npz")} == {*index["entries"].values(), "ids"}
    weights = sum(path.stat().st_size for path in folder.glob("*/**/*.*"))
    assert weights < 10e6 and sum(path.stat().st_size for path in folder.parent.rglob("*.*")) - weights < 15e6


def test_the_published_records_hold_numbers_only_for_the_listed_questions():
    for path in CHECKOUT.glob("results/*/records/*.npz"):
        with np.load(path) as file:
            assert all(array.dtype.kind in "biuf" for array in file.values())
    with np.load(records_of("reference") / "ids.npz") as ids:
        assert {*ids["tagging test"].astype(str)} < {*crawl.ids()} and len(crawl.ids()) == 30_000
        assert all((each > 0).all() for each in ids.values())


def test_the_stored_pieces_hold_the_reports_encoders():
    for task, method, model in [
        ("tagging", "bert", "bert-base-uncased"),
        ("matching", "sbert", "all-mpnet-base-v2"),
    ]:
        models = records.read_table(STORED_PIECES, task).set_index("method")["model"][[method]]
        assert models.str.startswith(model).all()


def test_the_stored_hits_give_the_stored_scores():
    scores = records.read_table(STORED_PIECES, "matching").query("split == 'test' and protocol == 'clusters'")
    with np.load(pieces.items_file(STORED_PIECES, "13")) as file:
        means = {key.split()[-1]: file[key].mean() for key in file}
    assert means == pytest.approx(scores.groupby("method")["top1"].mean().to_dict(), abs=1e-6)


@pytest.mark.parametrize("path", notebooks.with_pieces(), ids=lambda path: path.stem)
def test_a_committed_notebook_is_executed_small_and_shows_only_sample_questions(path):
    cells = [cell for cell in notebooks.read(path).cells if cell.cell_type == "code"]
    assert all(cell.execution_count for cell in cells) and path.stat().st_size < 400_000
    for cell in cells:
        if "shows-data" in notebooks.tags(cell):
            assert cell.outputs[0].data["text/markdown"] == publish.FROM_SAMPLE


@pytest.mark.parametrize(
    "page", [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))], ids=lambda p: p.name
)
def test_links_in_the_docs_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / (file or page.name)
        assert target.exists(), file
        if anchor and target.suffix == ".md":
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings], file
