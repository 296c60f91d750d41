"""From a spec and its data to a resolved model."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from workbench.arrays import Array
from workbench.data.categories import with_categories
from workbench.data.counting import parse_indicator, with_censoring, with_weights
from workbench.data.dataset import Dataset
from workbench.data.encoding import Encoding, learn_encoding, references_for
from workbench.data.grouping import learn_groupings
from workbench.data.table import read_table
from workbench.data.times import with_times
from workbench.data.training import Input
from workbench.data.unused import with_unused
from workbench.errors import WorkbenchError
from workbench.model.assign_priors import FurtherParts, assign_priors
from workbench.model.category_fit import correct_category_defaults
from workbench.model.category_priors import category_arguments, response_targets
from workbench.model.censored_spreads import uncensored_spreads
from workbench.model.corrected_defaults import correct_defaults
from workbench.model.corrected_group_defaults import correct_group_defaults
from workbench.model.families import family_named, find_family
from workbench.model.formula_priors import FormulaPriors
from workbench.model.further_terms import (
    learn_auxiliary_encodings,
    learn_offsets,
    with_default_level_moved,
)
from workbench.model.group_checks import check_groups, identifier_warnings
from workbench.model.hyperparameters import at_typical_values
from workbench.model.identifiability import require_posterior
from workbench.model.jacobian import response_log_jacobian
from workbench.model.model import Model
from workbench.model.rows import DESIGN, Rows
from workbench.model.spec_checks import chosen_link, require_consistent
from workbench.model.spreads import merge_spreads, scaling_spreads, spreads_of
from workbench.model.terms import Predictor
from workbench.model.terms.offset import Offset
from workbench.outliers.screening import outlier_warnings, screened_rows
from workbench.priors.prior import Horseshoe
from workbench.spec.expressions import names_in, quote_name
from workbench.spec.factors import SMOOTH, SPLINES, is_call
from workbench.spec.formula import Condition, Formula, parse_condition, parse_formula
from workbench.spec.schema import DataSpec, Spec

if TYPE_CHECKING:
    from workbench.data.stream import Stream

SAMPLE_ROWS = 20_000  # of streamed data, kept in memory for checks and plots


def build_model(spec: Spec, data: object = None) -> Model:
    """Read all the data into memory and resolve the model. `data` replaces the spec's."""
    return resolve(spec, load_dataset(spec, data))


def load_dataset(spec: Spec, data: object = None) -> Dataset:
    """The rows and columns that the spec uses, typed and without gaps."""
    formula, options = _reading_plan(spec, data)
    labels = [spec.by] if spec.by else []
    conditions = _censoring_conditions(spec)
    tested = [name for each in conditions.values() for name in names_in(each.expression)]
    names = [*formula.names, *options["numbers"], *labels, *tested]
    table = read_table(spec.data or DataSpec(), spec.folder, data, names)
    dataset = screened_rows(
        table, formula, labels=labels, conditions=list(conditions.values()), **options
    )
    if spec.weights:
        dataset = with_weights(dataset, spec.weights, spec.place("weights"))
    if conditions:
        dataset = with_censoring(dataset, conditions, spec.place("censored"))
    if (family := family_named(spec.family)).categories:
        place = spec.place("levels" if spec.levels else "formula")
        dataset = with_categories(dataset, table, spec.levels, place, ordered=family.ordered)
    dataset = with_unused(dataset, table)
    return with_times(dataset, table, spec.order, spec.place("order")) if spec.order else dataset


def _censoring_conditions(spec: Spec) -> dict[str, Condition]:
    written = ((side, text) for side, text in spec.censored or () if text is not None)
    return {side: parse_indicator(text, spec.place("censored", side)) for side, text in written}


def resolve(spec: Spec, dataset: Dataset, *, encoding: Encoding | None = None) -> Model:
    """The model of these rows. Without an `encoding`, it is learned from them."""
    formula, references = dataset.formula, spec.reference_levels
    if encoding is None:
        varying = {key for part in formula.parts for key in references_for(part, references)}
        varying -= references_for(formula, references).keys()
        own = {key: level for key, level in references.items() if key not in varying}
        encoding = learn_encoding(dataset, reference_levels=own)
    rows = encode_rows(spec.family, encoding, _size_column(spec), dataset)
    return assemble(spec, encoding, rows, dataset.summary, None, dataset)


