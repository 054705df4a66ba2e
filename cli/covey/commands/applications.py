"""Commands that add applications, units, machines and relations."""

from collections.abc import Awaitable, Callable
from pathlib import Path

from covey.client import Model, open_model
from covey.client.charms import is_path
from covey.commands.bundles import MAP_MACHINES, machine_mapping
from covey.commands.command import (
    APPLICATION,
    CONFIG,
    CONSTRAINTS,
    DESTROY_STORAGE,
    MODEL,
    OVERLAY,
    RELEASE_STORAGE,
    Args,
    BadUsage,
    argument,
    command,
    count,
    flag,
    listed,
    pairs,
    repeated,
    settings,
)
from covey.commands.output import note, printable, progress
from covey.commands.planning import PLANNING, carry_out, show_plan
from covey.commands.templates import ENV, PARAM
from covey_core.constraints import parse_constraints
from covey_core.durations import parse_duration
from covey_core.errors import Invalid, Refused, abridge
from covey_core.names import is_number

_TO = listed("--to", help="for the first units: a machine, lxd:MACHINE, lxd or new", metavar="PLACE[,...]")
_ATTACH = listed("--attach-storage", help="detached storage for the unit to take over", metavar="STORAGE")
_BASE = argument("--base", help="as in ubuntu@24.04", default="")
_SOURCE = (
    argument("--channel", help="default: latest/stable", default=""),
    argument("--revision", help="the charm's number in the catalog or Charmhub", type=count),
    pairs("--resource", help="a file, or a revision in Charmhub", metavar="NAME=FILE"),
    pairs("--storage", help="a pool, count and size, as in data=2,10G", metavar="NAME=DIRECTIVE"),
    _BASE,
    CONFIG,
)
_FOR_TEMPLATES = "param", "env", "timeout", "destroy_storage", "release_storage"
_FOR_BUNDLES = "overlay", "map_machines"
_FOR_CHARMS = (
    "num_units",
    "to",
    "attach_storage",
    "channel",
    "revision",
    "resource",
    "storage",
    "base",
    "config",
    "constraints",
    "bind",
)


@command(
    argument(
        "charm",
        help="a name in the catalog or Charmhub; or the path of a .charm file, a charm's folder, a bundle, "
        "a Heat template, or a TOSCA file or CSAR",
    ),
    argument(
        "name", help="of the application or stack; default: the charm's or file's", nargs="?", default=""
    ),
    MODEL,
    argument("-n", "--num-units", help="default: 1", type=count, metavar="COUNT"),
    _TO,
    *_SOURCE,
    CONSTRAINTS,
    _ATTACH,
    repeated("--bind", help='spaces for endpoints; Covey has only "alpha"', metavar="[ENDPOINT=]SPACE"),
    flag("--trust", help="let it use the cloud's credential"),
    OVERLAY,
    MAP_MACHINES,
    PARAM,
    ENV,
    argument("--timeout", help="when to roll a stack's change back (default: 1h)", metavar="DURATION"),
    DESTROY_STORAGE,
    RELEASE_STORAGE,
    flag(
        "--force",
        help='allow it in the "admin" model, or on a base that the charm does not list; '
        "for a stack, drop things with no scripts or hooks",
    ),
    *PLANNING,
    example="./examples/charms/web -n 2 --config greeting=hello",
)
async def deploy(args: Args) -> None:
    kind = _kind_of(Path(args.charm)) if is_path(args.charm) or args.charm.endswith(".csar") else "charm"
    carry, foreign = {
        "charm": (_deploy_charm, (*_FOR_BUNDLES, *_FOR_TEMPLATES)),
        "bundle": (_deploy_bundle, ("name", *_FOR_CHARMS, *_FOR_TEMPLATES)),
        "template": (_deploy_stack, (*_FOR_CHARMS, *_FOR_BUNDLES, "trust")),
    }[kind]
    for name in foreign:
        if (value := getattr(args, name)) is not False and value not in (None, "", []):
            what = "a name" if name == "name" else f"--{name.replace('_', '-')}"
            advice = "; put it in an overlay" if kind == "bundle" and name not in _FOR_TEMPLATES else ""
            raise BadUsage(f"{what} does not go with a {kind}{advice}")
    async with open_model(args.model) as model:
        await carry_out(model, args, lambda model: carry(model, args), kind == "bundle")


