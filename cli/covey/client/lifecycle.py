"""Bootstrapping, starting, stopping and removing controllers."""

import asyncio
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress

from covey.client.calls import quiet
from covey.client.clouds import LOCAL, SSH, access_to, parse_site
from covey.client.controller import Controller
from covey.client.home import Account, Home
from covey_controller.local.controller import LocalController
from covey_core.charm import Base
from covey_core.cloud import CONTROLLER_TAG, HOST_TAG, MOVE_TAG, Cloud, Site
from covey_core.constraints import parse_constraints
from covey_core.errors import CoveyError, Invalid, Refused, TimedOut, Unavailable
from covey_core.model_config import revise_model_config
from covey_core.names import ADMIN_USER, DEFAULT_MODEL
from covey_core.options import Value
from covey_core.routes import endpoints_of
from covey_providers.contract import Provider, open_provider
from covey_system.programs import Report

_START_SECONDS = 120
_CHECK_SECONDS = 0.02
_EMPTY_SECONDS = 300


async def bootstrap(
    name: str,
    *,
    cloud: str = LOCAL,
    credential: str = "",
    mongo_uri: str | None = None,
    config: Mapping[str, Value] = {},
    model_defaults: Mapping[str, Value] = {},
    constraints: str = "",
    bootstrap_base: str = "",
    bootstrap_constraints: str = "",
    switch: bool = True,
    home: Home | None = None,
    report: Report = quiet,
) -> Account:
    """Starts a new controller, on this host or on CLOUD[/REGION]. If that fails, nothing of it remains."""
    home, config = home or Home(), revise_model_config({}, {**model_defaults, **config})
    access, own_machine = (
        access_to(home, parse_site(cloud, credential)),
        parse_constraints(constraints) | parse_constraints(bootstrap_constraints),
    )
    base, account = (
        Base.parse(bootstrap_base) if bootstrap_base else None,
        Account(str(uuid.uuid4()), name, access.cloud.name, ADMIN_USER),
    )
    if mongo_uri and not account.is_local:
        raise Invalid("--mongo-uri goes only with the local cloud")
    if account.is_local and (base or bootstrap_constraints):
        raise Invalid("a local controller has no machine for --bootstrap-base or --bootstrap-constraints")
    home.read().check_free(name)
    async with open_provider(access) as provider:
        if not account.is_local:
            from covey_controller.hosting import bootstrap as hosting

            hosting.check_can_host(provider)
            if not provider.makes_machines and (base or bootstrap_constraints):
                raise Invalid("--bootstrap-base and --bootstrap-constraints cannot change an existing host")
            await provider.attach(account.uuid)
            account.site, account.sites = access.site, [access.site]
        with home.edit() as known:  # first, so that kill-controller finds whatever a crash leaves
            known.check_free(name)
            known.accounts[account.uuid] = account
        try:
            local = local_controller(home, account.uuid, report)
            creating = (
                local.create(mongo_uri)
                if account.is_local
                else hosting.create(provider, account.uuid, base, own_machine, report)
            )
            settings, admin = await creating
            address = settings.host.instance.reachable_at if settings.host else "127.0.0.1"
            account.endpoints = endpoints_of([settings.door], [address])
            account.ca_certificate, account.key, account.certificate = settings.ca_certificate, *admin
            await until_serving(account, home, local if account.is_local else None)
            await _furnish(account, home, config, model_defaults, constraints)
            with home.edit() as known:
                known.accounts[account.uuid] = account
                if switch:
                    known.switch(account.uuid)
        except BaseException:
            report("Cleaning up")
            await kill_controller(account.uuid, home=home)
            raise
    return account


async def _furnish(
    account: Account, home: Home, config: Mapping[str, Value], defaults: Mapping[str, Value], constraints: str
) -> None:
    async with Controller(account, home) as controller:
        account.model = (await controller.model(DEFAULT_MODEL)).uuid
        if defaults:
            await controller.set_model_defaults(defaults)
        if constraints:
            await controller.model_by_uuid(account.model).set_constraints(None, constraints)
        for info in await controller.models() if config else ():
            await controller.model_by_uuid(info.model_uuid).configure(None, config)


async def start_controller(account: Account, *, home: Home | None = None, report: Report = quiet) -> None:
    """Starts whatever of the controller is not running. Its machines follow."""
    local = _existing(home or Home(), account, report)
    await local.start()
    await until_serving(account, home or Home(), local)


async def stop_controller(account: Account, *, machines: bool = True, home: Home | None = None) -> None:
    await _existing(home or Home(), account, quiet).stop(machines)


