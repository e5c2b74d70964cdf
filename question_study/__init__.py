"""The program around the study: it reads files, runs notebooks, shares results and answers questions."""

import re

NO_SPACE = re.compile(
    r"No space left|not enough space on the disk|(Errno|os error) (28|122)\b|disk is full|quota exceeded"
)
DISK_FULL = (
    "The disk is full. Earlier results are whole. Free some space (`question-study cache list` shows the "
    "cache), then run the same command to go on."
)


def is_full_disk(error: BaseException | None) -> bool:
    """Libraries wrap this in errors of their own, and it must not pass for a damaged file."""
    while error and not NO_SPACE.search(str(error)):
        error = error.__cause__ or error.__context__
    return bool(error)


class NotebookFailed(Exception):
    """A cell raised something unforeseen, or its kernel died."""
