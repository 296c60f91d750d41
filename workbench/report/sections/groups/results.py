"""The groups' part of results.json."""

from dataclasses import asdict
from typing import Any

from workbench.analyses.groups import GroupAnalysis
from workbench.analyses.groups.group import FittedGroup
from workbench.fits.results import fit_results, model_results, reference_results
from workbench.report.sections.questions import reply_results

_OPTIONAL = ("mcse", "note")


def results(analysis: GroupAnalysis) -> dict[str, Any]:
    contrasts = [
        {"a": analysis.split.control, "b": level, "parameter": name}
        | {key: value for key, value in vars(contrast).items() if value or key not in _OPTIONAL}
        for name, by_level in analysis.comparison.contrasts.items()
        for level, contrast in by_level.items()
    ]
    return {
        **model_results(analysis.split.model),
        "by": analysis.spec.by,
        "groups": {group.level: _group_results(analysis, group) for group in analysis.groups},
        "contrasts": contrasts,
        "checks": [asdict(check) for check in analysis.checks],
        "model_checks": [asdict(check) for check in analysis.model_checks],
    }


def _group_results(analysis: GroupAnalysis, group: FittedGroup) -> dict[str, Any]:
    model, level = analysis.split.model, group.level
    # Incomplete rows are dropped before the groups are formed, so only their total is known.
    dropped = None if model.data.dropped else 0
    found: dict[str, Any] = {
        "rows": {"used": analysis.split.counts[level], "dropped": dropped},
        "reference": reference_results(group.reference, is_proper=model.is_proper),
        "fits": {method: fit_results(fit) for method, fit in group.fits.items()},
        "method": group.best.method if group.best else None,
    }
    if group.error:
        found["error"] = group.error
    if analysis.comparison.rankings and group.has_posterior:
        found["best"] = {
            name: {
                "probability": ranking.by_level[level][0],
                "error": ranking.by_level[level][1],
                "exact": ranking.exact,
                "verdict": ranking.verdict,
                "expected_loss": ranking.losses.get(level, [None])[0],
                "expected_loss_error": ranking.losses.get(level, [None, None])[1],
            }
            for name, ranking in analysis.comparison.rankings.items()
        }
    if level in analysis.answers:
        found["questions"] = list(map(reply_results, analysis.answers[level]))
    return found
