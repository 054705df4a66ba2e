"""The program that runs yaql queries and backtracking patterns. It answers a line with a line.

Neither can be bounded from within Python, but the kernel can bound a process.
"""

import functools
import json
import re
import resource
import signal
import sys
from typing import Any

ITEMS = 10_000
MEMORY_BYTES = 512 << 20
_QUOTA_BYTES = 4 << 20


@functools.cache
def _yaql() -> tuple[Any, Any]:
    import yaql

    options = {
        "yaql.limitIterators": ITEMS,
        "yaql.memoryQuota": _QUOTA_BYTES,
        "yaql.convertSetsToLists": True,
    }
    return yaql.YaqlFactory().create(options), yaql.create_context(yaqlized=False)


@functools.lru_cache(maxsize=1_000)
def _parse(expression: str) -> Any:
    return _yaql()[0](expression)


def _do(job: str, text: str, data: Any) -> Any:
    if job == "match":
        return bool(re.fullmatch(text, data))
    statement = _parse(text)
    return statement.evaluate({"data": data}, _yaql()[1].create_child_context()) if job == "query" else None


def serve() -> None:
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    for line in sys.stdin.buffer:
        job, text, data, seconds, most = json.loads(line)
        if job != "match":
            _yaql()  # before the clock starts
        signal.setitimer(signal.ITIMER_PROF, seconds)  # its signal ends the process
        try:
            answer = json.dumps([_do(job, text, data), ""], allow_nan=False, ensure_ascii=False).encode()
            if len(answer) > most:
                raise MemoryError
        except MemoryError:
            answer = json.dumps([None, "it needs too much memory"]).encode()
        except Exception as error:  # yaql lets Python's own errors through
            problem = f"there is no key {error}" if isinstance(error, KeyError) else str(error)
            answer = json.dumps([None, problem[:200] or type(error).__name__]).encode()
        left = signal.setitimer(signal.ITIMER_PROF, 0)[0]
        sys.stdout.buffer.write(b"%f %s\n" % (left, answer))
        sys.stdout.flush()


if __name__ == "__main__":
    serve()
