"""Writes the command reference. `make reference` runs it."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from covey.catalogue import COMMANDS, load

PAGE = Path(__file__).with_suffix(".md")
_HEAD = """# Command reference

`make reference` writes this page from the commands themselves. [Commands](commands.md) has what they share.
`-m` is `--model [CONTROLLER:]MODEL`, and `-c` is `--controller NAME`.
"""


def _rows(parser: argparse.ArgumentParser) -> Iterator[str]:
    for action in parser._actions[1:]:
        if action.option_strings[:1] in (["-m"], ["-c"]):
            continue
        value = "/".join(action.choices or ()) or str(action.metavar or action.dest.upper())
        takes_value = action.nargs != 0
        spelling = " ".join(filter(None, (", ".join(action.option_strings), value * takes_value)))
        yield f"| `{spelling}` | {action.help} |".replace("*", "\\*")


def reference() -> str:
    sections = [_HEAD]
    for name, (_, summary) in sorted(COMMANDS.items()):
        command = load(name)
        parser = command.parser(name, summary)
        shared = "".join(
            f" It takes `{one}`." for one in ("-m", "-c") if one in parser._option_string_actions
        )
        sections.append(
            f"## {name}\n\n{summary}.{shared}\n\n    {f'covey {name} {command.example}'.strip()}\n"
        )
        if rows := list(_rows(parser)):
            sections.append("\n".join(["| Argument | |", "|---|---|", *rows, ""]))
    return "\n".join(sections)


if __name__ == "__main__":
    PAGE.write_text(reference())
