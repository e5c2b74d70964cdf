import shutil
from pathlib import Path

import pytest

import lib.encoders
from lib.context import PRECISION_VARIABLE
from question_study.cli.main import main
from question_study.runs.run import SAMPLE


@pytest.fixture
def old(request, tmp_path, monkeypatch, no_training):
    """The workspace that the test module's VERSION left, without its cache."""
    shutil.unpack_archive(
        Path(__file__).with_name(f"version-{request.module.VERSION}.zip"), folder := tmp_path / "old"
    )
    for name, value in {"HF_HUB_CACHE": str(folder / "hub"), "HF_HUB_OFFLINE": "1"}.items():
        monkeypatch.setattr(f"huggingface_hub.constants.{name}", value)
        monkeypatch.setenv(name, value)
    monkeypatch.delenv(PRECISION_VARIABLE, raising=False)
    lib.encoders.download.cache_clear()
    for path in folder.glob("results/*/*.json"):
        path.write_text(path.read_text("utf-8").replace("SAMPLE", SAMPLE.as_posix()), "utf-8")
    (folder / "results" / "last-run.txt").write_text("old")
    return folder


@pytest.fixture
def imported(old):
    """Another workspace, which has imported the export."""
    assert main(["cache", "import", str(old / "export.zip"), f"--workspace={old.parent / 'new'}"]) == 0
    return old.parent / "new"
