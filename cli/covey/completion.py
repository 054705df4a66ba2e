"""Answers a shell's Tab. Only the command that is being typed is loaded."""

import argparse
import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import argcomplete

from covey.catalogue import ALIASES, COMMANDS, load
from covey_core.errors import CoveyError

_SECONDS = 2
_KINDS = {
    **dict.fromkeys(("model", "models"), "models"),
    **dict.fromkeys(("controller", "target"), "controllers"),
    **dict.fromkeys(("application", "applications", "first", "second"), "applications"),
    **dict.fromkeys(("unit", "units"), "units"),
    **dict.fromkeys(("machine", "machines", "to"), "machines"),
    **dict.fromkeys(("patterns", "include", "exclude"), "applications units machines"),
    "stack": "stacks",
}
"""By the name of an argument."""
_OWN_KINDS = {
    ("switch", "target"): "models controllers",
    **dict.fromkeys((("ssh", "target"), ("show-status-log", "name")), "units machines"),
    **dict.fromkeys((("show-model", "name"), ("migrate", "words")), "models"),
    ("run", "words"): "units",
    ("config", "words"): "applications",
    **{(f"{verb}-stack", "path"): "stacks" for verb in ("show", "export", "signal")},
    **dict.fromkeys((("stack-events", "path"), ("remove-stack", "name")), "stacks"),
}


def complete() -> None:
    """It ends the process."""
    line = os.environ["COMP_LINE"][: int(os.environ["COMP_POINT"])]
    typed = "".join(argcomplete.split_line(line)[3][1:2])
    parser = argparse.ArgumentParser("covey")
    commands = parser.add_subparsers()
    if (name := ALIASES.get(typed, typed)) in COMMANDS:
        own = commands.add_parser(typed, parents=[load(name).parser(name, "")], add_help=False)
        for action in own._actions:
            if kinds := _OWN_KINDS.get((name, action.dest)) or _KINDS.get(action.dest):
                action.completer = partial(_complete, kinds.split())  # type: ignore[attr-defined]
    else:
        for name, (_, summary) in COMMANDS.items():
            commands.add_parser(name, help=summary)
    argcomplete.autocomplete(parser, always_complete_options=False)


def _complete(kinds: list[str], parsed_args: argparse.Namespace, **_: Any) -> list[str]:
    """A controller that is away gives nothing, soon."""
    with suppress(CoveyError, OSError):
        model = "" if "models" in kinds else getattr(parsed_args, "model", "")
        return asyncio.run(asyncio.wait_for(_names(kinds, model), _SECONDS))
    return []


async def _names(kinds: list[str], reference: str) -> list[str]:
    from covey.client import Home, open_controller, open_model

    found = list(Home().read().names().values()) if "controllers" in kinds else []
    if "models" in kinds:
        async with open_controller() as controller:
            found += [one.name_for(controller.account.user) for one in await controller.models()]
    elif kinds != ["controllers"]:
        async with open_model(reference) as model:
            if "stacks" in kinds:
                return [one.name for one in await model.stacks.all()]
            status = await model.status()
        things: dict[str, Callable[[], Any]] = {
            "applications": status.applications.items,
            "units": status.all_units,
            "machines": status.all_machines,
        }
        found += [name for kind in kinds for name, _ in things[kind]()]
    return found
