"""The committed reference run, and the pages that quote it."""

import re

import pandas as pd
import pytest

from lib.runs import findings, notebooks, publish
from lib.study.definitions import defined
from lib.study.run import CHECKOUT

CLAIMS = [claim for claims in defined("08", "CLAIMS").values() for claim in claims]


def test_the_readme_and_findings_agree_with_the_reference_results():
    for path, wanted in findings.documents(CHECKOUT).items():
        assert path.read_text(encoding="utf-8") == wanted, "run `question-study publish`"


def test_the_reference_run_has_every_claim_and_real_data():
    assert set(pd.read_csv(CHECKOUT / "results/reference/claims.csv")["claim"]) == set(CLAIMS)
    assert (
        not pd.read_csv(CHECKOUT / "results/reference/tagging.csv")["data"]
        .str.contains("model-written")
        .any()
    )


@pytest.mark.parametrize("path", notebooks.select(), ids=lambda path: path.stem)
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
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
