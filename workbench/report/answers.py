"""The two judgements and the dropped rows, which every short summary of a run must carry."""

from workbench.formatting import counted
from workbench.report.cards.judgements import (
    Judgement,
    fit_to_data,
    judge_study,
    trust_in_computation,
)
from workbench.store.record import Record, Run


def judgements_of(record: Record) -> dict[str, Judgement]:
    if not isinstance(record, Run):
        return judge_study(record.study)
    return {
        "Can the computation be trusted?": trust_in_computation(record),
        "Does the model fit the data?": fit_to_data(record),
    }


def dropped_rows(record: Record) -> str:
    if isinstance(record, Run):
        dropped = record.model.data.dropped
    else:
        dropped = record.study.results.get("rows", {}).get("dropped")
    return f"{counted(dropped, 'row')} dropped for missing values." if dropped else ""


def answer_lines(record: Record) -> list[str]:
    lines = [f"{q} {found.answer} {found.reason}" for q, found in judgements_of(record).items()]
    return [*lines, *filter(None, [dropped_rows(record)])]
