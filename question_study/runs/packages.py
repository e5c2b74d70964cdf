"""The program's code that computes. A step records the digest of `lib`, and of each of these that it names."""

from lib.code import LIB, Code, Package, accepted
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


def digests() -> Code:
    """Of the code that the study's methods use, which is what `publish --accept` accepts."""
    models = ("question_study.models", "question_study.models.duplicates")
    return {"lib": LIB.digest()} | {name: PACKAGES[name].digest() for name in models}


def is_edited() -> bool:
    return any(digest not in accepted()["code"][name] for name, digest in digests().items())