def _known_errors(column: str, dataset: Dataset) -> Offset:
    errors = dataset.numbers(column)
    for row in np.flatnonzero(errors <= 0)[:1]:
        raise WorkbenchError(
            f"{dataset.place(row)}: {column} is {errors[row]:.12g}, but a standard error must be "
            "above 0. Correct the row."
        )
    seen = Input(float(errors.min()), float(errors.max()), float(errors.mean()))
    return Offset("se", (), quote_name(column), {column: seen})


def wants_stream(spec: Spec, data: object = None) -> bool:
    """Whether to leave the rows on disk: when asked, or when large and the model allows."""
    from workbench.data.stream import should_stream

    if spec.data is None and data is None:
        return False
    obstacle = _obstacle_to_streaming(spec)
    if obstacle and spec.data and spec.data.stream:
        raise WorkbenchError(
            f"{spec.place('data', 'stream')}: {obstacle} needs its rows in memory. Remove "
            "`stream: true`."
        )
    return not obstacle and should_stream(spec.data or DataSpec(), spec.folder, data)


def _obstacle_to_streaming(spec: Spec) -> str | None:
    family = find_family(spec.family, spec.place("family"))
    if spec.by or spec.prior_from or spec.has_auto_penalty() or "erm" in spec.methods:
        return "a spec with `by`, `prior_from`, an `auto` penalty or `erm`"
    formula = parse_formula(spec.formula, spec.place("formula"))
    if spec.order or spec.se or formula.groups:
        return "a spec with `order`, `se` or group terms"
    if spec.weights or spec.censored or family.categories:
        return "a spec with `weights`, `censored` or a response with categories"
    has_splines = any(is_call(factor, *SPLINES, SMOOTH) for factor in formula.factors)
    if has_splines or formula.offsets or formula.auxiliary:
        return "a formula with a spline, an offset or a second part"
    if spec.hyperparameters or any(isinstance(p, Horseshoe) for p in spec.priors.values()):
        return "a prior that is learned"
    if chosen_link(spec, family) is not family.link:
        return f"`link: {spec.link}`"
    if spec.engine == "pymc":
        return "`engine: pymc`"
    has_predictors = spec.formula.partition("~")[2].strip() != "1"
    summarisable = family.always_summarisable or (
        family.discrete and not (has_predictors or family.auxiliary)
    )
    return None if summarisable else f"this {family.name} model"


def stream_model(spec: Spec, data: object = None, scheduler: str | None = None) -> Model:
    """Resolve a model whose rows stay on disk."""
    from workbench.data.stream import open_stream

    formula, options = _reading_plan(spec, data)
    stream = open_stream(
        spec.data or DataSpec(),
        spec.folder,
        data,
        formula,
        reference_levels=spec.reference_levels,
        seed=spec.seed,
        sample_rows=SAMPLE_ROWS,
        scheduler=scheduler,
        screen=outlier_warnings,
        **options,
    )
    encode = partial(encode_rows, spec.family, stream.encoding, _size_column(spec))
    rows = _EncodedStream(stream, encode)
    return assemble(spec, stream.encoding, encode(stream.sample), stream.summary, rows)


