"""The checker. Each promise yields the ways in which a history breaks it."""

from collections import Counter, defaultdict
from itertools import combinations, pairwise
from math import inf

from covey_core.commands.leadership import PROMISE_SECONDS

PROMISES = {}


def promise(name):
    return lambda check: PROMISES.setdefault(name, check)


def broken(history):
    return {name: found for name, check in PROMISES.items() if (found := list(check(history)))}


@promise("no acknowledged write is lost")
def nothing_lost(history):
    yield from _stale_reads(history.ops)
    removed = {(op.key, op.value) for op in history.ops if op.kind == "remove"}
    for op in history.ops:
        is_there = op.value in history.sets.get(op.key, ())
        if op.outcome == "ok" and op.key in history.sets:
            if op.kind == "add" and not is_there and (op.key, op.value) not in removed:
                yield f"{op.value} was added to {op.key} at {op.ended:.2f}, and is gone"
            if op.kind == "remove" and is_there:
                yield f"{op.value} was removed from {op.key} at {op.ended:.2f}, and is back"
    for unit, runs in history.hooks.items():
        for first, second in pairwise(runs):
            if second.count < first.count + (not _is_retry(first, second)):
                yield f"{unit} lost what {first.name} wrote at {first.ended:.2f}"


def _stale_reads(ops):
    """A read may not give a value that a write, acknowledged before the read began, had replaced.

    A write whose outcome is unknown may take effect at any later time.
    """
    writes = defaultdict(dict)
    for op in (op for op in ops if op.kind == "write"):
        writes[op.key][op.value] = op
    for read in (op for op in ops if op.kind == "read" and op.outcome == "ok"):
        source = writes[read.key].get(read.value)
        if not source or source.began > read.ended:
            yield f"{read.key} read {read.value} at {read.began:.2f}, which nobody had written"
            continue
        settled = source.ended if source.outcome == "ok" else inf
        for write in writes[read.key].values():
            if write.outcome == "ok" and settled < write.began and write.ended < read.began:
                yield f"{read.key} read {read.value} at {read.began:.2f}, after the write of {write.value}"
                break


@promise("no write is applied twice")
def nothing_twice(history):
    """Every name is added once, so only its own request can have taken it."""
    for op in history.ops:
        if op.kind == "add" and op.outcome.startswith("AlreadyExists"):
            yield f"adding {op.value} to {op.key} at {op.began:.2f} met itself"
    for key, names in history.sets.items():
        yield from (f"{key} has {name} {count} times" for name, count in Counter(names).items() if count > 1)
    for unit, runs in history.hooks.items():
        for first, second in pairwise(runs):
            if second.count > first.count + 1:
                yield f"{unit} counted {first.name} at {first.ended:.2f} more than once"


@promise("a model has one owner")
def one_owner(history):
    for model, tenures in history.tenures.items():
        for (one, first), (other, second) in combinations(
            sorted(tenures.items(), key=lambda item: item[1]), 2
        ):
            if second[0] < first[1]:
                yield f"{one} served {model} until {first[1]:.2f}, and {other} from {second[0]:.2f}"


@promise("an application has one leader")
def one_leader(history):
    """Once a unit is told that it leads, no other may be while ops trusts that, unless it has left."""
    claims, left = defaultdict(list), {}
    for unit, runs in history.hooks.items():
        claims[unit.partition("/")[0]] += [(run.began, run.ended, unit) for run in runs if run.leads]
        left[unit] = next((run.began for run in runs if run.name == "remove"), inf)
    for found in claims.values():
        for (began, _, one), (_, ended, other) in pairwise(sorted(found)):
            if one != other and ended < min(began + PROMISE_SECONDS, left[one]):
                yield f"{one} led at {began:.2f}, and {other} at {ended:.2f}"


@promise("hooks run in order")
def hooks_in_order(history):
    for unit, runs in history.hooks.items():
        seen, members = [], set()
        for last, run in pairwise([None, *runs]):
            if not last or not _is_retry(last, run):
                if not _may_follow(run, seen, members):
                    yield f"{unit} ran {run.name} {run.remote} at {run.began:.2f}, after {seen[-3:]}"
                seen.append(run.name)
                members ^= {run.remote} if run.name.endswith(("-joined", "-departed")) else set()
        yield from _config_going_back(history, unit, runs)


def _is_retry(first, second):
    """A hook runs again if its agent dies before it has stored the outcome."""
    return (first.name, first.remote, first.count) == (second.name, second.remote, second.count)


def _may_follow(run, seen, members):
    if "remove" in seen or ("stop" in seen) != (run.name == "remove" and "start" in seen):
        return False
    if run.name == "install" or not seen:
        return run.name == "install" and not seen
    if run.name == "start":
        return "config-changed" in seen and "start" not in seen
    if run.name.endswith("-joined"):
        return "start" in seen and run.remote not in members
    return not run.remote or run.remote in members


def _config_going_back(history, unit, runs):
    model = unit.partition(":")[0]
    settled = {op.value for op in history.ops if (op.kind, op.key, op.outcome) == ("write", model, "ok")}
    for first, second in pairwise(runs):
        if second.config < first.config and second.config in settled:
            yield f"{unit} saw config {second.config} at {second.began:.2f}, after {first.config}"


@promise("no resource is doubled or leaked")
def resources_match(history):
    held, recorded = Counter(history.in_cloud), Counter(history.recorded)
    yield from (f"the cloud holds {id}, of which there is no record" for id in held - recorded)
    yield from (f"{id} is recorded, but not in the cloud" for id in recorded - held)


@promise("all converges")
def converges(history):
    yield from history.unsettled
    expected = "ok", "unknown", "AlreadyExists"
    yield from (
        f"{op.kind} {op.key} {op.value}: {op.outcome}"
        for op in history.ops
        if not op.outcome.startswith(expected)
    )
