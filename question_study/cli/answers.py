"""The commands `tag`, `match`, `duplicates` and `learn`. Imports stand inside them, so that each stays quick."""

from __future__ import annotations

import json
import math
import shlex
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from lib import StudyError
from question_study.cli.arguments import hints_of, reading
from question_study.cli.terminal import CONTROL, complain, counted, print_csv, print_table
from question_study.files.readers import (
    Entry,
    names_its_rows,
    read_entries,
    read_questions,
)
from question_study.runs.run import Run, find_workspace
from question_study.serving.texts import FROM_SAMPLE, as_texts, check_threshold, check_top, warn

if TYPE_CHECKING:
    import pandas as pd

    from question_study.serving.for_duplicates import Answer, QuestionMatcher


def tag(options: Namespace) -> None:
    if options.text is not None and not options.text.strip():
        raise StudyError("The question is empty. Give its text in quotes, or use --file FILE.")
    check_top(options.top)
    with reading(options, options.file):
        from question_study.serving.for_tags import (
            PUBLISHED_TAGGER,
            as_questions,
            load_tagger,
            rows_as_questions,
        )

        tagger, dropped = load_tagger(options.name, options.workspace), Counter[str]()
        published = "the published tagger, which knows Stack Overflow's commonest tags"
        _say_run(published if tagger._place == PUBLISHED_TAGGER else f"the run {tagger.name}", tagger._run)
        if options.file:
            rows = read_questions(options.file, dropped, need_tags=False, need_text=False)
            batches: Iterable = map(rows_as_questions, iter(lambda: list(islice(rows, 2048)), []))
        else:
            batches = [as_questions([options.text])]
        for number, questions in enumerate(batches):
            found = tagger._answer(questions, options.top, options.confident)
            _print_tags(
                options,
                [*zip(questions.table["id"], questions.table["title"], found, strict=True)],
                not number,
            )
    _say_dropped(options.file, dropped)


def _print_tags(options: Namespace, answers: list[tuple], is_first: bool) -> None:
    if options.json:
        print(*(json.dumps({"id": key, "tags": tags}) for key, _, tags in answers), sep="\n")
    elif options.csv:
        rows = [
            (key, title, *each.values())
            for key, title, tags in answers
            for each in tags or [dict.fromkeys("ab", "")]
        ]
        print_csv([["id", "title", "tag", "probability"]] * is_first + rows)  # type: ignore[operator]
    else:
        lines = [
            (key, title, "  ".join(f"{each['tag']} {each['probability']:.2f}" for each in tags) or "none")
            for key, title, tags in answers
        ]
        print_table(["id", "question", "tags and their probabilities"], lines)


def match(options: Namespace) -> None:
    check_top(options.top)
    dropped = Counter[str]()
    with reading(options, options.corpus, options.file):
        queries = (
            read_entries(options.file, dropped, options.bodies)
            if options.file
            else [Entry("", " ".join(as_texts(options.text)[0].split()))]
        )
        has_ids = options.file and (
            options.file.resolve() == options.corpus.resolve()
            or all(map(names_its_rows, (options.file, options.corpus)))
        )
        matcher = _matcher(options, options.corpus)
    _say_dropped(options.file, dropped)
    if options.threshold is not None:
        matcher.threshold = check_threshold(options.threshold)
    # A row with the id and the text of a row of the corpus is that row, and no duplicate of it.
    rows = {(entry.id, entry.title): n for n, entry in enumerate(matcher._entries)}
    selves = [rows.get((query.id, query.title), -1) if has_ids else -1 for query in queries]
    answers = matcher._answer(queries, options.top, options.confident, selves)
    if options.csv:
        print_csv([["query_id", "query", "has_duplicate", "id", "text", "score", "probability", "possible"]])
    for query, answer in zip(queries, answers, strict=True):
        if options.json:
            line = {"query": query.title} | answer._asdict()
            print(json.dumps({"id": query.id} | line if options.file else line))
        elif options.csv:
            has_duplicate, possible = str(answer.has_duplicate).lower(), str(answer.possible).lower()
            found = [[*each.values()] for each in answer.matches] or [[""] * 4]
            print_csv([query.id, query.title, has_duplicate, *each, possible] for each in found)
        else:
            _print_matches(query, answer, options.confident)


def _print_matches(query: Entry, answer: Answer, confident: bool) -> None:
    print(CONTROL.sub(" ", f"{query.id}: {query.title}" if query.id else query.title))
    if answer.has_duplicate:
        print("It likely has a duplicate.")
    elif answer.possible:
        print(
            "It possibly has a duplicate." + (" Without --confident, that is shown.\n" if confident else "")
        )
    elif answer.matches:
        print("It likely has no duplicate. The nearest questions:")
    elif confident:
        print("  No duplicate.\n")
    else:
        print("  No match: it has no word that the corpus or the encoder knows.\n")
    if rows := [(f"{m['score']:.3f}", f"{m['probability']:.2f}", m["id"], m["text"]) for m in answer.matches]:
        print_table(["score", "probability", "id", "question"], rows)


