"""Time and memory of `question-study duplicates` on Quora's questions, nothing cached. Writes results/scale.csv."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.measure import laptop_study, measuring
from lib import storage


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, metavar="DIR")
    study = laptop_study(parser.parse_args().data)
    texts = pd.unique(study.inputs.pair_rows[["question1", "question2"]].to_numpy().ravel())
    for size in (10_000, 100_000):
        with tempfile.TemporaryDirectory() as empty:
            storage.write_text(file := Path(empty, "questions.txt"), "\n".join(texts[:size]))
            line = [
                sys.executable,
                "-m",
                "lib",
                "duplicates",
                str(file),
                f"--workspace={empty}",
            ]
            with measuring("duplicates", size, own=False):
                subprocess.run(line, check=True, stdout=subprocess.DEVNULL)


if __name__ == "__main__":
    main()
