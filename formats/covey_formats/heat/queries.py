"""yaql, bounded in time and size, since it runs in the controller's event loop."""

import functools
import sys
import threading
import time
from typing import Any

import msgspec

from covey_core.errors import Invalid
from covey_core.limits import MIB

EXPRESSION_CHARACTERS = 10_000
ITEMS = 10_000
SECONDS = 2
_NUMBER_BITS = 4_096
_parsing = threading.Lock()  # yaql's parser keeps its state in itself


class _Overdue(BaseException):
    """Not an Exception, which yaql might catch."""


@functools.lru_cache(maxsize=1_000)
def parse(expression: str) -> Any:
    from yaql.language.exceptions import YaqlException

    if len(expression) > EXPRESSION_CHARACTERS:
        raise Invalid(f"the expression is longer than {EXPRESSION_CHARACTERS} characters")
    try:
        with _parsing:
            return _engine()(expression)
    except (YaqlException, ValueError) as error:
        raise Invalid(f"cannot read the expression: {error}") from None


def query(expression: str, data: Any, seconds: float = SECONDS) -> Any:
    statement, context = parse(expression), _context().create_child_context()
    deadline, calls = time.thread_time() + seconds, 0

    def watch(*_: object) -> None:
        nonlocal calls
        if not (calls := calls + 1) % 256 and time.thread_time() > deadline:
            raise _Overdue

    tracer = sys.gettrace()
    sys.settrace(watch)
    try:
        result = statement.evaluate({"data": data}, context)
        return msgspec.json.decode(msgspec.json.encode(result))
    except _Overdue:
        raise Invalid(f"the query took more than {SECONDS} s") from None
    except Exception as error:  # yaql lets Python's own errors through
        raise Invalid(f"the query failed: {type(error).__name__}: {error!s:.200}") from None
    finally:
        sys.settrace(tracer)


@functools.cache
def _engine() -> Any:
    import yaql

    return yaql.YaqlFactory().create({"yaql.limitIterators": ITEMS, "yaql.memoryQuota": MIB})


@functools.cache
def _context() -> Any:
    import yaql

    return yaql.create_context(regex=False)
