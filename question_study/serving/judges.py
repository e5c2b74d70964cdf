"""Which saved models answer `match` and `duplicates`: a run's own, or the published judge."""

from dataclasses import dataclass
from pathlib import Path

from lib import storage
from lib.encoders import Pretrained
from question_study.legacy.detector_1 import FirstDetector
from question_study.models.duplicates.detector import Detector
from question_study.models.light import LightSbert
from question_study.models.reranker import Reranker
from question_study.runs.run import Run, find_run, records_of
from question_study.runs.settings import checked, load_settings
from question_study.serving.texts import model_in_service

PUBLISHED_JUDGE = records_of("reference") / "matcher-judge" / "detector"
FITS_YOURS = "`question-study learn --pairs FILE --name RUN` fits one to your own pairs."


@dataclass
class Models:
    ranker: Reranker
    judge: Detector
    run: Run | None  # whose matcher ranks
    judged_by: Run | Path | None  # a run, the published judge, or the cosine alone

    def note(self, corpus: Path, bodies: bool) -> str:
        """Where the probabilities come from, unless they were fitted to this very corpus."""
        if not self.judged_by:
            return (
                f"This encoder has no judge, so the probabilities are a guess from the cosine. {FITS_YOURS}"
            )
        if bodies:
            return "With bodies, the probabilities come from the cosine, by a rule that was fitted to short questions."
        data, run = "Quora's pairs", self.judged_by
        if isinstance(run, Run) and run.origin != "real":
            pairs = Path(run.sources["pairs"].path if "pairs" in run.sources else "")
            data = "the sample" if run.origin == "sample" else pairs.name or "other pairs"
            if pairs.resolve() == corpus.resolve():
                return ""
        return f"The threshold was chosen on {data}, not on {corpus.name}. --threshold sets another, and {FITS_YOURS}"


def models_for(workspace: Path, name: str | None, model: str | None, bodies: bool) -> Models:
    """A run on the model-written sample answers only when it is named."""

    def saved(kind: str) -> tuple[Path, Run] | None:
        place, run = model_in_service(workspace, name, kind) or (None, None)
        return (place, run) if place and run and (name or run.origin != "sample") else None

    ranking = saved("matcher")
    run = ranking[1] if ranking else find_run(workspace, name)
    settings = run.settings if run and (name or run.origin != "sample") else load_settings("laptop")
    model = checked(settings, "sbert_model", str(model)) if model else settings["sbert_model"]
    first = LightSbert(Pretrained(model))
    found = Models(Reranker(first), Detector(first), None, None)
    if ranking and model == settings["sbert_model"]:
        found.run = ranking[1]
        if not bodies:  # what was learned from short questions doesn't hold for whole posts
            found.ranker.panel = [LightSbert(Pretrained(member)) for member in settings["panel_models"]]
            found.ranker.load(ranking[0].parent)
    own = saved("detector")
    if own and own[1].settings["sbert_model"] == model:
        place, found.judged_by = own
    elif storage.read_json(PUBLISHED_JUDGE / "detector.json", {}).get("encoder") == first.model:
        place = found.judged_by = PUBLISHED_JUDGE
    else:
        return found
    is_first = storage.read_json(place / "detector.json", {}).get("format_version") == 1
    found.judge = (FirstDetector if is_first else Detector)(first)
    found.judge.load(place.parent)
    if bodies:
        found.judge.network = found.judge.joining = None
    return found
