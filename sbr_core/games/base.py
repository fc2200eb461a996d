"""The base classes of built games, and of the specs that build them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, cast

from pydantic import ConfigDict, Field

from sbr_core.errors import InvalidInput
from sbr_core.games.tables import Label, Labels
from sbr_core.games.tree_labels import InformationSetLabel, TreeNode
from sbr_core.limits import Limits
from sbr_core.schema.arrays import Floats
from sbr_core.schema.base import Spec
lazy from sbr_core.games.formats import preview_game

type PolicyLayout = Literal["by_action", "by_state", "by_node", "by_information_set"]
"""A formatted policy: `[action]`, `[state][action]`, a map from node name to `[action]`, or
`[information set][action]`."""

OMIT_IF_NONE = Field(exclude_if=lambda value: value is None)


class Game(Spec, ABC):
    """The validated arrays that a game spec's `build` returns.

    Execution and presentation code may rely on this interface only.
    """

    model_config = ConfigDict(arbitrary_types_allowed=True)

    kind: str
    """The name of the representation, by which algorithms declare what they support."""
    title: str | None = None
    player_labels: list[str] | None = None

    # At run time, these properties would hide the fields of `MarkovGame`.
    if TYPE_CHECKING:

        @property
        def action_labels(self) -> list[list[str]] | None:
            """`[player][action]`, if the game names its actions, and all states share the names."""

        @property
        def state_labels(self) -> list[str] | None: ...

    @property
    @abstractmethod
    def player_count(self) -> int: ...

    @property
    @abstractmethod
    def state_count(self) -> int:
        """The number of states or nodes at which players act."""

    @property
    def reported_state_count(self) -> int:
        """The number of states that results and labels list. It omits a horizon's end state."""
        return self.state_count

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of payoffs and transition probabilities, as `max_game_size` counts them."""

    @property
    @abstractmethod
    def policy_size(self) -> int:
        """The number of entries in one policy profile, padding included."""

    @property
    @abstractmethod
    def policy_layout(self) -> PolicyLayout: ...

    @property
    def information_set_labels(self) -> list[list[InformationSetLabel]] | None:
        """`[player][information set]`, if the game has information sets."""
        return None

    @property
    def tree_outline(self) -> list[TreeNode] | None:
        """The nodes in preorder, if the game is a tree that is small enough to draw."""
        return None

    @property
    def default_algorithm_name(self) -> str:
        """The algorithm that runs when an experiment has no `algorithm`."""
        return self.default_learner_name

    @property
    @abstractmethod
    def default_learner_name(self) -> str:
        """The algorithm that receives settings, such as `steps`, that come without a `name`."""

    @abstractmethod
    def describe(self) -> str:
        """Return a short description for job lists, such as "3x3 matrix"."""

    @abstractmethod
    def get_uniform_policy(self, player: int) -> Floats:
        """Return the uniform policy of `player` (from 0), as an unformatted array."""

    def get_payoff_tables(self) -> list[Floats] | None:
        """Return each player's `[action 1]...[action N]` payoffs, or None if not in normal form."""
        return None

    @abstractmethod
    def read_profile(self, policies: Sequence[Any]) -> list[Floats]:
        """Validate one formatted policy for each player, and return the unformatted arrays.

        Raises `InvalidInput` with pointers into `policies`.
        """

    @abstractmethod
    def format_run(self, player: int, data: Floats) -> Any:
        """Convert one run's per-state or per-action `data` for `player` to `policy_layout`."""

    def format_batch(self, player: int, batch: Floats) -> Floats | list[Any]:
        """Apply `format_run` along the first axis of `batch`."""
        return [self.format_run(player, data) for data in batch]


class BaseGameSpec(Spec, ABC):
    """A game as the user specifies it. Subclasses define a `kind` field."""

    @abstractmethod
    def build(self, limits: Limits) -> Game:
        """Validate the spec within `limits`, and return the built game.

        Raises `InvalidInput` with pointers relative to the spec.
        """

    @abstractmethod
    def estimate_size(self) -> int:
        """Return the largest number that `build` checks against `max_game_size`.

        This does not build the game, and does not raise for a spec that `build` would reject.
        """

    def describe(self, game: Game) -> str:
        """Return a short description for job lists. `game` is the result of `build`."""
        return game.describe()

    def _repr_html_(self) -> str | None:
        """Return the notebook preview, or None if the spec does not build."""
        try:
            return preview_game(cast(Any, self))._repr_html_()
        except InvalidInput:
            return None


class TitledGameSpec(BaseGameSpec, ABC):
    """A spec that holds the whole game, and may name the game and its players."""

    title: Annotated[Label | None, OMIT_IF_NONE] = None
    players: Annotated[Labels | None, OMIT_IF_NONE] = None
    """A name for each player."""

    def attach_names[G: Game](self, game: G, player_count: int) -> G:
        """Return the built `game`, of `player_count` players, with the spec's names."""
        if self.players is not None and len(self.players) != player_count:
            detail = f"has {len(self.players)} names, but there are {player_count} players"
            raise InvalidInput("/players", detail)
        if self.title is None and self.players is None:
            return game
        return game.model_copy(update={"title": self.title, "player_labels": self.players})