def duplicates(options: Namespace) -> None:
    with reading(options, options.file):
        matcher = _matcher(options, options.file)
    if options.pairs:
        pairs = matcher._pairs(options.threshold)
        rows = [
            (pair["probability"], *pair["questions"][0].values(), *pair["questions"][1].values())
            for pair in pairs
        ]
        _print_found(options, pairs, ["probability", "id", "text", "other_id", "other_text"], rows)
        return
    groups = matcher._groups(options.threshold)
    rows = [(number, *each.values()) for number, group in enumerate(groups, 1) for each in group]
    _print_found(options, [{"questions": group} for group in groups], ["group", "id", "text"], rows)
    complain(
        f"{len(groups):,} groups hold {len(rows):,} of the {len(matcher._entries):,} questions. --pairs lists more."
    )


def _print_found(options: Namespace, records: list[dict], header: list[str], rows: list[tuple]) -> None:
    if options.json:
        for record in records:
            print(json.dumps(record))
    elif options.csv:
        print_csv([header, *rows])
    elif rows:
        print_table(header, [(f"{first:.2f}" if options.pairs else first, *rest) for first, *rest in rows])


def learn(options: Namespace) -> None:
    if not options.name:
        raise StudyError(
            "Give the run a name with --name RUN. `tag`, `match` and `duplicates` then take that name."
        )
    from question_study.serving import learning

    given = {key: getattr(options, key) for key in ("questions", "pairs", "workspace", "quick", "device")}
    scores = learning.learn(options.name, settings=options.set, **given, **hints_of(options))
    where = shlex.join(
        ["--name", options.name, *(["--workspace", options.workspace] if options.workspace else [])]
    )
    following = {
        "tagging": ['tag "A new question" --confident'],
        "matching": ["duplicates FILE", 'match "A new question" --corpus FILE'],
    }
    for task, table in scores.items():
        names = [name for name in table if name != "n_test" and not name.endswith(("_low", "_high"))]
        print(f"\n{task.capitalize()}, on {table['n_test'].max():,} held-back questions, with 95% intervals:")
        print_table(
            ["method", *names],
            [(method, *(_score_text(row, name) for name in names)) for method, row in table.iterrows()],
        )
    print(
        "Next:",
        *(f"question-study {line} {where}" for task in scores for line in following[task]),
        sep="\n  ",
    )


def _score_text(row: pd.Series, name: str) -> str:
    ends = f" ({row[f'{name}_low']:.3f} to {row[f'{name}_high']:.3f})" if f"{name}_low" in row else ""
    return "" if math.isnan(row[name]) else f"{row[name]:.3f}{ends}"


def _matcher(options: Namespace, corpus: Path) -> QuestionMatcher:
    key, _, model = (part.strip() for part in (options.set or "sbert_model=").partition("="))
    if key != "sbert_model" or (options.set and not model):
        raise StudyError(f"--set {options.set}: the one setting of `{options.command}` is sbert_model=MODEL.")
    entries = read_entries(corpus, dropped := Counter[str](), options.bodies)
    from question_study.models.duplicates.hybrid import HybridMatcher
    from question_study.serving.for_duplicates import QuestionMatcher

    matcher = QuestionMatcher(entries, find_workspace(options.workspace), options.name, model, options.bodies)
    if isinstance(method := matcher._method, HybridMatcher):
        _say_run(method.model, None)
    else:
        _say_run(f"the run {method.name}", method.run)
        if method.is_fitted:
            _say_if_other_data(method.run, corpus)
        else:
            warn("This run has no judge, so the probabilities are a guess from the cosine.")
    _say_dropped(corpus, dropped)
    return matcher


def _say_if_other_data(run: Run | None, corpus: Path) -> None:
    data = "Quora's pairs"
    if run and run.origin != "real":
        pairs = Path(run.sources["pairs"].path if "pairs" in run.sources else "")
        if pairs.resolve() == corpus.resolve():
            return
        data = "the sample" if run.origin == "sample" else pairs.name or "other pairs"
    warn(f"The threshold was chosen on {data}, not on {corpus.name}. --threshold sets another.")


def _say_run(who: str, run: Run | None) -> None:
    complain(f"Answered by {who}.")
    if run and run.origin == "sample":
        warn(FROM_SAMPLE)


def _say_dropped(path: Path | None, dropped: dict[str, int]) -> None:
    if dropped:
        complain(f"Dropped from {path}: {counted(dropped)}.")