async def kill_controller(
    controller: str,
    *,
    sites: Sequence[Site] = (),
    abandon: bool = False,
    emptied: bool = False,
    keep_data: bool = False,
    moving: bool = False,
    home: Home | None = None,
    report: Report = quiet,
) -> None:
    """Removes the controller with this UUID, and all that carries its tag, even if it is dead.

    It sweeps the `sites`, and those that this client saw it use. `abandon` passes over any that fail.
    If it has `emptied` its models itself, only its own machine is left to sweep.
    `keep_data` releases any volume that is left, such as an abandoned model's.
    With `moving`, what is marked as moving from it or to it goes too.
    """
    home = home or Home()
    account, local = home.read().accounts.get(controller), local_controller(home, controller, report)
    used = account.sites if account else []
    foreign = [site for site in used if not _is_known(home, site)]
    if account and foreign and not emptied:
        try:
            await _empty_by_force(account, home, report)
            emptied = True
        except CoveyError as error:
            if not abandon:  # it stays whole, since nothing else can clean that cloud
                raise Refused(
                    f'only the controller can reach cloud "{foreign[0].cloud}", and it failed: {error}\n'
                    "Mend that, or add the cloud and its credential to this client, or add --abandon."
                ) from None
    if account and emptied:
        used = [site for site in used if site.cloud == SSH or site == account.site]
    local.halt()
    failures = []
    for site in dict.fromkeys([*used, *sites]):
        try:
            await _sweep(home, controller, site, keep_data, moving, report)
        except CoveyError as error:
            where = "/".join(filter(None, (site.cloud, site.region)))
            problem = f"Could not sweep {where}, which may hold {CONTROLLER_TAG}={controller}: {error}"
            # A host that was merely added may long since have been removed, and switched off.
            was_added = site.cloud == SSH and account and site != account.site
            report(problem) if abandon or was_added else failures.append(problem)
    if failures:
        raise Refused("\n".join([*failures, "Mend that and run kill-controller again, or add --abandon."]))
    await _sweep_moving(open_provider(access_to(home, Site(LOCAL))), controller, moving, report)
    await local.destroy(keep_data)
    with home.edit() as known:
        known.forget(controller)
    for folder in (home.controller_folder(controller).parent, home.cloud_folder(LOCAL).parent):
        with suppress(OSError):  # others still use it
            folder.rmdir()


def _is_known(home: Home, site: Site) -> bool:
    with suppress(CoveyError):
        open_provider(access_to(home, site))
        return True
    return False


async def _empty_by_force(account: Account, home: Home, report: Report) -> None:
    """For a cloud or credential that only the controller holds."""
    report("Asking the controller to destroy its models")
    async with Controller(account, home) as controller:
        await controller.destroy_models(in_use=True, force=True, destroy_storage=True, timeout=_EMPTY_SECONDS)


async def _sweep(
    home: Home, controller: str, site: Site, keep_data: bool, moving: bool, report: Report
) -> None:
    async with open_provider(access_to(home, site)) as provider:
        # The controller's own machine goes first, so that it makes no more.
        await provider.sweep({CONTROLLER_TAG: controller, HOST_TAG: "true"})
        await provider.sweep({CONTROLLER_TAG: controller}, keep_data)
        await _sweep_moving(provider, controller, moving, report)
        await provider.detach(controller)


async def _sweep_moving(provider: Provider, controller: str, remove: bool, report: Report) -> None:
    """Either end of the move may be the one that has the model, so it goes only on the user's word."""
    leaving = [one for one in await provider.resources({CONTROLLER_TAG: controller}) if MOVE_TAG in one.tags]
    for one in [*leaving, *await provider.resources({MOVE_TAG: controller})]:
        source, target = (one.tags.get(key, "") for key in (CONTROLLER_TAG, MOVE_TAG))
        if remove:
            await provider.sweep({CONTROLLER_TAG: source, MOVE_TAG: target})
        else:
            report(
                f"Could not remove {one.kind} {one.id} on {provider.access.cloud.name}: it is moving to "
                f"controller {target}. If no controller has its model, run: "
                f"covey kill-controller {controller} --include-moving"
            )


def local_controller(home: Home, controller: str, report: Report) -> LocalController:
    cloud = Cloud(LOCAL, LOCAL, str(home.cloud_folder(LOCAL)))
    return LocalController(home.controller_folder(controller), cloud, report)


def _existing(home: Home, account: Account, report: Report) -> LocalController:
    if not account.is_local:
        raise Refused(
            f'controller "{account.name}" runs on {account.cloud}, where systemd starts and stops it'
        )
    if not account.api_endpoints or not home.controller_folder(account.uuid).exists():
        raise Refused(
            f'controller "{account.name}" is not whole on this host; `covey kill-controller` removes it'
        )
    return local_controller(home, account.uuid, report)


async def until_serving(account: Account, home: Home, local: LocalController | None) -> None:
    async def answer() -> None:
        while True:
            with suppress(Unavailable):
                async with Controller(account, home) as controller:
                    await controller.models(DEFAULT_MODEL)
                    return
            await asyncio.sleep(_CHECK_SECONDS)

    answering = asyncio.create_task(answer(), name="await controller")
    try:
        for _ in range(_START_SECONDS * 10):
            if local:
                local.check_running()
            if (await asyncio.wait([answering], timeout=0.1))[0]:
                return answering.result()
    finally:
        answering.cancel()
    cause = local.last_words() if local else f"can this host reach {account.api_endpoints[0]}?"
    raise TimedOut(f"the controller did not come up in {_START_SECONDS} s: {cause}")
