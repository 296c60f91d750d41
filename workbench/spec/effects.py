"""One item of the spec's `effects`."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from workbench.spec.section import BadValueError, Label, SpecSection, as_tuple

_MOST_EFFECTS = 100


class EffectRequest(SpecSection):
    """How the expected response changes with one column, on average over the rows."""

    of: Label = Field(description="A column that the formula uses as a predictor.")
    start: Label | None = Field(default=None, alias="from", description="A value or level of it.")
    to: Label | None = Field(default=None, description="The value or level to compare with that.")
    by: Label | None = Field(default=None, description="Average within each level of this column.")
    form: Literal["difference", "ratio"] = Field(
        default="difference", alias="as", description="Whether to subtract or to divide."
    )

    @classmethod
    def _expand_shorthand(cls, written: Any) -> Any:
        if isinstance(written, dict) and written.get("of") is None:
            raise BadValueError("name the column with `of`, as in {of: dose, from: 0, to: 10}.")
        return {"of": written} if isinstance(written, str | int | float) else written


EffectRequests = Annotated[
    tuple[EffectRequest, ...],
    Field(max_length=_MOST_EFFECTS),
    BeforeValidator(
        lambda written: (written,) if isinstance(written, dict) else as_tuple(written),
        json_schema_input_type=list[EffectRequest | str] | EffectRequest | str | None,
    ),
]
