"""Routes for load balancers and monitoring."""

from collections.abc import Iterator
from typing import Literal

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from sbr_service.api.openapi import describe_file_response
from sbr_service.api.routes.common import ServiceDependency
from sbr_service.schemas import ResponseModel
from sbr_worker.store import Counts
from sbr_worker.store.agents import AgentCounts

router = APIRouter(tags=["operations"])


class Health(ResponseModel):
    status: Literal["ok"] = "ok"


@router.get("/healthz", operation_id="check_alive")
async def check_alive() -> Health:
    """Check that this process responds."""
    return Health()


@router.get("/readyz", operation_id="check_ready")
def check_ready(service: ServiceDependency) -> Health:
    """Check that the database accepts writes. Redis may be down."""
    service.store.maintenance.check()
    return Health()


@router.get(
    "/metrics",
    operation_id="get_metrics",
    response_class=Response,
    responses=describe_file_response("text/plain"),
)
def get_metrics(service: ServiceDependency) -> Response:
    """Get the Prometheus metrics of the whole service, the same from every API process."""
    counts = service.store.maintenance.get_counts(), service.store.agents.get_counts()
    text = generate_latest(_MetricsCollector(*counts))
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)


class _MetricsCollector(Collector):
    def __init__(self, counts: Counts, agent_counts: AgentCounts) -> None:
        self._counts, self._agent_counts = counts, agent_counts

    def collect(self) -> Iterator[Metric]:
        counts = self._counts
        jobs = GaugeMetricFamily("sbr_jobs", "Stored jobs.", labels=["status"])
        for status, count in counts.jobs.items():
            jobs.add_metric([status], count)
        yield jobs
        depth = counts.jobs["queued"] + counts.jobs["running"]
        for name, description, value in [
            ("queue_depth", "Jobs that are queued or running.", depth),
            ("queue_age_seconds", "The longest wait for a worker.", counts.longest_wait_seconds),
            ("waiting_shards", "Shards that wait for a worker.", counts.waiting_shards),
            ("running_shards", "Shards that a worker holds.", counts.running_shards),
        ]:
            yield GaugeMetricFamily(f"sbr_{name}", description, value)
        yield CounterMetricFamily("sbr_steps", "Steps of all runs.", counts.steps_total)
        yield CounterMetricFamily(
            "sbr_expired_leases", "Shard leases that expired.", counts.expired_leases_total
        )
        agent_count, step_count = self._agent_counts
        yield GaugeMetricFamily("sbr_agents", "Stored agents.", agent_count)
        yield CounterMetricFamily("sbr_agent_steps", "Steps of all agents.", step_count)
