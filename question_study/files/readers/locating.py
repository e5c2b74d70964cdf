"""Which files a path stands for, and what format each holds."""

import re
from pathlib import Path

from lib import StudyError

from .archives import ZIP, listing, on_disk, open_bytes
from .decoding import text_blocks

TABLES = ("csv", "tsv", "txt", "xlsx", "json", "jsonl", "ndjson", "parquet")
UNREADABLE = {
    rb"version https://git-lfs": "this is a Git LFS pointer, not the data. Run `git lfs pull`",
    rb"\xd0\xcf\x11\xe0": "this is an old or locked Excel file. Save it as .xlsx or CSV",
    rb"(?s).{257}ustar[ \x00]": "this is a tar archive. Unpack it first",
    rb"%PDF|Rar!|\x28\xb5\x2f\xfd|SQLite format|ARROW1|\x80[\x02-\x05]": "this is not a supported format",
}
NOTES = re.compile(r"readme|licen[cs]e|thumbs\.db|desktop\.ini|.*\.md$", re.I)
JSON_NAME = re.compile(r"\.(nd)?jsonl?(\.gz)?$", re.I)
WEB_PAGE = re.compile(
    r"(<\?xml[^>]*>\s*)?(<!--[^>]*>\s*)*<(!doctype html|(html|head|body|error)\b[^>]*>\s*<)", re.I
)


def named(files: list[Path], stem: str, formats: tuple[str, ...] = TABLES) -> list[Path]:
    """Those of the files that are called, say, `Tags.csv`, `tags.csv.gz` or `Tags.zip`."""
    pattern = rf"{re.escape(stem)}(\.({'|'.join(formats)}))?(\.(gz|zip|7z|bz2|xz))?"
    return [file for file in files if re.fullmatch(pattern, file.name, re.I)]


def locate(path: Path) -> list[Path]:
    """The file itself, or the main file of a folder or an archive, or all its API pages."""
    files = listing(path)
    if files is None:
        return [path]
    if not files:
        raise StudyError(f"{path}: holds no files to read.")
    main = named(files, "Posts", ("xml",)) or named(files, "Questions")
    if len({file.parent for file in main}) == 1:
        return locate(main[0])
    files = [file for file in files if not NOTES.match(file.name)] or files
    if len(files) == 1:
        return locate(files[0])
    if all(JSON_NAME.search(file.name) for file in files):
        return sorted(files, key=lambda page: re.sub(r"\d+", lambda n: n[0].zfill(12), str(page)))
    names = ", ".join(file.relative_to(path).as_posix() for file in files[:8])
    raise StudyError(f"{path}: holds several files ({names}). Name one, as in {files[0]}.")


def file_format(path: Path) -> str:
    """One of parquet, xlsx, xml, json and text, going by the first bytes."""
    if path.name.lower() == "posts.xml" and on_disk(path).suffix == ".7z":
        return "xml"  # to look would be to unpack the whole dump once more
    with open_bytes(path) as stream:
        head = stream.read(4096)
    if head.startswith(b"PAR1"):
        return "parquet"
    if head.startswith(ZIP):
        return "xlsx"
    for mark, cause in UNREADABLE.items():
        if re.match(mark, head):
            raise StudyError(f"{path}: {cause}.")
    text = next(text_blocks(path), "")[:4096].lstrip("\ufeff \t\r\n")
    if not text and len(head) < 4096:
        raise StudyError(f"{path}: the file is empty.")
    if len(re.findall(r"[\x00-\x08\x0e-\x1a]", text)) > max(1, len(text) / 50):
        raise StudyError(
            f"{path}: this is binary data, not a table or word vectors in text form. If it is UTF-16 text, "
            "it is cut short or lacks its byte-order mark: give --encoding utf-16-le or utf-16-be."
        )
    line = re.split(r"[\r\n]", text)[0].strip()
    if is_txt(path) and len(line) < 4000 and not line.endswith(tuple("{}[],>")):
        return "text"  # a question that opens with code
    if WEB_PAGE.match(text):
        title = re.search(r"<(?:title|code|h1)>([^<]{1,100})<", text, re.I)
        says = f" ({title[1].strip()!r})" if title else ""
        raise StudyError(f"{path}: this is an HTML or error page{says}, not data. Download the file again.")
    if re.match(r"<\?xml|<!DOCTYPE|<!--|<posts\b", text):
        return "xml"
    if JSON_NAME.search(path.name) and text.startswith(("`", "/", "#")):
        return "json"  # so that the stray first line is named as the fault
    opening = r'[\[\s]*\{\s*"' if is_txt(path) else r'\{\s*["}]|\[\s*[\[{\]]'
    return "json" if re.match(opening, text) else "text"


def is_txt(path: Path) -> bool:
    return ".txt" in map(str.lower, path.suffixes[-2:])