def encode_rows(
    family_name: str, encoding: Encoding, size_column: str | None, dataset: Dataset
) -> Rows:
    """The dataset as numbers, refusing any row that the family cannot have produced."""
    response = encoding.response(dataset)
    if size_column and not (size_column.isdecimal() and size_column not in dataset.columns):
        size = dataset.numbers(size_column)
    else:
        size = np.full(len(dataset), float(size_column or 1))
    name = encoding.responses[0]
    for broken, rule in family_named(family_name).invalid_rows(response, size):
        if broken.any():
            row = int(np.argmax(broken))
            found = f"{name} is {response[row]:.12g}"
            found += (
                f" and {size_column} is {size[row]:.12g}"
                if size_column and not size_column.isdecimal()
                else ""
            )
            raise WorkbenchError(
                f"{dataset.place(row)}: {found}, but {rule.format(y=name, size=size_column)}."
            )
    jacobian = response_log_jacobian(encoding, dataset)
    encoded = {DESIGN: encoding.design(dataset)}
    columns = _columns(encoding.inputs, dataset)
    if (censoring := dataset.censoring) is not None:
        _require_rising(encoding, dataset, response)
        # A chance, unlike a density, is the same on every scale.
        jacobian = None if jacobian is None else np.where(censoring == 0, jacobian, 0.0)
    ids, times, weights = dataset.ids, dataset.times, dataset.weights
    return Rows(encoded, size, response, ids, jacobian, times, columns, weights, censoring)


def _require_rising(encoding: Encoding, dataset: Dataset, response: Array) -> None:
    column = encoding.response_column
    if column and np.any(np.diff(response[np.argsort(dataset.numbers(column))]) < 0):
        raise WorkbenchError(
            f"{dataset.formula.place}: {encoding.responses[0]} falls as {column} rises, so it is "
            "unclear which side is censored. Make it a column, or use a rising transform."
        )


def _columns(inputs: Mapping[str, Input], dataset: Dataset) -> dict[str, Array]:
    return {
        name: dataset.labels(name).recoded(seen.levels or ()).codes
        if seen.low is None
        else dataset.numbers(name)
        for name, seen in inputs.items()
    }


@dataclass(frozen=True)
class _EncodedStream:
    stream: "Stream"
    encode: Callable[[Dataset], Rows]

    def reduce[T](self, summarise: Callable[[Rows], T], merge: Callable[[T, T], T]) -> T:
        return self.stream.reduce(partial(_reduce_chunk, self.encode, summarise, merge), merge)

    def __iter__(self) -> Iterator[Rows]:
        return map(self.encode, self.stream.datasets())


def _reduce_chunk[T](
    encode: Callable[[Dataset], Rows],
    summarise: Callable[[Rows], T],
    merge: Callable[[T, T], T],
    chunk: Dataset,
) -> T:
    return encode(chunk).reduce(summarise, merge)


def _size_column(spec: Spec) -> str | None:
    return spec.trials or spec.exposure


def _reading_plan(spec: Spec, data: object) -> tuple[Formula, dict[str, Any]]:
    family = find_family(spec.family, spec.place("family"))
    formula = parse_formula(spec.formula, spec.place("formula"))
    require_consistent(spec, family, formula)
    if spec.data is None and data is None:
        raise WorkbenchError(
            f"{spec.place()}: there is no data. Add `data: FILE` to the spec, or pass --data "
            "(in Python, data=)."
        )
    return formula, {
        "numbers": [column for column in (_size_column(spec), spec.se, spec.weights) if column],
        "constant": spec.trials if (spec.trials or "").isdecimal() else None,
        "binary_response": family.binary,
        "labelled_response": family.categories,
        "success": spec.success,
        "missing": spec.missing,
        "subset": spec.subset and parse_condition(spec.subset, spec.place("subset")),
        "place": spec.place("formula"),
    }


