"""The real data files: where they are in a folder, and how to get those that are not."""

import csv
import hashlib
import shutil
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from lib import StudyError
from question_study.files.readers.archives import refusing


@dataclass(frozen=True)
class File:
    name: str
    address: str  # a URL, or a Kaggle handle
    size: int  # bytes: exact beside a checksum, otherwise an upper estimate
    by_hand: str
    checksum: str = ""  # "algorithm:digest"
    aliases: tuple[str, ...] = ()  # what a download by hand may be called
    header: str = ""  # with `rows`, stands in for a checksum where none is published
    rows: int = 0

    @property
    def saved_as(self) -> str:
        return self.name.removesuffix(".gz") + ".gz" if self.address.endswith(".gz") else self.name


def _stacksample(name: str, size: int, header: str, rows: int) -> File:
    by_hand = f"download {name} from https://www.kaggle.com/datasets/stackoverflow/stacksample"
    return File(name, "stackoverflow/stacksample/versions/2", size, by_hand, header=header, rows=rows)


def _pairs(size: int, sha256: str) -> File:
    """GLUE's shuffled copy is read if it is there. It is never offered, as the published run refuses it."""
    name = "quora_duplicate_questions.tsv"
    url = f"https://qim.fs.quoracdn.net/{name}"
    return File(name, url, size, f"download {url}", f"sha256:{sha256}", ("QQP/train.tsv", "train.tsv"))


def _glove(dimension: int, size: int, md5: str) -> File:
    name, release = f"glove.6B.{dimension}d.txt", f"glove-wiki-gigaword-{dimension}"
    url = f"https://github.com/RaRe-Technologies/gensim-data/releases/download/{release}/{release}.gz"
    by_hand = (
        f"download {url} (or take {name} out of glove.6B.zip at https://huggingface.co/stanfordnlp/glove)"
    )
    return File(name, url, size, by_hand, f"md5:{md5}", (release, f"{release}.txt", f"glove.6B/{name}"))


def _banking(split: str, size: int, sha256: str) -> File:
    folder = "PolyAI-LDN/task-specific-datasets/57ec275d8078af65b7731c2a98be812d844a6d6b/banking_data"
    name, url = f"banking77-{split}.csv", f"https://raw.githubusercontent.com/{folder}/{split}.csv"
    return File(name, url, size, f"download {url} as {name}", f"sha256:{sha256}", (f"banking77/{split}.csv",))


def _crawl(commit: str) -> File:
    name = "stackoverflow-2018.tar.gz"
    url = f"https://codeload.github.com/glouwa/StackOverflowTopicClustering/tar.gz/{commit}"
    aliases = (f"StackOverflowTopicClustering-{commit}.tar", "stackoverflow-2018.tar")
    return File(name, url, 70_000_000, f"download {url} as {name}", aliases=aliases)


FILES = {
    "crawl": _crawl("3f6732c8f0adc4a6a88d2a53c970e52799ca9111"),
    "questions": _stacksample(
        "Questions.csv", 1_930_000_000, "Id,OwnerUserId,CreationDate,ClosedDate,Score,Title,Body", 1_264_216
    ),
    "tags": _stacksample("Tags.csv", 70_000_000, "Id,Tag", 3_750_994),
    "pairs": _pairs(58_176_133, "b3350dbb1d98db1f5abca85d736ba514bf4da253fae53939303d79fe921ec7c8"),
    "glove-50": _glove(50, 69_182_535, "c289bc5d7f2f02c6dc9f2f9b67641813"),
    "glove-100": _glove(100, 134_300_434, "40ec481866001177b8cd4cb0df92924f"),
    "glove-200": _glove(200, 264_336_934, "59652db361b7a87ee73834a6c391dfc1"),
    "glove-300": _glove(300, 394_362_229, "29e9329ac2241937d55b852e8284e89b"),
    "banking77-train": _banking(
        "train", 839_073, "b06e26ac675513959a63135f11b94ea7786ed02da65db93a5650d8838cbc664b"
    ),
    "banking77-test": _banking(
        "test", 239_961, "d12d6e3bc4c3103966ae786dc435913c0c563dfa328f5a3646d0e62cfeeb474d"
    ),
}


def find(name: str, folder: Path) -> Path | None:
    """The file called `name` in the table, plain or packed, under any name it is known by."""
    if name not in FILES:
        raise StudyError(f"There is no data file called {name!r}. Choose from: {', '.join(FILES)}.")
    stems = (FILES[name].name, *FILES[name].aliases)
    paths = (folder / (stem + ending) for stem in stems for ending in ("", ".gz", ".zip"))
    with refusing(folder, "folder"):
        # A browser leaves an empty file under the final name while it downloads.
        return next((path for path in paths if path.is_file() and path.stat().st_size), None)


