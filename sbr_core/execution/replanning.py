"""Plans an unfinished job again after its algorithm has changed."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from sbr_core.algorithms.registry import ALGORITHMS, parse_algorithm
from sbr_core.errors import InvalidInput, SbrError
from sbr_core.execution.experiment import Experiment
from sbr_core.execution.plan import Plan, build_plan
from sbr_core.limits import Limits
from sbr_core.schema.messages import quote_text
from sbr_core.schema.parsing import parse


def rebuild_plan(plan: Plan, experiment_fields: Mapping[str, Any]) -> Plan:
    """Return a plan that the installed algorithm can run, in place of the outdated `plan`.

    It keeps the built game, and also the resolved parameters if they are still valid. Otherwise
    it resolves those in `experiment_fields`, the stored experiment, or raises `SbrError`.
    """
    fields = {**experiment_fields, "keep_policies": plan.keep_policies}
    with suppress(InvalidInput):
        return _build_accepted_plan(plan, fields | {"algorithm": plan.algorithm.model_dump()})
    try:
        return _build_accepted_plan(plan, fields)
    except InvalidInput as error:
        if plan.algorithm.name not in ALGORITHMS:
            raise SbrError(
                f"the algorithm {quote_text(plan.algorithm.name)} is not installed on the worker; "
                f"install its plug-in there, or list its module in SBR_PLUGINS ({error})"
            ) from None
        raise SbrError(f"the worker's version of sbr cannot run this experiment: {error}") from None


def _build_accepted_plan(outdated_plan: Plan, fields: Mapping[str, Any]) -> Plan:
    # The API accepted the job under its own limits, which a worker does not know.
    unlimited = Limits(**dict.fromkeys(Limits.model_fields, 2**62))
    plan = build_plan(parse(Experiment, fields), unlimited, outdated_plan.game)
    # Parameters that cannot be read back would restart the job forever.
    parse_algorithm(plan.algorithm.model_dump())
    return plan
