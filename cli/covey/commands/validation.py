"""Commands that check files, with no controller."""

from pathlib import Path

from covey.commands.command import OVERLAY, TABULAR, Args, argument, command, flag
from covey.commands.output import printable, show
from covey.commands.templates import AGAINST, ENV, PARAM, offering_of
from covey_formats import validation


@command(
    argument(
        "files",
        help="a charm, one of its YAML files, a bundle, an overlay, a template, or a TOSCA file or CSAR",
        nargs="+",
        metavar="FILE",
    ),
    OVERLAY,
    ENV,
    PARAM,
    AGAINST,
    flag("--standard", help="refuse Covey's extensions to TOSCA"),
    flag("--closed", help="refuse a TOSCA requirement that dangles"),
    TABULAR,
    example="./examples/charms/web bundle.yaml",
)
async def validate(args: Args) -> int:
    overlays = [Path(overlay) for overlay in args.overlay]
    environments = [Path(environment) for environment in args.env]
    against = await offering_of(args.against) if args.against else None
    verdicts = [
        validation.validate(
            Path(file), overlays, environments, dict(args.param), against, args.standard, args.closed
        )
        for file in args.files
    ]
    show(verdicts, args.format, lambda: "\n".join(map(_spell, verdicts)))
    return 0 if all(verdict.valid for verdict in verdicts) else 1


def _spell(verdict: validation.Verdict) -> str:
    lines = [f"ERROR {error}" for error in verdict.errors]
    lines += [f"WARNING {warning}" for warning in verdict.warnings]
    if not verdict.valid:
        lines.append(f"{verdict.file}: not valid")
    elif verdict.kind == "overlay":
        lines.append(f"{verdict.file}: valid overlay, but not a whole bundle; check the two with --overlay")
    else:
        lines.append(f"{verdict.file}: valid {verdict.kind}")
    return printable("\n".join(lines))
