import subprocess
import sys
from pathlib import Path

import pytest

from lib import StudyError
from question_study.files.downloads import describe, find


@pytest.mark.parametrize(
    ("name", "filename"),
    [
        ("questions", "Questions.csv"),
        ("questions", "Questions.csv.zip"),
        ("tags", "Tags.csv.gz"),
        ("pairs", "quora_duplicate_questions.tsv.gz"),
        ("pairs", "QQP/train.tsv"),
        ("glove-50", "glove-wiki-gigaword-50.gz"),
        ("glove-300", "glove.6B/glove.6B.300d.txt"),
    ],
)
def test_finds_packed_and_hand_downloaded_files(tmp_path, name, filename):
    path = tmp_path / filename
    path.parent.mkdir(exist_ok=True)
    path.write_text("x")
    assert find(name, tmp_path) == path
    assert describe([name], tmp_path) == []
    assert find("glove-100", tmp_path) is None


def test_an_empty_file_or_an_absent_folder_holds_nothing(tmp_path):
    (tmp_path / "Tags.csv").touch()
    assert find("tags", tmp_path) is None
    assert find("tags", tmp_path / "absent") is None


def test_an_unknown_name_is_refused(tmp_path):
    with pytest.raises(StudyError, match="glove-50"):
        find("glove-25", tmp_path)


def test_describes_each_missing_file_and_the_total(tmp_path):
    (tmp_path / "Tags.csv").write_text("x")
    assert describe(["questions", "tags", "pairs", "pairs"], tmp_path) == [
        "Questions.csv: 1,930 MB",
        "quora_duplicate_questions.tsv: 58 MB",
        "1,988 MB to download",
    ]


def test_the_import_is_light():
    code = "import sys, question_study.files.downloads; "
    code += "assert not {'torch', 'pandas', 'requests', 'pooch', 'kagglehub'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[2])
