"""One player of a payoff-based learner, stepped by a caller that has no game table."""

import math
from typing import Any

import numpy as np

from sbr_core.algorithms.base import Algorithm
from sbr_core.algorithms.process import Setup
from sbr_core.algorithms.sampled import step_kernels
from sbr_core.algorithms.sampled.base import SampledLearner, StochasticGameLearner
from sbr_core.algorithms.sampled.environment import FIRST_ACTION_COUNT
from sbr_core.algorithms.sampled.process import (
    UNENDING_STAGE_LENGTH,
    SampledProcess,
    normalize_counts,
)
from sbr_core.algorithms.sampled.step_kernels import (
    CLOCK,
    FIRST_SHARED,
    IS_KNOWN,
    IS_VISITED,
    STREAM_KEY,
    StepContext,
)
from sbr_core.algorithms.sampled.variables import Distribution
from sbr_core.algorithms.sampled.warm_start import WarmStartLearner
from sbr_core.errors import InvalidInput
from sbr_core.games.markov import MarkovGame
from sbr_core.schema.arrays import Floats, Ints
lazy from sbr_core.compiler.packing import PackedValue

type Estimates = dict[str, Floats]
"""`policy` and each estimate, as `[state, action]` or `[state]`."""


class SteppedLearner:
    """`algorithm` for one player with these counts and `discount`. It is immutable.

    The caller owns what is learned: `rows[state, entry]`, which starts as `initial_rows`, and
    `shared[entry]`, from `create_shared`. The constructor raises `InvalidInput` with pointers into
    `algorithm`, whose per-player fields have one entry.
    """

    def __init__(
        self, algorithm: Algorithm, action_count: int, state_count: int = 1, discount: float = 0.0
    ) -> None:
        if not isinstance(algorithm, SampledLearner) or algorithm.observes != "own payoffs":
            raise InvalidInput("/name", f"{algorithm.name} does not learn from its payoffs alone")
        for name in ("fixed_opponent", "reward_noise", "restart_probability"):
            if getattr(algorithm, name, None):
                raise InvalidInput(f"/{name}", "must be omitted: the caller is the environment")
        if isinstance(algorithm, StochasticGameLearner):
            algorithm = algorithm.with_defaults({"restart_probability": 0.0})
        self.action_count, self.state_count, self.discount = action_count, state_count, discount
        game = _build_solitary_game(np.full(state_count, action_count), discount)
        self.algorithm = algorithm.resolve(game)
        self._process = _start_process(self.algorithm, game)
        self._trailer_offset = self._process.state["memory"].size // state_count
        self._states = np.zeros((state_count, FIRST_ACTION_COUNT + 1))
        self._states[:, FIRST_ACTION_COUNT] = action_count
        context = self._build_context(self.create_shared(0), np.zeros((1, 1)))
        packed_type = self._pack_context(context).value_type
        self._kernels = step_kernels.build_step_kernels(self._process.rule, packed_type)
        self._cold_rows: dict[int, Floats] = {}
        self.initial_rows = self._read_rows(
            self._process, np.ones((state_count, action_count), bool)
        )
        self.initial_rows.flags.writeable = False

    @property
    def needs_all_rows(self) -> bool:
        """Whether the algorithm has stages, at whose ends a step updates every state."""
        return self._process.stage_length != UNENDING_STAGE_LENGTH

    def create_shared(self, seed: int) -> Floats:
        """Return the step-0 entries that belong to no state, with the random stream of `seed`."""
        shared = np.concatenate([np.zeros(FIRST_SHARED), self._process.state["shared"].ravel()])
        shared[STREAM_KEY] = np.random.SeedSequence(seed).generate_state(1, np.uint64)[0] >> 11
        shared[CLOCK] = 1.0
        return shared

    def bind(self, shared: Floats, rows: Floats) -> Stepper:
        """Return a stepper that mutates `shared` and `rows`.

        Unless `needs_all_rows`, `rows` can be the rows of any states, in any order.
        """
        if self.needs_all_rows and len(rows) != self.state_count:
            raise ValueError(f"rows has {len(rows)} states, but stages need {self.state_count}")
        shared_size = FIRST_SHARED + self._process.shared_size
        row_size = self._trailer_offset + IS_KNOWN + self.action_count
        for array, shape in [(shared, (shared_size,)), (rows, (len(rows), row_size))]:
            if array.shape != shape or array.dtype != np.float64 or not array.flags.carray:
                raise ValueError(
                    f"expected a writable, C-contiguous float64 array of shape {shape}"
                )
        context, rule = self._build_context(shared, rows), self._process.rule
        packed = self._pack_context(context)
        select_action, update = (
            rule.bind_kernel(compiled, packed.address)
            for compiled in (self._kernels.select_action, self._kernels.update)
        )
        return Stepper(self, context, packed, select_action, update)

    def extract_estimates(self, shared: Floats, rows: Floats) -> Estimates:
        """Return the policy and estimates in all `rows`. An action that was never legal has 0."""
        is_known = self._get_known_actions(rows)
        if is_known.all():
            return self._extract_rows(self._process, shared, rows)
        warm_start = {}
        if isinstance(self.algorithm, WarmStartLearner):
            warm_start = self.algorithm.read_warm_start(self._process.game, 0)
        return self._extract_rows(self._start_restricted(is_known, warm_start), shared, rows)

    def reindex_row(self, shared: Floats, row: Floats, is_legal: Any) -> None:
        """Make `row` cover the actions in the mask `is_legal`, and those of its earlier visits."""
        is_visited, was_known = row[self._trailer_offset + IS_VISITED], self._get_known_actions(row)
        is_known = is_legal | was_known if is_visited else is_legal
        warm_fields = ("initial_policies", "initial_estimates")
        if is_visited or any(getattr(self.algorithm, name, None) for name in warm_fields):
            process = self._start_restricted(
                is_known[None], self._carry_over(shared, row, is_known)
            )
            row[:] = self._read_rows(process, is_known[None])[0]
        else:
            row[:] = self._get_cold_row(is_known)
        row[self._trailer_offset + IS_VISITED] = is_visited

    def _get_cold_row(self, is_known: Any) -> Floats:
        """Return the initial row of a state with the actions `is_known`, without a warm start."""
        known_count = int(is_known.sum())
        if known_count not in self._cold_rows:
            process = self._start_restricted(is_known[None], {})
            self._cold_rows[known_count] = self._read_rows(process, is_known[None])[0]
        return np.concatenate([self._cold_rows[known_count][: -self.action_count], is_known])

    def _carry_over(self, shared: Floats, row: Floats, is_known: Any) -> Estimates:
        """Return the warm start that keeps what `row` has learned, for the actions `is_known`."""
        was_known = self._get_known_actions(row)
        # Rows can hold their values relative to shared entries, which stay as they are.
        neutral_shared = self.create_shared(0)
        neutral_shared[CLOCK] = shared[CLOCK]
        old, cold = (
            self._extract_rows(self._start_restricted(mask[None], {}), neutral_shared, source[None])
            for mask, source in [(was_known, row), (is_known, self._get_cold_row(is_known))]
        )
        for name, values in old.items():
            if values.ndim == 2:
                default = old["v"][:, None] if name == "q" and "v" in old else cold[name]
                old[name] = np.where(was_known, values, default)
        return old

    def _start_restricted(self, is_known: Any, warm_start: Estimates) -> SampledProcess:
        """Return a process whose states have the actions `is_known[state]`, from `warm_start`.

        One more state has all actions, so that the rows have their usual size.
        """
        is_known = np.vstack([is_known, np.ones(self.action_count, bool)])
        algorithm, fields = self.algorithm, {}
        if isinstance(algorithm, WarmStartLearner):
            variables, tables = getattr(algorithm, "variables", {}), {}
            for name in warm_start.keys() & {"policy", *algorithm.get_estimate_axes()}:
                values = np.concatenate([warm_start[name], warm_start[name][:1]])
                if name == "policy" or isinstance(variables.get(name), Distribution):
                    uniform = is_known / is_known.sum(axis=1, keepdims=True)
                    values = normalize_counts(values * is_known, uniform)
                by_action = values.ndim == 2
                tables[name] = [
                    list(map(np.compress, is_known, values, strict=True)) if by_action else values
                ]
            fields = {"initial_policies": tables.pop("policy", None), "initial_estimates": tables}
        game = _build_solitary_game(is_known.sum(axis=1), self.discount)
        return _start_process(algorithm.model_copy(update=fields), game)

    def _get_known_actions(self, rows: Floats) -> Any:
        return rows[..., self._trailer_offset + IS_KNOWN :] != 0

    def _read_rows(self, process: SampledProcess, is_known: Any) -> Floats:
        """Return the step-0 rows of the first states of `process`, whose actions are `is_known`."""
        entries = process.state["memory"].reshape(-1, self._trailer_offset)[: len(is_known)]
        rows = np.column_stack([entries, np.zeros(len(entries)), is_known.sum(axis=1), is_known])
        packed = self._pack_context(self._build_context(self.create_shared(0), rows))
        self._kernels.start_stage(packed.address)
        return rows

    def _extract_rows(self, process: SampledProcess, shared: Floats, rows: Floats) -> Estimates:
        """Return the estimates in `rows`, which belong to the first states of `process`."""
        memory = process.state["memory"].copy()
        memory.reshape(-1, self._trailer_offset)[: len(rows)] = rows[:, : self._trailer_offset]
        arrays = {
            "memory": memory[None],
            "shared": shared[None, None, FIRST_SHARED:, None],
            "clocks": shared[None, None, CLOCK, None],
        }
        snapshot, is_known = process.extract_snapshot(arrays), self._get_known_actions(rows)
        is_used = np.arange(self.action_count) < is_known.sum(axis=1, keepdims=True)
        estimates = {}
        for name, (batch,) in ({"policy": snapshot.policies} | snapshot.estimates).items():
            estimates[name] = values = batch[0, : len(rows)]
            if values.ndim == 2:
                estimates[name] = np.zeros_like(values)
                estimates[name][is_known] = values[is_used]
        return estimates

    def _pack_context(self, context: StepContext) -> PackedValue:
        return PackedValue((self._process.parameters, context))

    def _build_context(self, shared: Floats, rows: Floats) -> StepContext:
        return StepContext(
            shared,
            rows[None],
            np.zeros(self.action_count + self._trailer_offset + len(shared)),
            self._states[: len(rows)],
            self._trailer_offset,
            float(self.discount),
            self._process.stage_length,
        )


