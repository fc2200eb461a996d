"""The base classes of the models that callers send and receive."""

from pydantic import (
    BaseModel,
    ConfigDict,
)

from sbr_core.schema.arrays import to_lists


class Spec(BaseModel):
    """A frozen model that rejects unknown fields and non-finite numbers.

    Attribute docstrings become the descriptions in its JSON schema.
    """

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    def __eq__(self, other: object) -> bool:
        # pydantic's own comparison cannot compare arrays.
        return (
            isinstance(other, Spec)
            and type(other) is type(self)
            and to_lists(self.model_dump()) == to_lists(other.model_dump())
        )


class OutputModel(Spec):
    """A model that callers receive. It ignores unknown fields, which a newer server may send."""

    model_config = ConfigDict(extra="ignore")
