"""yaql and patterns, which a template writes but a controller runs, within limits of time and memory."""

import atexit
import functools
import os
import signal
import sys
import threading
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec

from covey_core.errors import Invalid, Unavailable
from covey_core.stacks.files import VALUE_BYTES

if TYPE_CHECKING:
    from subprocess import Popen

QUERY_SECONDS = 2.0
"""Of processor time, for all the queries in one value."""
PATTERN_SECONDS = 0.2
_LEAST_SECONDS = 0.001
_turn = threading.Lock()


def check_query(expression: str) -> None:
    _ask("parse", expression, None, QUERY_SECONDS, "cannot read the expression")


def query(expression: str, data: Any, seconds: float) -> tuple[Any, float]:
    """With the time that is left."""
    return _ask("query", expression, data, max(seconds, _LEAST_SECONDS), "the query failed")


def matches(pattern: str, text: str) -> bool:
    """Only what RE2 cannot read, such as look-ahead, needs Python's own engine."""
    if linear := _linear_pattern(pattern):
        return bool(linear.fullmatch(text))
    return bool(_ask("match", pattern, text, PATTERN_SECONDS, "has a pattern that cannot be used")[0])


def _linear_pattern(pattern: str) -> Any:
    """Compiled by RE2, which takes linear time; or None if RE2 cannot read it."""
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error:
        return None


def _ask(job: str, text: str, data: Any, seconds: float, failure: str) -> tuple[Any, float]:
    request = msgspec.json.encode([job, text, data, seconds, VALUE_BYTES]) + b"\n"
    with _turn:
        if _worker().poll() is not None:
            _stop()
        worker = _worker()
        assert worker.stdin and worker.stdout
        with suppress(BrokenPipeError):
            worker.stdin.write(request)
            worker.stdin.flush()
        if not (line := worker.stdout.readline()):
            if (code := worker.wait()) == -signal.SIGPROF:
                raise Invalid(f"{failure}: it takes too long")
            raise Unavailable(
                f"the process that runs yaql and patterns ended with code {code}; is yaql installed?"
            )
    left, _, answer = line.partition(b" ")
    result, problem = msgspec.json.decode(answer)
    if problem:
        raise Invalid(f"{failure}: {problem}")
    return result, float(left)


@functools.cache
def _worker() -> "Popen[bytes]":
    """It ends when its input does, so it never outlives this process."""
    from subprocess import DEVNULL, PIPE, Popen

    command = [sys.executable, "-P", os.path.join(os.path.dirname(__file__), "worker.py")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    return Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env=environment)


@atexit.register
def _stop() -> None:
    if _worker.cache_info().currsize:
        with suppress(BrokenPipeError), _worker() as worker:
            worker.kill()
        _worker.cache_clear()
