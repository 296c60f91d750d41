"""From a spec to the model that will be fitted."""

from dataclasses import dataclass, field

from workbench import progress
from workbench.data.dataset import Dataset
from workbench.errors import WorkbenchError
from workbench.exhibits import Study
from workbench.model.build import load_dataset, resolve, stream_model, wants_stream
from workbench.model.model import Model
from workbench.quiet import quiet
from workbench.spec.schema import Spec


@dataclass(frozen=True)
class Prepared:
    spec: Spec  # with any `auto` penalty replaced by the chosen strength
    model: Model
    dataset: Dataset | None  # None where the rows are streamed
    studies: dict[str, Study] = field(default_factory=dict)


def prepare(spec: Spec, data: object = None, scheduler: str | None = None) -> Prepared:
    with quiet(), progress.task("Reading the data"):
        if spec.prior_from:
            from workbench.store.sequential import with_earlier_success

            spec = with_earlier_success(spec)
        if wants_stream(spec, data):
            return Prepared(spec, stream_model(spec, data, scheduler), None)
        dataset = load_dataset(spec, data)
    return prepare_rows(spec, dataset, scheduler)


def prepare_rows(spec: Spec, dataset: Dataset, scheduler: str | None = None) -> Prepared:
    if spec.by:
        raise WorkbenchError(
            f"{spec.place('by')}: `by: {spec.by}` makes one model for each group, and a single "
            "model is needed here. Use `workbench run`, or remove `by`."
        )
    with quiet():
        if spec.prior_from:
            from workbench.store.sequential import resolve_sequential

            return Prepared(spec, resolve_sequential(spec, dataset), dataset)
        studies = {}
        if spec.has_auto_penalty():
            from workbench.analyses.penalty_choice import choose
            from workbench.report.sections.penalty_choice import describe

            spec, selection = choose(spec, dataset, scheduler)
            studies["penalty_choice"] = describe(spec, selection)
        return Prepared(spec, resolve(spec, dataset), dataset, studies)
