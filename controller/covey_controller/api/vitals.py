"""How the process is doing, for whoever watches it: gRPC's health service, and gauges for Prometheus."""

import asyncio
import time
from collections.abc import Callable, Iterator
from typing import Any

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc
from prometheus_client import REGISTRY, generate_latest
from prometheus_client.core import GaugeMetricFamily

from covey_controller import metrics
from covey_controller.runtime import Runtime
from covey_core.errors import Unavailable
from covey_core.records import Machine, Unit, UnitStatus

_TICK_SECONDS = 1.0


class Vitals(health_pb2_grpc.HealthServicer):  # type: ignore[misc]
    def __init__(self, runtime: Callable[[], Runtime]) -> None:
        """`runtime` raises while the process cannot serve."""
        self._runtime = runtime

    def _serving(self) -> Runtime | None:
        try:
            return self._runtime()
        except Unavailable:
            return None

    async def Check(self, request: Any, context: grpc.aio.ServicerContext[Any, Any]) -> Any:
        if request.service:
            await context.abort(grpc.StatusCode.NOT_FOUND, "ask with an empty service name")
        return health_pb2.HealthCheckResponse(status="SERVING" if self._serving() else "NOT_SERVING")

    async def Watch(self, request: Any, context: grpc.aio.ServicerContext[Any, Any]) -> None:
        await context.abort(grpc.StatusCode.UNIMPLEMENTED, "Watch is not supported; call Check")

    def page(self) -> bytes:
        return generate_latest(REGISTRY) + generate_latest(self)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        runtime = self._serving()
        yield GaugeMetricFamily("covey_serving", "Whether the process answers calls", bool(runtime))
        if not runtime:
            return
        models = list(runtime.models.values())
        machines = (machine for model in models for machine in model.records.all(Machine))
        gauges = {
            "nodes": ("Nodes that the controller has", len(nodes := runtime.store.lease.members)),
            "nodes_alive": ("Those whose lease is being renewed", sum(node.is_prompt for node in nodes)),
            "models": ("Models that the process serves", len(models)),
            "agents_enrolled": ("Their agents", sum(bool(machine.public_key) for machine in machines)),
            "agents_connected": ("Those with a stream", sum(len(m.sessions.by_machine) for m in models)),
            "units": ("Their units", sum(model.records.count(Unit) for model in models)),
            "units_failed": (
                "Those whose hook has failed",
                sum(len(model.records.find(UnitStatus, "health", "failed")) for model in models),
            ),
            "commit_queue_bytes": ("Changes that wait for MongoDB", sum(m.scope.backlog for m in models)),
        }
        for name, (meaning, value) in gauges.items():
            yield GaugeMetricFamily(f"covey_{name}", meaning, value)


async def watch_loop() -> None:
    while True:
        due = time.monotonic() + _TICK_SECONDS
        await asyncio.sleep(_TICK_SECONDS)
        metrics.LOOP_LAG.observe(max(time.monotonic() - due, 0))
