"""Commands that help with using Covey itself."""

from covey.commands.command import MODEL, TABULAR, Args, argument, command
from covey.commands.output import show, table


@command(argument("shell", help="its name", choices=("bash", "zsh", "fish")), example="bash >>~/.bashrc")
async def completion(args: Args) -> None:
    from argcomplete.shell_integration import shellcode

    print(shellcode(["covey"], shell=args.shell))


@command(MODEL, TABULAR, example="-m staging:default")
async def doctor(args: Args) -> int:
    from covey.client.checkup import check_up

    findings = [one async for one in check_up(args.model)]
    rows = ([one.subject, "FAULT" if one.is_fault else "ok", one.message] for one in findings)
    show(findings, args.format, lambda: table(("Check", "Result", "Details"), rows))
    return int(any(one.is_fault for one in findings))
