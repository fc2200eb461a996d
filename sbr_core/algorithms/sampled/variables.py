"""The variables of a `TabularLearner`, their layout in memory, and its translation to a rule."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self
from weakref import WeakKeyDictionary

from sbr_core.algorithms.sampled.rule import UpdateRule
from sbr_core.compiler.scalar.dependencies import Dependencies
from sbr_core.compiler.scalar.emitter import TranslationError
from sbr_core.compiler.scalar.values import Array, Number, RandomSource, Record, Slot, Value
lazy from sbr_core.compiler.scalar.program import IndexResult, Program

_RESERVED_NAMES = ("action_count", "step")


@dataclass(frozen=True)
class Variable:
    initial: float | str = 0.0
    """The value at step 0, or the name of the learner's field that holds it."""
    is_reported: bool = field(default=True, kw_only=True)
    """Whether it is one of a run's `estimates`, which `initial_estimates` can set."""

    def get_initial(self, learner: Any) -> float:
        return float(
            getattr(learner, self.initial) if isinstance(self.initial, str) else self.initial
        )


class PerPlayer(Variable):
    """One float that all states share."""


class PerState(Variable):
    """One float for each state."""


class PerAction(Variable):
    """One float for each state and action."""


class Distribution(PerAction):
    """A probability for each state and action. It starts at `initial_policies`, or uniform."""


class Layout(NamedTuple):
    header_size: int
    action_stride: int
    shared_size: int
    offsets: dict[str, int]
    """Each variable's first entry, in a state's row or in the shared entries."""

    @classmethod
    def build(cls, learner_class: Any) -> Self:
        """Lay out the variables of `learner_class`, or raise `TranslationError`."""
        _check_variables(learner_class)
        per_state, per_action, per_player = (
            [
                name
                for name, variable in learner_class.variables.items()
                if isinstance(variable, kind)
            ]
            for kind in (PerState, PerAction, PerPlayer)
        )
        # The loop reads the first entry as the state's value.
        header_size = max(len(per_state), 1)
        offsets = {
            name: index
            for names, start in [(per_state, 0), (per_action, header_size), (per_player, 0)]
            for index, name in enumerate(names, start)
        }
        return cls(header_size, len(per_action), len(per_player), offsets)


def _check_variables(learner_class: Any) -> None:
    variables = getattr(learner_class, "variables", None)
    if not isinstance(variables, dict):
        raise TranslationError('variables must be a dict, such as {"q": PerAction()}')
    for name, variable in variables.items():
        if not isinstance(variable, PerState | PerAction | PerPlayer):
            kinds = "PerAction(), Distribution(), PerState() or PerPlayer()"
            raise TranslationError(f"variables[{name!r}] must be {kinds}, not {variable!r}")
        if name in _RESERVED_NAMES:
            raise TranslationError(f"the variable name {name} is reserved")
        if isinstance(variable.initial, str) and not (
            variable.initial in learner_class.model_fields
            or hasattr(learner_class, variable.initial)
        ):
            raise TranslationError(
                f"the initial value of {name} names no field: {variable.initial}"
            )
    if not isinstance(variables.get(learner_class.policy_variable), PerAction):
        raise TranslationError(
            f"policy_variable is {learner_class.policy_variable!r}, "
            "but must name a PerAction or Distribution variable"
        )
    if "policy" in variables and (
        learner_class.policy_variable != "policy"
        or not isinstance(variables["policy"], Distribution)
    ):
        raise TranslationError(
            "a variable named policy must be a Distribution, and policy_variable"
        )


_translations: WeakKeyDictionary[type, list[tuple[Dependencies, UpdateRule]]] = WeakKeyDictionary()


def translate_learner(learner: Any) -> tuple[UpdateRule, tuple[float, ...]]:
    """Return the rule of the resolved `learner` and its parameters, or raise `TranslationError`.

    This compiles nothing. Learners that differ only in their numbers share one rule.
    """
    translations = _translations.setdefault(type(learner), [])
    for dependencies, rule in translations:
        if dependencies.is_valid_for(learner):
            return rule, dependencies.get_parameters(learner)
    program = Program(learner)
    rule = _translate_methods(program, type(learner))
    translations.append((program.dependencies, rule))
    return rule, program.dependencies.get_parameters(learner)


def _translate_methods(program: Program, learner_class: Any) -> UpdateRule:
    state = _build_record(learner_class, "state", "state", is_writable=True)
    action_count = _get_action_count("state")
    select_action = program.translate_method(
        learner_class.select_action,
        "select_action(parameters, step, state, uniform_sample)",
        [state, RandomSource("uniform_sample")],
        IndexResult(action_count, "select_action must return from 0 to state.action_count - 1"),
    )
    arguments: list[Value] = [
        state,
        Number("action", int, index_bound=action_count.code),
        Number("transition.reward", float),
        Number("transition.continuation", float),
        _build_record(learner_class, "next_state", "transition.successor", is_writable=False),
    ]
    update_estimates = program.translate_method(
        learner_class.update, "update(parameters, step, state, action, transition)", arguments
    )
    return UpdateRule(select_action, update_estimates, check_messages=tuple(program.messages))


def _get_action_count(player_state: str) -> Number:
    return Number(f"{player_state}.action_count", int)


def _build_record(learner_class: Any, name: str, player_state: str, *, is_writable: bool) -> Record:
    """Return the argument `name`, whose variables are in the `PlayerState` code `player_state`."""
    layout, action_count = Layout.build(learner_class), _get_action_count(player_state)
    attributes: dict[str, Number | Slot | Array] = {}
    for key, variable in learner_class.variables.items():
        base = "shared" if isinstance(variable, PerPlayer) else "entries"
        pointer = f"({player_state}.{base} + {layout.offsets[key]})"
        attributes[key] = (
            Array(f"{name}.{key}", pointer, layout.action_stride, action_count, is_writable)
            if isinstance(variable, PerAction)
            else Slot(pointer)
        )
    attributes |= {"action_count": action_count, "step": Number("step", int, is_uniform=True)}
    return Record(name, attributes, is_writable)