def _kind_of(path: Path) -> str:
    if path.suffix == ".charm" or (path / "metadata.yaml").exists():  # spares most charms the imports
        return "charm"
    from covey_formats.heat import is_template_file
    from covey_formats.tosca.sources import is_tosca

    if is_tosca(path) or is_template_file(path):
        return "template"
    from covey_formats.bundle import is_bundle

    return "bundle" if is_bundle(path) else "charm"


async def _deploy_stack(model: Model, args: Args) -> None:
    name = args.name or Path(args.charm).stem
    await model.stacks.deploy(
        args.charm,
        name,
        parameters=dict(args.param),
        environments=args.env,
        destroy_storage=args.destroy_storage,
        release_storage=args.release_storage,
        timeout=parse_duration(args.timeout or "1h"),
        force=args.force,
        report=progress,
    )
    note(f'Deployed stack "{name}"; `covey wait` returns when it is complete')


async def _deploy_bundle(model: Model, args: Args) -> None:
    machines, existing = machine_mapping(args.map_machines)
    done = await model.bundles.deploy(
        args.charm,
        overlays=args.overlay,
        machines=machines,
        existing=existing,
        trust=args.trust,
        force=args.force,
        report=progress,
    )
    show_plan(done, args.format)


async def _deploy_charm(model: Model, args: Args) -> None:
    constraints = " ".join(args.constraints)
    charm = await model.charms.get(
        args.charm,
        channel=args.channel,
        revision=args.revision,
        base=args.base,
        architecture=str(parse_constraints(constraints).get("arch") or ""),
        resources=_resources(args),
        report=progress,
    )
    name, units = await model.deploy(
        charm,
        args.name,
        units=args.num_units,
        to=args.to,
        config=settings(args.config, args.name or charm.name),
        base=args.base,
        constraints=constraints,
        storage=dict(args.storage),
        attach_storage=args.attach_storage,
        bindings=dict(word.rpartition("=")[::2] for word in " ".join(args.bind).split()),
        trust=args.trust,
        force=args.force,
    )
    origin = (
        ""
        if charm.origin.source == "local"
        else f" ({charm.origin.source}, revision {charm.origin.revision})"
    )
    note(f'Deployed "{name}" from charm "{charm.name}"{origin}' + (f": {abridge(units)}" if units else ""))


def _resources(args: Args) -> dict[str, str | int]:
    return {name: int(source) if is_number(source) else source for name, source in args.resource}


@command(
    APPLICATION,
    MODEL,
    argument(
        "--path", help="a .charm file or a charm's folder; default: the newest in its channel", type=Path
    ),
    argument("--switch", help="another charm altogether", default="", metavar="CHARM"),
    *_SOURCE,
    flag("--trust", help="let it use the cloud's credential"),
    flag("--force-base", "--force", help="allow a charm that does not list the application's base"),
    flag("--force-units", help="give units in error the new files too, before they retry"),
    flag("--watch", help="with --path: refresh again on each save, even units in error, until Ctrl-C"),
    *PLANNING,
    example="web --path ./examples/charms/web",
)
async def refresh(args: Args) -> None:
    if args.path and args.switch:
        raise BadUsage("give either --path or --switch")
    if args.watch and (args.dry_run or not (args.path and args.path.is_dir())):
        raise BadUsage("--watch needs a charm's folder as --path, and does not go with --dry-run")

    async def change(model: Model) -> None:
        is_new = await model.refresh(
            args.application,
            args.path or args.switch,
            channel=args.channel,
            revision=args.revision,
            resources=_resources(args),
            config=settings(args.config, args.application),
            base=args.base,
            storage=dict(args.storage),
            trust=args.trust or None,
            switch=bool(args.switch),
            force_base=args.force_base,
            force_units=args.force_units or args.watch,
            report=progress,
        )
        note(f'Refreshed "{args.application}"' if is_new else f'"{args.application}" already has this charm')

    async with open_model(args.model) as model:
        if args.watch:
            await _on_each_save(args.path, lambda: carry_out(model, args, change))
        else:
            await carry_out(model, args, change)


