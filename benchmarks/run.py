"""Time each step beside its peer, and write results/benchmarks.csv. Run it on an idle machine."""

import argparse
import sys
from functools import partial
from pathlib import Path

sys.path[0] = str(Path(__file__).resolve().parent.parent)  # so that it runs as a script

from benchmarks import finetune, matching, preparation, tagging
from benchmarks.measure import laptop_study
from lib import StudyError, records


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, metavar="DIR")
    parser.add_argument("--only", help="names of benchmarks, with commas between; the other rows are kept")
    parser.add_argument("--peer-minutes", type=float, default=2, help="when `finetune` stops the Trainer")
    options = parser.parse_args()
    benchmarks: dict = {
        "clean": preparation.clean,
        "knn": tagging.knn,
        "linear": tagging.linear,
        "finetune": partial(finetune.finetune, peer_minutes=options.peer_minutes),
        "encode": matching.encode,
        "sif": matching.sif,
        "dense-search": matching.dense_search,
        "lexical-search": matching.lexical_search,
    }
    names = options.only.split(",") if options.only else list(benchmarks)
    if unknown := [name for name in names if name not in benchmarks]:
        parser.error(f"there is no benchmark {unknown[0]}; choose from {', '.join(benchmarks)}")
    try:
        study = laptop_study(options.data)
        for row in (row for name in names for row in benchmarks[name](study)):
            ratio = row.peer / row.ours
            print(
                f"{row.name}: ours {row.ours:.2f} s, peer {row.peer:.2f} s, {ratio:.1f}x ({row.note})",
                flush=True,
            )
            numbers = {"ours": round(row.ours, 3), "peer": round(row.peer, 3), "ratio": round(ratio, 2)}
            records.add_rows(
                study.run.folder.parent, "benchmarks", [{"name": row.name, **numbers, "note": row.note}]
            )
    except StudyError as error:
        parser.error(str(error))
    except ModuleNotFoundError as error:
        parser.error(f'{error}. The peers are an extra: pip install ".[benchmarks]"')


if __name__ == "__main__":
    main()
