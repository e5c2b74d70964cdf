"""The one error that the study raises on purpose."""


class StudyError(Exception):
    """Bad usage or input. The message names the cause and, where there is one, the remedy."""
