"""The published runs: writing their records, and opening them as a copy in a workspace, with no training."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import joblib
from joblib.externals.loky import ProcessPoolExecutor  # which, unlike Python's, needs no guard in a script

from lib import StudyError, __version__, storage
from lib.board import Board
from lib.keys import plain_digest
from lib.pieces import Piece
from lib.records import Record
from lib.store import slug
from lib.study import Study
from question_study.runs import identities, keeping, manifest, notebooks, originals, packing, steps
from question_study.runs import run as runs
from question_study.runs.inputs import inputs_of, study_of
from question_study.runs.planning import COPY_OF, Plan, published_request
from question_study.runs.receiving import receive
from question_study.runs.run import Run


def write_records(run: Run, folder: Path) -> int:
    """What the run has finished, and how many results that is. Of a notebook that it has not, the records stay."""
    study, is_thorough = study_of(run), run.profile == "thorough"
    earlier, before = packing.Published(folder), packing.read_index(folder)
    executed = {name[:2] for name in manifest.read(run.folder).get("code", ())}
    index = packing.blank_index()
    index["splits"] = {board.name: board.splits for board in study.boards}
    with storage.replacing(folder) as partial:
        partial.mkdir()
        used = Counter[str]()

        def pack(key: str, name: str, made: dict, prefix: str = "", only_hits: bool = False) -> None:
            entry = study.store.get(key, like=made.get("metadata")) or next(iter(earlier.find(key)), None)
            if not entry:
                raise StudyError(f"The cache no longer holds {name}. Run {run.name} again, then publish.")
            if key not in index["entries"]:
                used[stem := slug(prefix + name)] += 1
                index["entries"][key] = stem + f"-{used[stem]}" * (used[stem] > 1)
                entry.metadata.update({} if made.get("rows") is None else {"rows": made["rows"]})
                packing.pack(study, entry, partial / index["entries"][key], only_hits)

        for board in () if is_thorough else study.boards:
            finished = {name: each for name, each in board.originals.records().items() if each.results}
            index["methods"][board.name] = {name: listed(record) for name, record in finished.items()}
            for name, record in finished.items():
                for key, result in zip(record.keys, record.results, strict=True):
                    pack(key, f"{board.saved_model} {name}", result)
                key, made = record.made()[0]
                weights = partial / index["entries"][key]
                is_wanted = f"{board.saved_model} {name}" in packing.WITH_WEIGHTS and not weights.exists()
                if is_wanted and (trained := study.store.get(key, with_weights=True, like=made)):
                    packing.pack_weights(trained, weights)
        for path in notebooks.select(tasks=run.tasks, profile=run.profile):
            number, asked = path.name[:2], steps.read(run, path)
            if number not in executed:
                kept = before["notebooks"].get(number, [])
                asked = [*{(step["name"], step["key"]): step for step in kept + asked}.values()]
            for step in asked:
                pack(step["key"], step["name"], step, f"{number}-" * is_thorough, not is_thorough)
            if asked:
                index["notebooks"][number] = [{"name": step["name"], "key": step["key"]} for step in asked]
            if is_thorough:
                methods = before["pieces"].get(number, {})
                index["pieces"][number] = _methods_of(study.piece(number), methods, {*index["entries"]})
        ids: dict[str, Any] = {}
        for task in run.tasks:
            ids |= identities.of(inputs_of(study), task)
        packing.save_arrays(partial / identities.FILE, ids)
        storage.write_json(partial / packing.INDEX, index)
    return len(index["entries"])


def _methods_of(piece: Piece, earlier: dict[str, dict], keys: set[str]) -> dict[str, dict]:
    """A piece's originals by task, as far as their results are among the published `keys`."""
    found = {}
    for board in (piece.tagging, piece.matching):
        methods = earlier.get(board.name, {})
        for name, record in board.originals.records().items():
            methods[name] = listed(record) | {"model": record.results[0]["rows"][0]["model"]}
        found[board.name] = {name: each for name, each in methods.items() if {*each["keys"]} <= keys}
    return found


def listed(record: Record) -> dict[str, Any]:
    """A method as the index has it."""
    return {"keys": record.keys, "settings": {name: " ".join(each) for name, each in record.settings.items()}}


def opened(
    workspace: Path,
    name: str,
    data: Path | None = None,
    device: str = "auto",
    say: Callable[[str], None] = print,
) -> Run:
    """The workspace's copy of a published run. It is made again if the records or the data change."""
    folder = runs.folder_of(workspace, name)
    with storage.lock(folder.with_name(f"{folder.name}-opening")):
        earlier = storage.read_json(folder / COPY_OF, {})
        request = published_request(workspace, name, data, device)
        if (folder / "run.json").exists() and not earlier:
            raise StudyError(
                f"{folder} holds a run of your own, and the published run needs that name. Rename it."
            )
        run, source = Plan(request).prepare(say), runs.records_of(name)
        index, files = packing.read_index(source), {key: each.digest for key, each in run.sources.items()}
        digest = plain_digest(index, files, run.settings, __version__)
        copy_of = {"data": request.data and str(request.data.resolve()), "digest": digest}
        if earlier.get("digest") != digest:
            say(f"Opening the published run {name}. This takes about a minute, the first time only.")
            with keeping.made_aside(run, say) as draft:
                _read_side_by_side(draft)
                _check_data(study := study_of(draft), source)
                pieces = [(study.piece(number), methods) for number, methods in index["pieces"].items()]
                for owner, methods in [(study, index["methods"]), *pieces]:
                    for task, of_task in methods.items():
                        board = getattr(owner, task)
                        receive(board, [_record(board, name, method) for name, method in of_task.items()])
                originals.add(originals.describe(study, only_new=True))
                storage.write_json(draft.folder / COPY_OF, copy_of)
                draft.save()
        storage.write_json(folder / COPY_OF, copy_of)
        run.save()
    return run


def _read_side_by_side(run: Run) -> None:
    """Fill the cache with both tasks' data at once, if that is worth starting a process for."""
    if run.origin == "real" and joblib.cpu_count() > 1:
        with ProcessPoolExecutor(1) as other_process:
            matching = other_process.submit(_read, run, "matching")
            _read(run, "tagging")
            matching.result()


def _read(run: Run, task: str) -> None:
    study_of(run).inputs.vectors(task)


def _record(board: Board, name: str, method: dict[str, Any]) -> Record:
    entries = [board.store.find(key)[0] for key in method["keys"]]
    settings = {setting: text.rsplit(" ", 1) for setting, text in method["settings"].items()}
    results = []
    for seed, entry in enumerate(entries, board.study.run.settings["seed"]):
        result = board.scored(name, seed, None, entry)
        rows = [row | {"model": method.get("model", row["model"])} for row in result.rows]
        results.append({"seed": seed, "metadata": result.metadata, "rows": rows})
    return Record(name, name, method["keys"], entries[0].metadata["code"], board.splits, settings, results)


def _check_data(study: Study, source: Path) -> None:
    """The pieces have the reference's splits."""
    folder = source if (source / identities.FILE).exists() else runs.records_of("reference")
    for task in study.run.tasks:
        if (folder / identities.FILE).exists() and not identities.are_in(folder, inputs_of(study), task):
            path = inputs_of(study).source(runs.TASK_INPUTS[task]).path
            raise StudyError(
                f"{path} holds other questions than the published run's, or with other labels, or in another order. "
                "Take it out of its folder, and the right ones are downloaded; or name a folder that has them with "
                "--data DIR."
            )
