"""The standard for a model with no exact answer: Gibbs sampling, or else importance sampling."""

from collections.abc import Callable
from dataclasses import replace

from workbench.arrays import Array, random_stream
from workbench.checks.effect_errors import column_effects
from workbench.fits.estimates import Draws, Posterior
from workbench.fits.fit import Fit, Reference
from workbench.model.hyperparameters import is_hierarchical
from workbench.model.model import Model
from workbench.spec.methods import OPTIONS, Options
from workbench.verify import judges
from workbench.verify.judges import Grounds
from workbench.verify.methods import METHODS

_HINT_DRAWS = 1000

# From a method, its options and further keywords, to a fit that nothing has yet judged.
type Runner = Callable[..., Fit]


def find_sampled_reference(
    answers: dict[str, Fit],
    every_answer: Callable[[], dict[str, Fit]],
    asked: dict[str, Options],
    bare: Grounds,
    run: Runner,
    judge: judges.Judge,
) -> tuple[dict[str, Fit], Grounds]:
    """Every answer with the reference's own before them, and the grounds to judge them on.

    `answers` are those that need no engine. The others are not waited for until they are needed.
    """
    model, own, grounds = bare.model, dict[str, Fit](), bare
    options = asked.get("importance") or OPTIONS["importance"]()
    refusal = METHODS["importance"].refuse(model, options)
    gibbs_refusal = METHODS["gibbs"].refuse(model, OPTIONS["gibbs"]())

    def weighed() -> Grounds:
        own["importance"] = answers.get("importance") or run("importance", options)
        return _adopted(own["importance"], bare, otherwise=grounds)

    if not refusal and _is_importance_first(model):
        grounds = weighed()
    if not (gibbs_refusal or grounds.standard):
        own["gibbs"] = answers.get("gibbs") or run("gibbs", OPTIONS["gibbs"]())
        grounds = _adopted(own["gibbs"], bare)
    if not (refusal or "importance" in own) and (not grounds.standard or _has_rival_peaks(model)):
        grounds = weighed()
    answers = every_answer()
    # A fit that disagrees may have found a peak that the reference missed. Importance weights are
    # right wherever the points come from, so they can settle it.
    if not refusal and (hints := _dissent(answers, grounds, judge)):
        own["importance"] = run("importance", options, hints=hints)
        is_gibbs = grounds.reference.kind == "gibbs"
        grounds = _adopted(own["importance"], bare, otherwise=grounds if is_gibbs else bare)
    if not grounds.standard:
        why = _fault("importance", refusal, own, bare)
        if is_hierarchical(model):
            why += " " + _fault("gibbs", gibbs_refusal, own, bare)
        reference = Reference("none", f"{bare.reference.description} {why}")
        grounds = replace(bare, reference=reference)
        if "nuts" in answers:
            grounds = _adopted(answers["nuts"], grounds)
    if grounds.reference.kind != "importance" and "importance" not in answers:
        own.pop("importance", None)
    if is_hierarchical(model) and grounds.reference.kind != "gibbs" and "gibbs" not in answers:
        own.pop("gibbs", None)
    return own | answers | own, grounds


def _adopted(answer: Fit, bare: Grounds, otherwise: Grounds | None = None) -> Grounds:
    """A sampler becomes the standard only if it passes its own diagnostics."""
    if answer.error:
        return otherwise or bare
    fit = judges.sampler(answer, bare)
    if any(check.verdict in ("warn", "fail") for check in fit.checks):
        return otherwise or bare
    assert isinstance(fit.estimate, Draws)
    standard = judges.as_standard(fit, fit.estimate.marginals(bare.model))
    standard = replace(
        standard, effects=column_effects(bare.model, fit.estimate, fit.group_effects)
    )
    reference = judges.as_reference(fit) if standard.is_independent else bare.reference
    return replace(bare, reference=reference, standard=standard)


def _is_importance_first(model: Model) -> bool:
    from workbench.reference.multilevel import importance

    return bool(model.groups) and importance.is_best(model)


def _fault(name: str, refusal: str | None, own: dict[str, Fit], bare: Grounds) -> str:
    if refusal:
        return refusal[0].upper() + refusal[1:]
    answer = own[name]
    return judges.shortfall(answer if answer.error else judges.sampler(answer, bare))


def _has_rival_peaks(model: Model) -> bool:
    """Gibbs chains seldom cross a valley, and all of them may be on the same side."""
    from workbench.reference.peaks.highest import has_several_peaks

    return has_several_peaks(model)


def _dissent(answers: dict[str, Fit], grounds: Grounds, judge: judges.Judge) -> list[Array]:
    """Draws of a fit that the standard contradicts: of NUTS, or else of an approximation."""
    posteriors = (n for n, fit in answers.items() if isinstance(fit.estimate, Posterior))
    name = next((name for name in posteriors if METHODS[name].needs_density), None)
    if name is None or not grounds.standard:
        return []
    checks = judge(answers[name], grounds).checks
    if not any(c.name in ("agreement", "means") and c.verdict == "fail" for c in checks):
        return []
    estimate = answers[name].estimate
    assert estimate is not None
    if isinstance(estimate, Draws):
        # An approximation of a hierarchy is often off, and is no sign of a peak that was missed.
        return list(estimate.theta) if name == "nuts" or not grounds.model.groups else []
    return [estimate.draw(grounds.model, _HINT_DRAWS, random_stream(0, "hints"))]
