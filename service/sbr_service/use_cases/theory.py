"""Applies the paper's theorems to an experiment."""

from sbr_core.execution.experiment import Experiment
from sbr_core.theory import TheoryOptions, TheoryReport, report_plan
from sbr_service.offload import sizing
from sbr_service.service import Service
from sbr_service.use_cases.request_parsing import RequestBody, parse_body
from sbr_service.use_cases.submissions import plan_experiment


def build_report(service: Service, body: RequestBody, options: TheoryOptions) -> TheoryReport:
    """Return the theory report for the JSON experiment `body`, with the targets in `options`."""
    if service.pool and sizing.is_large_body(body):
        return service.pool.call(build_report, body, options)
    experiment = parse_body(Experiment, body, service.settings)
    if service.pool and sizing.is_large_game(service.store, experiment.game):
        return service.pool.call(build_report, body, options)
    _, plan = plan_experiment(service, experiment)
    if service.pool and plan.game.state_count > 1:  # Mixing times are slow at any size.
        return service.pool.call(build_report, body, options)
    return report_plan(plan, options)
