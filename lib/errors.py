"""The errors that the study raises on purpose."""

DISK_FULL = (
    "The disk is full. Earlier results are whole. Free some space (`question-study cache list` shows the "
    "cache), then run the same command to go on."
)


class StudyError(Exception):
    """Bad usage or input. The message names the cause and, where there is one, the remedy."""


class StudyWarning(UserWarning):
    """The input was taken, but perhaps not in the way that the user expects."""


class NotebookFailed(Exception):
    """A cell raised something unforeseen, or its kernel died."""


class TooLittleData(StudyError):
    """A method can't be trained on so small a set. A run skips it and gives this reason."""
