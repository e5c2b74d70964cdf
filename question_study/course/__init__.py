"""Teaching: the exercises' checks, and the student edition."""

from question_study.course.checks import check, solved

__all__ = ["check", "solved"]
