"""Questions put to the posterior, such as `p > 0.5` or `x1 - x2`."""

from collections.abc import Mapping

from workbench.analyses.questions.answers import MOST_DRAWS, Question, Reply, Unanswered, answer
from workbench.arrays import Array
from workbench.errors import NoAnswerError
from workbench.fits.estimates import Posterior
from workbench.fits.fit import Fit
from workbench.model.model import Model
from workbench.spec.schema import Spec
from workbench.verify.analysis import Analysis, best_fit


def questions_of(spec: Spec, model: Model) -> list[Question]:
    return [
        Question.parse(text, model, spec.place("questions", position))
        for position, text in enumerate(spec.questions)
    ]


def require_suitable(spec: Spec, model: Model) -> None:
    questions_of(spec, model)


def most_trusted(fits: Mapping[str, Fit]) -> Fit | None:
    """The best posterior, even one that failed, since its verdict goes with the answer."""
    posteriors = {name: fit for name, fit in fits.items() if isinstance(fit.estimate, Posterior)}
    return best_fit(posteriors or fits)


def answer_all(
    questions: list[Question],
    model: Model,
    fit: Fit | None,
    interval: float,
    seed: int,
    draws: int = MOST_DRAWS,
) -> list[Reply | Unanswered]:
    replies: list[Reply | Unanswered] = []
    drawn: dict[int, Array] = {}
    for question in questions:
        try:
            if fit is None:
                raise NoAnswerError(f"No method gave a posterior to answer {question.text!r} from.")
            replies.append(answer(question, model, fit, interval, seed, draws, drawn))
        except NoAnswerError as error:
            replies.append(Unanswered(question.text, str(error)))
    return replies


def compute(analysis: Analysis) -> list[Reply | Unanswered] | None:
    model, fit = analysis.model, most_trusted(analysis.fits)
    questions = questions_of(analysis.spec, model)
    return answer_all(questions, model, fit, analysis.interval, analysis.seed) or None