def describe(names: Iterable[str], folder: Path) -> list[str]:
    """A line for each missing file and one for the total; empty if nothing is missing."""
    sizes = {file.name: round(file.size / 1e6) for file in _missing(names, folder)}
    lines = [f"{name}: {size:,} MB" for name, size in sizes.items()]
    return [*lines, f"{sum(sizes.values()):,} MB to download"] if lines else []


def check_in_place(names: Iterable[str], folder: Path, say: Callable[[str], None]) -> None:
    """A file of the published size must have the published checksum. One of another size is another copy."""
    for name in names:
        path, file = find(name, folder), FILES[name]
        if not (path and file.checksum):
            continue
        if (size := path.stat().st_size) == file.size:
            _check_checksum(path, file)
        elif path.name == file.name and path.suffix == ".tsv":  # the one that is published unpacked
            say(
                f"{path} has {size:,} bytes and not the published {file.size:,}, so its checksum can't hold. "
                "It is cut short or another copy, and results may differ."
            )


def fetch(names: Collection[str], folder: Path, say: Callable[[str], None] = print) -> None:
    """Download what `folder` lacks of `names`. A folder that lacks nothing is only read."""
    files = _missing(names, folder)
    for line in describe(names, folder):
        say(line)
    for done, file in enumerate(files):
        say(f"Downloading {file.name}")
        try:
            folder.mkdir(parents=True, exist_ok=True)
            # Inside the folder, so that the checked file gets its name by a rename on one disk.
            with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as staging:
                download = _from_kaggle if file.rows else _from_url
                saved = download(file, Path(staging)).replace(folder / file.saved_as)
        except Exception as error:  # the libraries, the disk and a damaged zip raise errors of every type
            cause = " ".join(str(error).split()) or type(error).__name__
            steps = [f"  {left.name}: {left.by_hand} and put it in {folder}" for left in files[done:]]
            advice = "Run the command again, or get what is missing by hand:"
            raise StudyError(
                "\n".join([f"{file.name} could not be downloaded: {cause}", advice, *steps])
            ) from error
        say(f"Saved {saved}")


def _from_url(file: File, staging: Path) -> Path:
    import pooch  # slow to import, as is kagglehub, and most runs download nothing

    pooch.get_logger().setLevel("WARNING")  # it would name the staging folder
    got = pooch.retrieve(
        file.address, file.checksum or None, file.name, staging, progressbar=sys.stderr.isatty()
    )
    if not file.checksum:  # an error page, or half an archive, must not get the file's name
        with tarfile.open(got) as archive:
            archive.getmembers()
    (usual := staging / "usual").touch()
    shutil.copymode(usual, got)  # pooch leaves a file that only its owner can read
    return Path(got)


def _from_kaggle(file: File, staging: Path) -> Path:
    import kagglehub

    got = Path(kagglehub.dataset_download(file.address, path=file.name, output_dir=str(staging)))
    if zipfile.is_zipfile(got):  # a single file can arrive as a zip that is named .csv
        with zipfile.ZipFile(got) as archive:
            got = Path(archive.extract(file.name, staging / "unpacked"))
    elif not got.parent.samefile(staging):  # on Colab and Kaggle it answers with a read-only mount
        got = Path(shutil.copyfile(got, staging / file.name))
    csv.field_size_limit(max(csv.field_size_limit(), 1 << 24))  # a question's body can be long
    with got.open(encoding="latin-1", newline="") as stream:
        rows = csv.reader(stream, strict=True)
        if next(rows, None) != file.header.split(","):
            raise ValueError(f"its first line is not {file.header}")
        if (count := sum(1 for row in rows if row)) != file.rows:
            raise ValueError(f"it has {count:,} rows instead of {file.rows:,}")
    return got


def _check_checksum(path: Path, file: File) -> None:
    algorithm, expected = file.checksum.split(":")
    with refusing(path, "file"), path.open("rb") as stream:
        digest = hashlib.file_digest(stream, lambda: hashlib.new(algorithm, usedforsecurity=False))
    if digest.hexdigest() != expected:
        raise StudyError(
            f"{path} is damaged: wrong {algorithm} checksum. Remove it, and run `fetch` again. "
            f"Or {file.by_hand} and put it in {path.parent}"
        )


def _missing(names: Iterable[str], folder: Path) -> list[File]:
    return [FILES[name] for name in dict.fromkeys(names) if find(name, folder) is None]
