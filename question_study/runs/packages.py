"""The program's code that computes. A step records the digest of `lib`, and of each of these that it names."""

from lib.code import Package
from question_study.runs.run import PACKAGE

_MODELS = [*(PACKAGE / "models").glob("*.py")]
_DETECTOR = [*(PACKAGE / "models" / "duplicates").glob("*.py")]
PACKAGES = {
    "question_study.models": Package(_MODELS),
    "question_study.models.duplicates": Package(_DETECTOR),
    "question_study.runs": Package(
        [
            PACKAGE / "runs" / "preparation.py",
            PACKAGE / "models" / "derived.py",
            *PACKAGE.glob("files/readers/*.py"),
        ]
    ),
    "question_study.serving": Package([*_MODELS, *_DETECTOR, *PACKAGE.glob("serving/*.py")]),
}
OF_METHODS = (
    "lib",
    "question_study.models",
    "question_study.models.duplicates",
)  # what `publish --accept` accepts
