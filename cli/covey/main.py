"""The `covey` command. Only the module of the command that was asked for is loaded."""

import gc
import io
import os
import signal
import sys

from covey.catalogue import ALIASES, COMMANDS, load, overview
from covey.persona import PROGRAM
from covey_core.errors import CoveyError, suggest


def main() -> None:
    gc.disable()  # collecting while modules load only wastes time
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    assert isinstance(sys.stdout, io.TextIOWrapper)
    sys.stdout.reconfigure(errors="backslashreplace")
    try:
        code = run(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:
        code = 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        code = 128 + signal.SIGINT
    except (CoveyError, OSError) as error:
        print(f"ERROR {error}", file=sys.stderr)
        code = 1
    sys.stderr.flush()
    os._exit(code)  # tearing down gRPC and the interpreter would add a sixth to a short command


def run(words: list[str]) -> int:
    if PROGRAM == "charmcraft":
        from covey.commands.shims import run_charmcraft

        return run_charmcraft(words)
    if "_ARGCOMPLETE" in os.environ:
        from covey.completion import complete

        complete()
    if words[:1] == ["help"]:
        words = [*words[1:2], "--help"]
    if not words or words[0] in ("-h", "--help"):
        print(overview())
        return 0
    name = ALIASES.get(words[0], words[0])
    if name not in COMMANDS:
        print(f'ERROR unknown command "{name}"{suggest(name, COMMANDS)} (see `covey help`)', file=sys.stderr)
        return 2
    code: int = load(name).invoke(name, COMMANDS[name][1], words[1:])
    return code
