"""The program around the study: it reads files, runs notebooks, shares results and answers questions."""

DISK_FULL = (
    "The disk is full. Earlier results are whole. Free some space (`question-study cache list` shows the "
    "cache), then run the same command to go on."
)


class NotebookFailed(Exception):
    """A cell raised something unforeseen, or its kernel died."""
