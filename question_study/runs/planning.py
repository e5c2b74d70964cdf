"""From what the user asked for to a `Run`: which profile, which files, which name."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from lib import StudyError, storage
from lib.keys import plain_digest
from question_study.files import crawl, downloads, readers
from question_study.files.readers import Hints, reading_with
from question_study.files.readers.dump import duplicate_links, links_file
from question_study.files.readers.locating import locate
from question_study.runs.run import (
    BANKING,
    PUBLISHED_RUNS,
    SAMPLE,
    TASK_INPUTS,
    Run,
    Source,
    absolute,
    find_run,
    folder_of,
    stored_run,
)
from question_study.runs.settings import load_settings

GLOVES = ["glove-50", "glove-100", "glove-200", "glove-300"]
TEXT_FILES = ("questions", "tags", "pairs")
CRAWLED = ("crawl", "pairs")
COPY_OF = "copy-of.json"  # in the copy of a published run: what it was made from
THOROUGH_RUN = "thorough-run"  # results/thorough holds what was published


@dataclass
class Request:
    workspace: Path
    name: str | None = None
    profile: str | None = None
    data: Path | None = None
    questions: Path | None = None
    pairs: Path | None = None
    vectors: Path | None = None
    changes: Sequence[str] = ()
    device: str = "auto"
    hints: Hints = field(default_factory=Hints)  # type: ignore[arg-type]
    is_published: bool = False  # the data and settings of a published run, and nothing else


class Plan:
    """Checks a request without reading or fetching any data. `prepare` then does both."""

    def __init__(self, request: Request) -> None:
        self.request, self.raw = request, request.workspace / "data" / "raw"
        if request.data and not request.data.is_dir():
            raise StudyError(f"--data {request.data}: there is no such folder.")
        if request.name is not None and not request.is_published:
            check_name(request.name, request.workspace)
        if request.vectors:
            readers.source_files(request.vectors)  # refuses a file that is missing, or isn't data
        with reading_with(request.hints):
            for path in filter(None, (request.questions, request.pairs)):
                readers.source_files(path)
            self.pairs = request.pairs or _linked_dump(request.questions)
        self.own = bool(request.questions or request.pairs)
        # The crawl may have come only to open the published run, so it counts once `laptop` has run.
        kinds = [TEXT_FILES, CRAWLED] if stored_run(request.workspace, "laptop") else [TEXT_FILES]
        downloaded = any(all(downloads.find(name, self.raw) for name in kind) for kind in kinds)
        self.profile = request.profile or ("laptop" if self.own or request.data or downloaded else "sample")
        self.settings = load_settings(self.profile, request.changes)
        self.is_sample = self.profile == "sample" and not (self.own or request.data)
        self.folder = request.data or (SAMPLE if self.is_sample else self.raw)

        glove = self._choose_vectors()
        self.texts = () if self.own else self._text_files()
        self.needed = [*self.texts, *glove]
        self.to_fetch: list[str] = []
        if request.profile and not (request.data or self.own or self.is_sample):
            gloves = GLOVES if glove and self.profile == "paper" else []
            self.to_fetch = [*self.needed, *gloves, *BANKING]
        elif missing := [name for name in self.needed if not downloads.find(name, self.folder)]:
            files = "; ".join(downloads.FILES[name].name for name in missing)
            remedy = " Or use --set vectors=derived, which needs no GloVe." if missing == glove else ""
            raise StudyError(f"{self.folder} lacks {files}. Put it there, plain or as .gz.{remedy}")
        with reading_with(request.hints):
            readers.check_named_columns(path for name, path in self.paths().items() if name in TEXT_FILES)

    def _choose_vectors(self) -> list[str]:
        """The GloVe file that the run needs, if any. One on the user's files does without, unless it is there."""
        glove = f"glove-{self.settings['dimension']}"
        is_asked_for = any(change.replace(" ", "") == "vectors=glove" for change in self.request.changes)
        if self.own and not is_asked_for and not (glove in GLOVES and downloads.find(glove, self.folder)):
            self.settings["vectors"] = "derived"
        if self.settings["vectors"] != "glove" or self.request.vectors:
            return []
        if glove not in GLOVES:
            raise StudyError("GloVe has 50, 100, 200 or 300 dimensions. Others need --set vectors=derived.")
        return [glove]

    def _text_files(self) -> tuple[str, ...]:
        """The crawl, unless `paper` asks for StackSample, or the folder holds questions of the user's choice."""
        table, has_crawl = (downloads.find(name, self.folder) for name in ("questions", "crawl"))
        can_crawl = has_crawl or not self.request.data
        if table and self.request.is_published:
            return CRAWLED if can_crawl and not crawl.begins_as_published(table) else TEXT_FILES
        if table or (self.profile == "paper" and not (self.request.data and has_crawl)):
            return TEXT_FILES
        return CRAWLED if can_crawl else TEXT_FILES

    @property
    def tasks(self) -> list[str]:
        return [task for task, source in TASK_INPUTS.items() if not self.own or source in self.paths()]

    def prepare(self, say: Callable[[str], None] = print, adding: bool = False) -> Run:
        """With `adding`, a run on the user's files may get its other task."""
        request = self.request
        try:
            downloads.fetch(self.to_fetch, self.raw, say)
        except StudyError as error:
            if not all(downloads.find(name, self.raw) for name in self.to_fetch if name not in BANKING):
                raise
            say(f"{error}\nUntil then, notebook 10 leaves out its section on BANKING77.")
        if not self.is_sample:
            downloads.check_in_place(self.needed, self.folder, say)
        sources = self._sources(self.paths() | self._cut(say))
        origin = "own" if self.own else "real"
        sample = Source(str(SAMPLE / "Questions.csv")).refreshed()
        if "questions" in sources and sources["questions"].digest == sample.digest:
            origin = "sample"
        run = Run(request.workspace, "", self.profile, self.settings, origin, sources, request.device)
        run.name = request.name or self._name(run)
        earlier = stored_run(run.workspace, run.name)
        if earlier and not request.is_published and _is_on_other_data(earlier, run, adding):
            kind = "other" if earlier.origin == "sample" or origin != "sample" else "real"
            raise StudyError(f"{run.folder} holds a run on {kind} data. Give this run another --name.")
        return run

    def _cut(self, say: Callable[[str], None]) -> dict[str, Path]:
        """The published run's questions and rows of Quora's, unless the run has other questions anyway."""
        if self.own or self.is_sample:
            return {}
        paths = self.paths()
        if "crawl" in self.texts:
            paths["questions"] = crawl.questions_in(downloads.find("crawl", self.folder), self.raw, say)  # type: ignore[arg-type]
        with reading_with(self.request.hints):
            if self.profile != "paper" and crawl.begins_as_published(paths["questions"]):
                paths["pairs"] = crawl.first_pairs(paths["pairs"], self.raw)
        return paths

    def paths(self) -> dict[str, Path]:
        request = self.request
        names = [name for name in TASK_INPUTS.values() if name in self.texts]
        names += [name for name in GLOVES if name in self.needed or not request.is_published]
        names += () if self.own else BANKING
        paths = {"questions": request.questions, "pairs": self.pairs}
        paths |= {name: downloads.find(name, self.folder) for name in names}
        return {name: path for name, path in (paths | {"vectors": request.vectors}).items() if path}

    def sizes(self) -> tuple[int, int]:
        """About how many questions the run will use, and how large a corpus. Files are read only that far."""
        questions, corpus, paths = self.settings["questions"], self.settings["corpus"], self.paths()
        with reading_with(self.request.hints):
            if (path := paths.get("questions")) and path.exists():
                rows = readers.read_questions(path, need_tags=self.own)
                questions = sum(1 for _ in islice(rows, questions))
            if (path := paths.get("pairs")) and path.exists():
                if readers.is_dump(path):
                    corpus = len(readers.read_corpus(path))
                else:
                    second = {pair.question2 for pair in islice(readers.read_pairs(path), 6 * corpus)}
                    corpus = min(corpus, len(second) // 3)
        return questions if "tagging" in self.tasks else 0, corpus if "matching" in self.tasks else 0

    def _sources(self, paths: dict[str, Path]) -> dict[str, Source]:
        memo = self.request.workspace / "data" / "cache" / "file-hashes.json"
        known = storage.read_json(memo, {})
        sources = {}
        for name, path in paths.items():
            where = str(absolute(path))
            hints = self.request.hints if name in TEXT_FILES else Hints()
            digest, stamp = known.get(key := f"{name} {where} {hints}", ("", []))
            sources[name] = Source(where, digest, stamp, hints).refreshed()
            known[key] = [sources[name].digest, sources[name].stamp]
        storage.write_json(memo, known)
        return sources

    def _name(self, run: Run) -> str:
        """The profile's name, with a suffix for other settings or other data."""
        plain = {"thorough": THOROUGH_RUN}.get(self.profile, self.profile)
        earlier = stored_run(run.workspace, plain)
        usual = run.origin == ("sample" if self.profile == "sample" else "real") and not self.request.vectors
        name_is_free = earlier is None or (_texts(earlier) == _texts(run) and not earlier.is_imported)
        if usual and name_is_free and run.settings == load_settings(self.profile):
            return plain
        own = self.request.questions or self.request.pairs
        stem = re.sub(r"[^a-z0-9]+", "-", own.name.partition(".")[0].lower()).strip("-")[:24] if own else ""
        vectors = run.sources.get("vectors")
        suffix = plain_digest(run.settings, _texts(run), vectors and ["", vectors.digest])[:6]
        return "-".join(filter(None, [self.profile, stem, suffix]))


class Repeat(Plan):
    """A stored run, to be run again as it is."""

    def __init__(self, request: Request, run: Run) -> None:
        hints = next((source.hints for source in run.sources.values() if source.hints), Hints())
        self.request, self.run = replace(request, hints=hints), replace(run, device=request.device)
        self.profile, self.settings, self.own = run.profile, run.settings, True
        self.raw, self.to_fetch = request.workspace / "data" / "raw", []

    def paths(self) -> dict[str, Path]:
        return {name: Path(source.path or "the imported run") for name, source in self.run.sources.items()}

    def prepare(self, say: Callable[[str], None] = print, adding: bool = False) -> Run:
        if missing := self.run.missing_files():
            raise StudyError(
                f"The run {self.run.name} was made from {missing[0]}, which is no longer there. Put it back, or say "
                "where the data is now, with the options that made the run, such as --data DIR or --questions FILE."
            )
        return self.run


def plan_for(request: Request) -> Plan:
    """With nothing but a name, that run is repeated; with nothing at all, so is an imported one."""
    workspace, name = request.workspace, request.name
    bare = Request(workspace, name, device=request.device)
    if is_published(workspace, name) and request == replace(bare, data=request.data):
        return Plan(published_request(workspace, str(name), request.data, request.device))
    if request == bare:
        earlier = stored_run(workspace, name) if name else find_run(workspace)
        if earlier and (name or earlier.is_imported):
            return Repeat(request, earlier)
    return Plan(request)


def published_request(workspace: Path, name: str, data: Path | None, device: str) -> Request:
    """A folder of data need be named only once."""
    earlier = storage.read_json(folder_of(workspace, name) / COPY_OF, {}).get("data")
    data = data or (Path(earlier) if earlier and Path(earlier).is_dir() else None)
    return Request(workspace, name, PUBLISHED_RUNS[name], data, device=device, is_published=True)


def is_published(workspace: Path, name: str | None) -> bool:
    return name in PUBLISHED_RUNS and folder_of(workspace, str(name)).name != name


def check_name(name: str, workspace: Path) -> None:
    if is_published(workspace, name.lower().removesuffix("-copy")):
        raise StudyError(f"--name {name}: that is a published run, which is fixed. Choose another name.")
    if not re.fullmatch(r"\w[\w.-]{0,80}", name) or name == "last-run.txt":
        raise StudyError(f"--name {name}: use letters, digits, dots, dashes and underscores.")


def _texts(run: Run) -> list[str]:
    return [run.sources[name].digest for name in ("questions", "pairs") if name in run.sources]


def _is_on_other_data(earlier: Run, run: Run, adding: bool) -> bool:
    """A file is still the same one if it has only been moved, or only been edited."""
    if earlier.tasks != run.tasks and not (adding and earlier.origin != "real"):
        return True
    shared = [name for name in TASK_INPUTS.values() if name in earlier.sources and name in run.sources]
    pairs = ((earlier.sources[name], run.sources[name]) for name in shared)
    return any(old.digest != new.digest and old.path != new.path for old, new in pairs)


def _linked_dump(path: Path | None) -> Path | None:
    """A dump serves both tasks, if its duplicate links are enough for a query in each split."""
    if not (path and readers.is_dump(path)):
        return None
    links = list(duplicate_links(path)) if links_file(locate(path)[0]) else []
    if len({original for _, original in links}) >= 3:
        return path
    print(f"{path} has {len(links)} duplicate links, too few for matching. Only tagging is run.")
    return None
