"""Declaring a command, and the arguments that many share."""

import argparse
import asyncio
import gc
import re
import signal
import sys
from collections.abc import Awaitable, Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from covey_core import limits
from covey_core.durations import parse_duration
from covey_core.errors import CoveyError, Invalid, suggest

Args = argparse.Namespace
Argument = tuple[tuple[str, ...], dict[str, Any]]
Function = Callable[[Args], Awaitable[int | None]]


class BadUsage(CoveyError):
    """The command exits with 2."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise BadUsage(message)


class Command(NamedTuple):
    function: Function
    arguments: Sequence[Argument]
    example: str

    def invoke(self, name: str, summary: str, words: list[str]) -> int:
        try:
            args = self._parse(name, summary, words)
            gc.freeze()
            gc.set_threshold(50_000)  # reading a large file makes many objects, and few cycles
            gc.enable()
            # Not asyncio.run, whose orderly shutdown would wait for a thread that is packing or installing.
            return asyncio.new_event_loop().run_until_complete(self._run(args))
        except BadUsage as error:
            print(f"ERROR {error} (see `covey help {name}`)", file=sys.stderr)
            return 2
        except SystemExit:  # after --help
            return 0

    async def _run(self, args: Args) -> int:
        """A signal cancels the command, which lets it clean up."""
        work, received = asyncio.ensure_future(self.function(args)), list[int]()

        def interrupt(number: int) -> None:
            if not received:
                received.append(number)
                work.cancel()

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN or number == signal.SIGINT:
                asyncio.get_running_loop().add_signal_handler(number, interrupt, number)
        try:
            return await work or 0
        except asyncio.CancelledError:
            return 128 + received[0]

    def parser(self, name: str, summary: str) -> argparse.ArgumentParser:
        parser = _Parser(
            f"covey {name}", None, f"{summary}.", f"example: covey {name} {self.example}", allow_abbrev=False
        )
        for names, options in self.arguments:
            parser.add_argument(*names, **options)
        return parser

    def _parse(self, name: str, summary: str, words: list[str]) -> Args:
        for word in words:
            if re.search("[\ud800-\udfff]", word):
                raise BadUsage(f"the argument {word!a:.60} is not valid UTF-8")
        parser = self.parser(name, summary)
        flags = ["--help", *(flag for names, _ in self.arguments for flag in names if flag.startswith("-"))]
        end = words.index("--") if "--" in words else len(words)
        if any(options.get("nargs") == argparse.REMAINDER for _, options in self.arguments):
            args, unknown = parser.parse_known_args(words)
        else:
            self._refuse_unknown_flags(words[:end], flags)
            args, unknown = parser.parse_known_intermixed_args(words)
        self._refuse_unknown_flags(unknown, flags)
        if unknown:
            raise BadUsage(f"unexpected arguments: {' '.join(unknown)}")
        return args

    def _refuse_unknown_flags(self, words: list[str], flags: list[str]) -> None:
        for flag in (word.partition("=")[0] for word in words if re.match(r"--?[A-Za-z][^ ]*$", word)):
            if flag not in (*flags, "-h") and (flag.startswith("--") or flag[:2] not in flags):
                raise BadUsage(f'unknown option "{flag}"{suggest(flag, flags)}')


def command(*arguments: Argument, example: str = "") -> Callable[[Function], Command]:
    return lambda function: Command(function, arguments, example)


def argument(*names: str, help: str, **options: Any) -> Argument:
    return names, {"help": help, **options}


def flag(*names: str, help: str) -> Argument:
    return argument(*names, help=help, action="store_true")


def listed(*names: str, help: str, metavar: str) -> Argument:
    """An option that may be repeated, and whose value may hold commas."""
    split: Callable[[str], list[str]] = lambda text: [item.strip() for item in text.split(",")]  # noqa: E731
    return argument(*names, help=help, metavar=metavar, action="extend", type=split, default=[])


def pairs(*names: str, help: str, metavar: str) -> Argument:
    """An option that may be repeated, each time with a KEY=VALUE. Make a `dict` of the result."""
    return argument(*names, help=help, metavar=metavar, action="append", type=pair, default=[])


def pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not key or not equals:
        raise argparse.ArgumentTypeError(f'expected NAME=VALUE, not "{text}"')
    return key, value


def repeated(*names: str, help: str, metavar: str) -> Argument:
    return argument(*names, help=help, metavar=metavar, action="append", default=[])


def rest(help: str, metavar: str) -> Argument:
    """All the remaining words, as `words`. Read them with `remaining`."""
    return argument("words", help=help, nargs=argparse.REMAINDER, metavar=metavar)


def remaining(args: Args) -> list[str]:
    return list(args.words[1:] if args.words[:1] == ["--"] else args.words)


def formats(*choices: str) -> Argument:
    return argument("--format", help=f"default: {choices[0]}", choices=choices, default=choices[0])


def duration(*names: str, help: str, default: str) -> Argument:
    def parse(text: str) -> float:
        try:
            return parse_duration(text)
        except Invalid as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return argument(
        *names, help=f"{help} (default: {default})", type=parse, default=default, metavar="DURATION"
    )


def named(text: str) -> str:
    """An empty shell variable must not come to mean the current controller or model."""
    if not text.rpartition(":")[2]:
        raise argparse.ArgumentTypeError("the name is empty")
    return text


def count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise argparse.ArgumentTypeError(f'expected a whole number, not "{text}"')
    return int(text)


def read_file(path: str) -> bytes:
    try:
        with Path(path).open("rb") as file:
            return file.read(limits.YAML_BYTES + 1)
    except OSError as error:
        raise Invalid(f"cannot read {path}: {error.strerror}") from None


def settings(words: Iterable[str], application: str | None = None) -> dict[str, str]:
    """Each word is KEY=VALUE, KEY=@FILE, or a YAML file. Later ones win."""
    values: dict[str, str] = {}
    for word in words:
        key, equals, value = word.partition("=")
        if not equals:
            from covey_formats.config_file import read_settings

            if not Path(word).exists():
                raise BadUsage(f'expected KEY=VALUE or a YAML file, not "{word}"')
            values |= read_settings(word, read_file(word), application)
        elif value.startswith("@"):
            try:
                values[key] = read_file(value[1:]).decode("utf-8-sig")
            except UnicodeError:
                raise Invalid(f"{value[1:]} is not UTF-8 text") from None
        else:
            values[key] = value
    return values


MODEL = argument(
    "-m",
    "--model",
    help="default: COVEY_MODEL, or the current model",
    default="",
    metavar="[CONTROLLER:]MODEL",
)
NAMED_CONTROLLER = argument("controller", help="a name, UUID or UUID prefix", type=named)
CONTROLLER = argument("-c", "--controller", help="default: the current controller", default="")
CONFIG = argument("--config", help="KEY=VALUE, KEY=@FILE or a YAML file", action="append", default=[])
NO_PROMPT = flag("--no-prompt", "-y", "--yes", help="do not ask for confirmation")
NO_SWITCH = flag("--no-switch", help="keep the current model")
FORCE = flag("--force", help="remove at once, running no hooks")
TABULAR = formats("tabular", "json", "yaml")
DETAILED = formats("yaml", "json")
APPLICATION = argument("application", help="its name")
DRY_RUN = flag("--dry-run", help="print what would be added, changed and destroyed, and do nothing")
DESTROY_STORAGE = flag("--destroy-storage", help="also destroy the data in storage")
RELEASE_STORAGE = flag("--release-storage", help="leave the data in storage in the cloud, no longer managed")
CONSTRAINTS = repeated("--constraints", help='as in "mem=4G cores=2"', metavar="CONSTRAINTS")
OVERLAY = repeated("--overlay", help="lay this file over the bundle", metavar="FILE")
CREDENTIAL = argument("--credential", help="default: the cloud's default or only one", default="")