def assemble(
    spec: Spec,
    encoding: Encoding,
    rows: Rows,
    summary: Any,
    stream: _EncodedStream | None,
    dataset: Dataset | None = None,
) -> Model:
    """Without the `dataset` of these rows, the model has only its linear term."""
    family = family_named(spec.family)
    link, groupings, formulas = chosen_link(spec, family), [], {}
    offsets: tuple[Offset, ...] = ()
    if dataset:
        raw, levels = encoding.raw(dataset), spec.reference_levels
        learned = learn_groupings(dataset, levels, response_targets(family, summary.categories))
        groupings = [(each, each.design_of(raw)) for each in learned]
        others = learn_auxiliary_encodings(dataset, levels)
        formulas = {name: (own, own.design(dataset)) for name, own in others.items()}
        offsets = learn_offsets(dataset, dataset.formula)
    # The priors are tried on the linear term alone, with a typical row's known error as sigma.
    tried, shift = rows, 0.0
    if offsets:
        offset = np.sum([term.encode(raw) for term in offsets], axis=0)
        absorbed = family.without_offset(rows.response, rows.size, offset)
        if absorbed and link is family.link:
            tried = replace(rows, response=absorbed[0], size=absorbed[1])
            _require_moderate(tried.size, offset, spec)
        else:
            shift = -float(offset.mean())
    spreads = stream.reduce(spreads_of, merge_spreads) if stream else scaling_spreads(family, tried)
    spreads = uncensored_spreads(family, tried, spreads)
    further = FurtherParts(link, groupings, formulas, bool(offsets))
    warnings: dict[str, None] = {}

    if family.direct_is_linked and (encoding.response_transform or "").startswith("log"):
        warning = (
            f"The {family.name} family takes the log itself, so {encoding.responses[0]} is logged "
            f"twice. Write `{quote_name(encoding.response_column or '')} ~ ...`, or use "
            "`family: gaussian`."
        )
        warnings[warning] = None

    def assign(given: Spec) -> FormulaPriors:
        found, texts = assign_priors(given, family, encoding, spreads, further)
        warnings.update(dict.fromkeys(texts))
        return found

    if categories := summary.categories:
        priors, mean, auxiliary = category_arguments(
            spec, family, categories, encoding, rows, spreads, assign
        )
    else:
        mean, auxiliary = (priors := assign(spec)).arguments(family, encoding)
    errors = _known_errors(spec.se, dataset) if spec.se and dataset else None
    typical = {"sigma": float(dataset.numbers(spec.se).mean())} if spec.se and dataset else {}
    model = Model(
        spec.family,
        encoding,
        mean,
        auxiliary | typical,
        rows=tried,
        row_count=int(spreads.count) if stream else len(rows),
        data=summary,
        hyperparameters=priors.hyperparameters,
        size_column=_size_column(spec),
        stream=stream,
        warnings=tuple(warnings),
    )

    def checked(plain: Model) -> Model:
        require_posterior(plain, spec.place)
        return correct_defaults(plain, spreads)

    if link.resembles(family.link) and not categories:
        model = at_typical_values(checked, model)
    elif link.is_clipped:  # the rows bound the same directions as under the family's own link
        require_posterior(model, spec.place)
    model = replace(model, warnings=model.warnings + identifier_warnings(model))
    if link is not family.link:
        model = replace(model, mean=replace(model.mean, link_name=link.key))
    if not (dataset and (errors or priors.groups or offsets or formulas or categories)):
        return model
    model = with_default_level_moved(model, spreads, shift) if shift else model
    by_row = {"sigma": Predictor("identity", (errors,))} if errors else {}
    for name, term in priors.formulas.items():
        own = learn_offsets(dataset, dataset.formula.auxiliary[name], f"{name}_")
        by_row[name] = Predictor(family.auxiliary_link(name).name, (term, *own))
    model = replace(
        model,
        mean=replace(model.mean, terms=(*model.mean.terms, *offsets, *priors.groups)),
        auxiliary=model.auxiliary | by_row,
    )
    encoded = rows.encoded | {t.name: t.encode(raw) for t in model.terms[1:]}
    model = model.with_rows(replace(rows, encoded=encoded, columns=_columns(model.inputs, dataset)))
    return at_typical_values(partial(_with_groups_checked, spec), model)


def _with_groups_checked(spec: Spec, model: Model) -> Model:
    warnings = model.warnings + check_groups(model, spec.place)
    model = correct_category_defaults(model) if model.family.categories else model
    return replace(correct_group_defaults(model), warnings=warnings)


def _require_moderate(size: Array, offset: Array, spec: Spec) -> None:
    if not np.all((size > 1e-100) & (size < 1e100)):
        raise WorkbenchError(
            f"{spec.place('formula')}: the offset reaches {offset[np.abs(offset).argmax()]:g}, "
            "but it is added to the log of the mean. For an exposure t, write offset(log(t))."
        )