class Stepper:
    """The two halves of a step, which must alternate. An index is a position in the bound rows."""

    def __init__(
        self,
        learner: SteppedLearner,
        context: StepContext,
        packed: PackedValue,
        select_action: Any,
        update: Any,
    ) -> None:
        # The kernels hold only the addresses of these.
        self._learner, self._context, self._packed = learner, context, packed
        self._select_action, self._update = select_action, update
        self._row_count, self._action_count = len(context.states), learner.action_count
        self._mask = context.scratch[: learner.action_count]

    def select_action(
        self, index: int, action_mask: Any = None, uniform_sample: float | None = None
    ) -> int:
        """Return an action for row `index`, among those that are nonzero in `action_mask`.

        `uniform_sample`, in [0, 1), replaces this step's sample of the random stream.
        """
        if not 0 <= index < self._row_count:
            raise InvalidInput("/state", f"must be from 0 to {self._row_count - 1}, not {index}")
        if has_mask := action_mask is not None:
            if len(action_mask) != self._action_count:
                detail = f"has length {len(action_mask)}; expected {self._action_count}"
                raise InvalidInput("/action_mask", detail)
            self._mask[:] = action_mask
        if uniform_sample is not None and not 0 <= uniform_sample < 1:
            raise ValueError(f"uniform_sample must be in [0, 1), not {uniform_sample}")
        sample = -1.0 if uniform_sample is None else float(uniform_sample)
        action: int = self._select_action(int(index), has_mask, sample)
        if action == step_kernels.HAS_NO_LEGAL_ACTION:
            raise InvalidInput("/action_mask", "must allow at least one action")
        if action == step_kernels.NEEDS_REINDEXING:
            is_legal = (self._mask != 0) | (not has_mask)
            self._learner.reindex_row(self._context.shared, self._context.rows[0, index], is_legal)
            action = self._select_action(int(index), has_mask, sample)
        return action

    def update(
        self, index: int, action: int, reward: float, next_index: int, terminated: bool = False
    ) -> None:
        """Learn that `action` in row `index` paid `reward` and led to row `next_index`.

        Row `next_index` is only read. If `terminated`, its value is not used.
        """
        if not (0 <= index < self._row_count and 0 <= next_index < self._row_count):
            detail = (
                f"must be from 0 to {self._row_count - 1}; the states are {index}, {next_index}"
            )
            raise InvalidInput("/next_state", detail)
        if not math.isfinite(reward):
            raise InvalidInput("/reward", f"must be finite, not {reward}")
        if not 0 <= action < self._action_count or not self._update(
            int(index), int(action), float(reward), int(next_index), bool(terminated)
        ):
            raise InvalidInput("/action", f"{action} has never been legal in this state")


def _build_solitary_game(action_counts: Ints, discount: float) -> MarkovGame:
    """Return a one-player game with `action_counts[state]` that pays nothing and never ends."""
    state_count, cell_count = len(action_counts), int(action_counts.sum())
    fields: dict[str, Any] = {}
    if state_count > 1 or discount:
        fields = {
            "discount": discount,
            "initial": np.full(state_count, 1 / state_count),
            "successor_start": np.arange(cell_count + 1),
            "successors": np.repeat(np.roll(np.arange(state_count), -1), action_counts),
            "probabilities": np.ones(cell_count),
        }
    rewards = np.zeros((1, cell_count))
    return MarkovGame(action_counts=action_counts[:, None], rewards=rewards, **fields)


def _start_process(algorithm: SampledLearner, game: MarkovGame) -> SampledProcess:
    process = algorithm.start(Setup(game, 0, range(1)))
    assert isinstance(process, SampledProcess)
    return process
