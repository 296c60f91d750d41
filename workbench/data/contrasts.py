"""Which categorical factors drop a level in each term, so that the design has full rank."""

from collections.abc import Collection, Sequence

from workbench.errors import WorkbenchError

MOST_FACTORS_WITHOUT_MARGINS = 6

# A block of columns: the product of some factors, each marked True if it keeps all its levels.
type Coding = tuple[tuple[str, bool], ...]


def choose_codings(
    terms: Sequence[tuple[str, ...]], categorical: Collection[str], has_intercept: bool, place: str
) -> list[list[Coding]]:
    """The blocks of each term, as formulaic and patsy choose them."""
    present = {frozenset(term) for term in [*terms, *[()] * has_intercept]}
    margins = (frozenset(term) - {f} for term in terms for f in term if f in categorical)
    if all(margin in present for margin in margins):
        # With every margin in the model, every factor drops a level: no need for a slow import.
        return [[tuple((factor, False) for factor in term)] for term in terms]
    for term in terms:
        if sum(factor in categorical for factor in term) > MOST_FACTORS_WITHOUT_MARGINS:
            raise WorkbenchError(
                f"{place}: {':'.join(term)} crosses more than {MOST_FACTORS_WITHOUT_MARGINS} "
                "categorical columns, the limit when lower-order terms are left out. Cross fewer."
            )
    mixed = [term for term in terms if any(factor in categorical for factor in term)]
    # Only a term's numeric part can be the margin of another, so other numeric terms are left out.
    needed = {frozenset(term).difference(categorical) for term in mixed}
    asked = [term for term in terms if frozenset(term) in needed] + mixed
    codings = _ask_formulaic(sorted(asked, key=len), categorical, has_intercept)
    return [codings.get(term, [tuple((factor, False) for factor in term)]) for term in terms]


def _ask_formulaic(
    terms: Sequence[tuple[str, ...]], categorical: Collection[str], has_intercept: bool
) -> dict[tuple[str, ...], list[Coding]]:
    """formulaic runs formulas as Python, so it is shown only placeholders, never users' text."""
    import formulaic
    import pandas as pd

    factors = dict.fromkeys(factor for term in terms for factor in term)
    alias = {factor: f"f{number}" for number, factor in enumerate(factors)}
    frame = pd.DataFrame(
        {alias[f]: pd.Categorical(["a", "b"]) if f in categorical else [0.0, 1.0] for f in factors}
    )
    written = [":".join(alias[factor] for factor in term) for term in terms]
    formula = formulaic.Formula(["1"] * has_intercept + written, _ordering="none")
    matrix = formula.get_model_matrix(frame, output="numpy", context={})
    codings: dict[tuple[str, ...], list[Coding]] = {}
    for term, encoded in zip(terms, matrix.model_spec.structure[has_intercept:], strict=True):
        codings[term] = []
        for block in encoded.scoped_terms:
            reduced = {scoped.factor.expr: scoped.reduced for scoped in block.factors}
            codings[term].append(
                tuple(
                    (factor, factor in categorical and not reduced[alias[factor]])
                    for factor in term
                    if alias[factor] in reduced
                )
            )
    return codings