async def _on_each_save(folder: Path, work: Callable[[], Awaitable[None]]) -> None:
    """Once at the start, too. A file that is saved half done does not end the loop."""
    from watchfiles import awatch

    is_first = True
    # The first timeout tells that it is watching, so that no save falls between.
    async for changes in awatch(folder, rust_timeout=100, yield_on_timeout=True):
        if changes or is_first:
            try:
                await work()
            except (Invalid, Refused, OSError) as error:
                note(printable(f"ERROR {error}"))
        is_first = False


@command(
    APPLICATION,
    MODEL,
    argument("-n", "--num-units", help="default: 1", type=count, default=1, metavar="COUNT"),
    _TO,
    _ATTACH,
    *PLANNING,
    example="web -n 2",
)
async def add_unit(args: Args) -> None:
    async def change(model: Model) -> None:
        units = await model.add_units(
            args.application, args.num_units, to=args.to, attach_storage=args.attach_storage
        )
        note(f"Added {abridge(units)}")

    async with open_model(args.model) as model:
        await carry_out(model, args, change)


@command(
    argument(
        "placement",
        help="ssh:USER@HOST for a host of yours; lxd:MACHINE or lxd for a container",
        nargs="?",
        default="",
    ),
    MODEL,
    argument("-n", help="default: 1", type=count, default=1, metavar="COUNT"),
    _BASE,
    CONSTRAINTS,
    argument(
        "--private-key", help="for ssh:; default: your SSH agent and usual keys", default="", metavar="FILE"
    ),
    flag("--force", help='allow it in the "admin" model'),
    example="-n 3",
)
async def add_machine(args: Args) -> None:
    by_ssh = args.placement.startswith("ssh:")
    if (args.n != 1 or args.base or args.constraints) if by_ssh else args.private_key:
        raise BadUsage("--private-key goes only with ssh:, and -n, --base and --constraints do not")
    async with open_model(args.model) as model:
        if by_ssh:
            machine = await model.add_host(args.placement[4:], private_key=args.private_key, force=args.force)
            note(f"created machine {machine}")
            return
        constraints = " ".join(args.constraints)
        for machine in await model.add_machines(
            args.n, placement=args.placement, base=args.base, constraints=constraints, force=args.force
        ):
            note(f"created {'container' if '/' in machine else 'machine'} {machine}")


@command(
    argument("first", help="APPLICATION[:ENDPOINT]"),
    argument("second", help="APPLICATION[:ENDPOINT], or [CONTROLLER:][OWNER/]MODEL.OFFER[:ENDPOINT]"),
    listed("--via", help="the subnets from which an offer sees this model's traffic come", metavar="CIDR"),
    MODEL,
    example="web db",
)
async def integrate(args: Args) -> None:
    async with open_model(args.model) as model:
        note(f"Integrated {await model.integrate(args.first, args.second, via=args.via)}")


@command(
    argument("units", help="units in error", nargs="*"),
    flag("--all", help="every unit in error"),
    flag("--no-retry", help="count the hook as done without running it"),
    MODEL,
    example="web/0",
)
async def resolved(args: Args) -> None:
    if args.all == bool(args.units):
        raise BadUsage("name the units, or give --all")
    async with open_model(args.model) as model:
        await model.resolve(*args.units, retry=not args.no_retry)


@command(
    argument("machines", help="their numbers", nargs="*"),
    flag("--all", help="every machine that has failed"),
    MODEL,
    example="3",
)
async def retry_provisioning(args: Args) -> None:
    if args.all == bool(args.machines):
        raise BadUsage("name the machines, or give --all")
    async with open_model(args.model) as model:
        await model.retry_provisioning(*args.machines)
