"""Commands that look into a model."""

import asyncio
import re
import sys
import time

from msgspec.structs import replace

from covey.client import open_model
from covey.commands import status_tables
from covey.commands.command import (
    DETAILED,
    MODEL,
    TABULAR,
    Args,
    BadUsage,
    argument,
    command,
    count,
    duration,
    flag,
    formats,
    listed,
)
from covey.commands.output import printable, show, table
from covey.commands.status_filters import filtered
from covey_core.documents.base import iso_time
from covey_core.documents.logs import STATUS_MODULE
from covey_core.documents.status import ControllerReport, Status
from covey_core.durations import parse_duration
from covey_core.errors import NotFound, suggest
from covey_core.names import is_machine

_CLEAR = "\x1b[H\x1b[2J"


@command(
    argument(
        "patterns",
        help="applications, units, machines or states; * matches anything",
        nargs="*",
        metavar="PATTERN",
    ),
    MODEL,
    flag("--relations", "--integrations", help="also list the relations"),
    flag("--storage", help="also list the storage"),
    argument(
        "--watch",
        help="show it again on each change, at most this often",
        nargs="?",
        const="0s",
        metavar="DURATION",
    ),
    TABULAR,
    example="web error --watch",
)
async def status(args: Args) -> None:
    if args.watch and not re.fullmatch(r"[0-9][0-9.a-z]*[a-z]", args.watch):  # a pattern, not a duration
        args.patterns, args.watch = [args.watch, *args.patterns], "0s"
    async with open_model(args.model) as model:
        if not args.watch:
            _show_status(await model.status(), args)
            return
        pause, last = parse_duration(args.watch), None
        async for _ in model.watching.changes():
            report = await model.status()
            if last != (last := replace(report, controller=ControllerReport(""))):
                is_screen = sys.stdout.isatty() and args.format == "tabular"
                print(_CLEAR if is_screen else "---\n" * (args.format != "json"), end="", flush=True)
                _show_status(report, args)
                sys.stdout.flush()
            await asyncio.sleep(pause)


def _show_status(report: Status, args: Args) -> None:
    part = filtered(report, args.patterns) if args.patterns else report
    if (
        args.patterns
        and args.format == "tabular"
        and not (part.applications or part.machines or part.application_endpoints)
    ):
        print(f"Nothing matches {' or '.join(args.patterns)}.")
    else:
        show(part, args.format, lambda: status_tables.everything(part, args.relations, args.storage))


@command(MODEL, TABULAR)
async def machines(args: Args) -> None:
    async with open_model(args.model) as model:
        report = await model.status()
    show(
        {"model": report.model.name, "machines": report.machines},
        args.format,
        lambda: status_tables.machines(report),
    )


@command(MODEL, duration("--timeout", help="when to give up", default="10m"), example="--timeout 60s")
async def wait(args: Args) -> None:
    async with open_model(args.model) as model:
        await model.wait(args.timeout)


@command(
    MODEL,
    argument(
        "-n", "--lines", help="start this many lines before the end (default: 10 when following)", type=count
    ),
    argument("--limit", help="show the last lines, or with 0 all, and exit", type=count),
    flag("--replay", help="start at the beginning"),
    flag("--tail", help="follow the log (the default on a terminal)"),
    flag("--no-tail", help="exit at the end of the log (the default elsewhere)"),
    argument("-l", "--level", help="the least severity to show", default=""),
    listed("-i", "--include", help="show only these units, machines or applications", metavar="NAME"),
    listed("-x", "--exclude", help="leave these out", metavar="NAME"),
    listed("--include-module", help="show only these modules, and those beneath them", metavar="MODULE"),
    listed("--exclude-module", help="leave these out", metavar="MODULE"),
    formats("text", "json", "yaml"),
    example="--replay --include web/0 --level WARNING",
)
async def debug_log(args: Args) -> None:
    if args.tail and (args.no_tail or args.limit):
        raise BadUsage("--tail cannot go with --no-tail or --limit")
    if args.lines is not None and (args.replay or args.limit is not None):
        raise BadUsage("--lines cannot go with --replay or --limit")
    follow = args.tail or (sys.stdout.isatty() and not args.no_tail and not args.limit)
    last = 10 if follow and args.lines is None and args.limit is None else args.limit or args.lines
    remaining = args.limit or -1
    async with open_model(args.model) as model:
        filters = {"level": args.level, "include": args.include, "exclude": args.exclude}
        filters |= {"include_modules": args.include_module, "exclude_modules": args.exclude_module}
        async for line in model.logs(last=None if args.replay else last, follow=follow, **filters):
            if args.format == "text":
                clock = time.strftime("%H:%M:%S", time.localtime(line.time))
                print(printable(f"{line.entity}: {clock} {line.level} {line.module} {line.message}"))
            else:
                show([line] if args.format == "yaml" else line, args.format)
            if follow:
                sys.stdout.flush()
            if (remaining := remaining - 1) == 0:
                break


@command(argument("applications", help="their names", nargs="+"), MODEL, DETAILED, example="web")
async def show_application(args: Args) -> None:
    async with open_model(args.model) as model:
        show({name: await model.application(name) for name in args.applications}, args.format)


@command(
    argument("units", help="their names; APPLICATION/leader works too", nargs="+"),
    MODEL,
    DETAILED,
    example="web/0",
)
async def show_unit(args: Args) -> None:
    async with open_model(args.model) as model:
        show(dict([await model.unit(name) for name in args.units]), args.format)


_HISTORIES = {"unit": ("workload", "juju-unit"), "machine": ("juju-machine",)} | {
    kind: (kind,) for kind in ("workload", "juju-unit", "application", "juju-machine")
}


@command(
    argument("name", help="a unit, application or machine"),
    argument("--type", help="default: by the name", choices=_HISTORIES),
    argument("-n", help="how many changes; default: 20", type=count, default=20, metavar="COUNT"),
    MODEL,
    TABULAR,
    example="web/0",
)
async def show_status_log(args: Args) -> None:
    kind = args.type or (
        "machine" if is_machine(args.name) else "unit" if "/" in args.name else "application"
    )
    modules = [f"{STATUS_MODULE}.{name}" for name in _HISTORIES[kind]]
    async with open_model(args.model) as model:
        lines = [line async for line in model.logs(last=args.n, include=[args.name], include_modules=modules)]
        if not lines:  # one that has gone still has its history, so only now is an unknown name an error
            report = await model.status()
            names = [*report.applications, *dict(report.all_units()), *dict(report.all_machines())]
            if args.name not in names:
                raise NotFound(f'"{args.name}" not found{suggest(args.name, names)}')
    history = [
        {
            "since": iso_time(line.time),
            "type": line.module.partition(".")[2],
            "status": state,
            "message": message,
        }
        for line in lines
        for state, _, message in [line.message.partition(": ")]
    ]
    show(
        history,
        args.format,
        lambda: table(("Time", "Type", "Status", "Message"), (list(one.values()) for one in history)),
    )
