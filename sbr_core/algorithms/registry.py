"""The algorithms by name. Validation, the JSON schema, the catalog and warm-up all read this."""

from functools import cache
from typing import Annotated, Any, Union, get_args

from pydantic import Field, GetJsonSchemaHandler, GetPydanticSchema, TypeAdapter
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import core_schema

from sbr_core.algorithms.base import Algorithm
from sbr_core.algorithms.cfr.algorithm import Cfr
from sbr_core.algorithms.cfr.monte_carlo import Mccfr
from sbr_core.algorithms.evolutionary.alpha_rank import AlphaRank
from sbr_core.algorithms.evolutionary.replicator import Replicator
from sbr_core.algorithms.exact.correlated import Correlated
from sbr_core.algorithms.exact.evaluate import Evaluate
from sbr_core.algorithms.exact.minimax import Minimax
from sbr_core.algorithms.exact.qre import Qre
from sbr_core.algorithms.flow_equilibrium.algorithm import FlowEquilibrium
from sbr_core.algorithms.full_information.dsbr import Dsbr
from sbr_core.algorithms.full_information.magnetic_mirror_descent import MagneticMirrorDescent
from sbr_core.algorithms.full_information.omwu import Omwu
from sbr_core.algorithms.nash.algorithm import Nash
from sbr_core.algorithms.sampled.bandit_mirror import BanditMirror
from sbr_core.algorithms.sampled.fictitious_play import FictitiousPlay
from sbr_core.algorithms.sampled.independent_q import IndependentQ
from sbr_core.algorithms.sampled.minimax_q import MinimaxQ
from sbr_core.algorithms.sampled.regret_matching import RegretMatching
from sbr_core.algorithms.sampled.smoothed import Sbr, ViSbr
from sbr_core.algorithms.sampled.wolf_phc import WolfPhc
from sbr_core.algorithms.vpg.algorithm import Vpg
from sbr_core.errors import SbrError
from sbr_core.games.base import Game
from sbr_core.schema.parsing import parse
from sbr_core.schema.registry import Registry

_BUILT_INS: tuple[type[Algorithm], ...] = (
    Sbr,
    ViSbr,
    BanditMirror,
    Dsbr,
    Omwu,
    Minimax,
    Nash,
    Qre,
    Evaluate,
    Vpg,
    FlowEquilibrium,
    AlphaRank,
    Replicator,
    Correlated,
    MagneticMirrorDescent,
    Cfr,
    Mccfr,
    FictitiousPlay,
    RegretMatching,
    IndependentQ,
    WolfPhc,
    MinimaxQ,
)


def _get_algorithm_name(algorithm_class: type[Algorithm]) -> str:
    if not (isinstance(algorithm_class, type) and issubclass(algorithm_class, Algorithm)):
        raise SbrError(f"{algorithm_class!r} must be a subclass of Algorithm")
    field, class_name = algorithm_class.model_fields["name"], algorithm_class.__name__
    if not isinstance(field.default, str) or get_args(field.annotation) != (field.default,):
        raise SbrError(f'{class_name} must declare its name: name: Literal["NAME"] = "NAME"')
    missing_members = sorted(algorithm_class.__abstractmethods__)
    missing_members += [] if hasattr(algorithm_class, "observes") else ["observes"]
    if missing_members:
        raise SbrError(f"{class_name} must define {', '.join(missing_members)}")
    return field.default


ALGORITHMS = Registry("sbr.algorithms", _get_algorithm_name, _BUILT_INS)


def register_algorithm[T: Algorithm](algorithm_class: type[T]) -> type[T]:
    """Make `algorithm_class` available under the default of its `name` field, and return it."""
    ALGORITHMS.register(algorithm_class)
    return algorithm_class


def get_default_algorithm(game: Game) -> Algorithm:
    """Return the algorithm, with default parameters, that runs on `game` if none is named."""
    return parse_algorithm({"name": game.default_algorithm_name})


def parse_algorithm(data: Any) -> Algorithm:
    """Validate `data` as the registered algorithm that its `name` selects."""
    if isinstance(data, Algorithm):
        return data
    # With a known name, only that algorithm's validator is built.
    name = data.get("name") if isinstance(data, dict) else None
    is_known = isinstance(name, str) and name in ALGORITHMS
    spec = ALGORITHMS[str(name)] if is_known else _build_tagged_union(*ALGORITHMS.values())
    algorithm: Algorithm = parse(spec, data)
    return algorithm


@cache
def _build_tagged_union(*members: type[Algorithm]) -> Any:
    return Annotated[Union[*members], Field(discriminator="name")]


def _build_json_schema(_: Any, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
    return handler(TypeAdapter(_build_tagged_union(*ALGORITHMS.values())).core_schema)


def _build_core_schema(*_: Any) -> core_schema.CoreSchema:
    return core_schema.no_info_plain_validator_function(
        parse_algorithm, serialization=core_schema.simple_ser_schema("any")
    )


type AnyAlgorithm = Annotated[Algorithm, GetPydanticSchema(_build_core_schema, _build_json_schema)]
"""A field that accepts any algorithm that is registered at the time of validation."""
