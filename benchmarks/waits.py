"""Time what a user waits for, through the command, a program and a notebook. Run it on an idle machine.

It writes results/waits.csv. With --bin it times another installation, such as an earlier version.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import nbformat
import pandas as pd

from lib import storage
from question_study.runs.run import find_workspace

Wait = tuple[str, str, list[str]]  # what is waited for, the interface, and its command line
TAG = "Why does my flexbox row overflow?"
MATCH = "How do I keep bread from going stale?"
OPEN = "import lib; study = lib.open_study('reference')"


def write_inputs(data: Path, folder: Path) -> None:
    """Rows that no setting was chosen on."""
    pairs = pd.read_csv(next(data.glob("quora_duplicate_questions.tsv*")), sep="\t").dropna()[300_000:]
    texts = pd.unique(pairs[["question1", "question2"]].to_numpy().ravel())
    posts = pd.read_csv(next(data.glob("Questions.csv*")), usecols=["Id", "Title", "Body"])
    bank = pd.read_csv(data / "banking77" / "train.csv").sample(frac=1, random_state=0)
    for size in (100, 1000, 10_000):
        (folder / f"quora-{size}.txt").write_text("\n".join(texts[:size]), encoding="utf-8")
        posts.tail(size).to_csv(folder / f"posts-{size}.csv", index=False)
        bank.head(size).to_csv(folder / f"bank-{size}.csv", index=False)
        # From the other end, so that `learn` finds none of them encoded by an earlier wait.
        pairs.tail(size).to_csv(folder / f"pairs-{size}.tsv", sep="\t", index=False)


def waits(data: Path, folder: Path) -> Iterator[Wait]:
    """In this order, as some find what an earlier one left."""

    def command(name: str, *arguments: str) -> Wait:
        return name, "command", ["question-study", *arguments]

    def program(name: str, code: str) -> Wait:
        return name, "program", ["python", "-c", code]

    def notebook(name: str, code: str) -> Wait:
        kernel = {"name": "python3", "language": "python", "display_name": "Python 3"}
        cells = [nbformat.v4.new_code_cell(code)]
        nbformat.write(
            nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), folder / "a.ipynb"
        )
        return name, "notebook", ["papermill", "a.ipynb", "b.ipynb"]

    for size in (100, 1000, 10_000):
        yield command(f"duplicates, {size:,} titles", "duplicates", f"quora-{size}.txt")
    yield command("duplicates, 1,000 posts with bodies", "duplicates", "posts-1000.csv", "--bodies")
    yield command("match, 1 in 10,000 indexed titles", "match", MATCH, "--corpus=quora-10000.txt")
    yield command("match, 1,000 in those", "match", "--file=posts-1000.csv", "--corpus=quora-10000.txt")
    for interface in (program, notebook):
        yield interface(
            "match, 1 in 10,000 indexed titles",
            f"import lib; lib.load_matcher('quora-10000.txt').match({MATCH!r})",
        )
    yield command("inspect, 100 posts", "inspect", "posts-100.csv")
    yield command("inspect, 10,000 posts", "inspect", "posts-10000.csv")
    yield command("tag, 1 question", "tag", TAG)
    for interface in (program, notebook):
        yield interface("tag, 1 question", f"import lib; lib.load_tagger().tag({TAG!r})")
    yield command("tag, 1,000 posts", "tag", "--file=posts-1000.csv")
    yield command("opening and ten notebooks, first time", "run", "--name=reference", f"--data={data}")
    yield command("opening and ten notebooks, again", "run", "--name=reference")
    for interface in (program, notebook):
        yield interface("first table of taggers", f"{OPEN}; study.tagging.scores('linear', 'knn-16')")
        yield interface("first table of matchers", f"{OPEN}; study.matching.scores('tfidf', 'sif')")
    yield command("course", "course", "class")
    for size in (1000, 10_000):
        learn = ["learn", "--quick", f"--name=own-{size}"]
        yield command(f"learn --quick, {size:,} short questions", *learn, f"--questions=bank-{size}.csv")
        yield command(f"learn --quick, {size:,} pairs", *learn, f"--pairs=pairs-{size}.tsv")
    yield command("sample, first time", "run", "--profile=sample")
    yield command("sample, again", "run", "--profile=sample")


def measured(line: list[str], binaries: Path, folder: Path) -> dict[str, float]:
    """Processor time is that of the command and of all that it starts."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    variables = [f"QUESTION_STUDY_WORKSPACE={folder}", f"PATH={binaries}:/usr/bin:/bin"]
    subprocess.run(["env", *variables, *line], cwd=folder, check=True, capture_output=True)
    seconds, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    processor = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return {"seconds": round(seconds, 1), "cpu_seconds": round(processor, 1)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, metavar="DIR")
    parser.add_argument("--bin", type=Path, default=Path(sys.executable).parent, metavar="DIR")
    parser.add_argument("--only", default="", help="the starts of the waits' names, with semicolons between")
    options, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as empty:
        write_inputs(options.data, folder := Path(empty))
        for name, interface, line in waits(options.data.resolve(), folder):
            if name.startswith(tuple(options.only.split(";"))):
                rows.append({"wait": name, "interface": interface} | measured(line, options.bin, folder))
                print(*rows[-1].values(), sep="\t", flush=True)
    storage.write_text(find_workspace() / "results" / "waits.csv", pd.DataFrame(rows).to_csv(index=False))


if __name__ == "__main__":
    main()
