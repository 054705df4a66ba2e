"""The process's own log: a line of JSON for each entry, whichever library makes it."""

import logging
import sys
from contextlib import suppress

import structlog
from structlog.typing import EventDict, Processor

from covey_controller import metrics


class _Printer:
    def info(self, line: str) -> None:
        with suppress(OSError):  # a full disk must fail no call, and stop no node
            print(f"{line}\n", end="", flush=True)

    debug = warning = error = exception = critical = info


def configure(controller: str, node: str) -> None:
    def stamp(logger: object, method: str, entry: EventDict) -> EventDict:
        metrics.COMPLAINTS.labels(entry["level"]).inc()
        known = {"controller": controller, "node": node, **entry}
        return {key: value for key, value in known.items() if value != ""}

    processors: list[Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("iso"),
        structlog.processors.format_exc_info,
        stamp,
    ]
    as_json = structlog.processors.JSONRenderer()
    structlog.configure(processors=[*processors, as_json], logger_factory=lambda *names: _Printer())
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(as_json, foreign_pre_chain=processors))
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(True)
    for level in ("info", "warning", "error"):
        metrics.COMPLAINTS.labels(level)  # or Prometheus would miss the first rise
