"""The game specs that an experiment accepts. Each is a subclass of `BaseGameSpec`."""

from typing import Annotated

from pydantic import Field

from sbr_core.games.catalog import CatalogGameSpec
from sbr_core.games.specs.extensive import ExtensiveGameSpec
from sbr_core.games.specs.graph import PrivateGraphsSpec, SharedGraphSpec
from sbr_core.games.specs.matrix import MatrixGameSpec
from sbr_core.games.specs.n_player import NPlayerGameSpec
from sbr_core.games.specs.stochastic import StochasticGameSpec
from sbr_core.games.specs.stored import StoredGameSpec

__all__ = [
    "CatalogGameSpec",
    "ExtensiveGameSpec",
    "GameSpec",
    "MatrixGameSpec",
    "NPlayerGameSpec",
    "PrivateGraphsSpec",
    "SharedGraphSpec",
    "StochasticGameSpec",
    "StoredGameSpec",
]

type GameSpec = Annotated[
    MatrixGameSpec
    | StochasticGameSpec
    | NPlayerGameSpec
    | SharedGraphSpec
    | PrivateGraphsSpec
    | ExtensiveGameSpec
    | CatalogGameSpec
    | StoredGameSpec,
    Field(discriminator="kind"),
]
