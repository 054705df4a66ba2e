"""A model, as a client sees it. Each method that changes it returns once the change is durable."""

import asyncio
import itertools
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from covey.client.calls import CLOUD_SECONDS, Calls, Planned, Report, fate, quiet, spec_request
from covey.client.connection import Connection
from covey.client.home import Account, Home
from covey_core.charm import Base
from covey_core.cloud import Resource
from covey_core.constraints import Constraints, parse_constraints
from covey_core.directives import StorageDirective
from covey_core.documents.details import ApplicationInfo, UnitInfo
from covey_core.documents.logs import LogLine
from covey_core.documents.plans import Plan
from covey_core.documents.status import ModelInfo, Status
from covey_core.documents.tasks import TaskResult
from covey_core.errors import Invalid, NotFound, Refused, TimedOut, abridge
from covey_core.names import is_uuid
from covey_core.offer_urls import is_offer_url
from covey_core.options import Setting, Value
from covey_core.specs import Deployment, Refresh, StoredCharm
from covey_proto import client_pb2 as pb
from covey_proto.values import to_messages

if TYPE_CHECKING:
    from covey.client.bundles import Bundles
    from covey.client.charms import Charms
    from covey.client.offers import Offers
    from covey.client.secrets import Secrets
    from covey.client.services import Inventory, Services
    from covey.client.ssh import Ssh
    from covey.client.stacks import Stacks
    from covey.client.storage import Storage
    from covey.client.tasks import Tasks
    from covey.client.watching import Watching

_READ_LOG_SECONDS = 3600
_ASK_AGAIN_SECONDS = 0.005


class Model:
    """Its parts load on first use, so that a short command pays for none that it does not need."""

    def __init__(self, connection: Connection, uuid: str, dry_run: bool = False) -> None:
        self.uuid = uuid
        self._connection = connection
        self._stub = connection.stub
        self._calls = Calls(connection, uuid, dry_run)

    @property
    def account(self) -> Account:
        """That on the controller which last served it."""
        return self._connection.account

    @property
    def was_sent_on(self) -> bool:
        """Whether it was reached through the redirect of a controller that it has left."""
        return self._connection.was_sent_on

    @property
    def bundles(self) -> "Bundles":
        from covey.client.bundles import Bundles

        return Bundles(self._calls)

    @property
    def charms(self) -> "Charms":
        from covey.client.charms import Charms

        return Charms(self._calls)

    @property
    def inventory(self) -> "Inventory":
        from covey.client.services import Inventory

        return Inventory(self._calls)

    @property
    def offers(self) -> "Offers":
        from covey.client.offers import Offers

        return Offers(self._calls)

    @property
    def secrets(self) -> "Secrets":
        from covey.client.secrets import Secrets

        return Secrets(self._calls)

    @property
    def services(self) -> "Services":
        from covey.client.services import Services

        return Services(self._calls)

    @property
    def ssh(self) -> "Ssh":
        from covey.client.ssh import Ssh

        return Ssh(self._calls)

    @property
    def stacks(self) -> "Stacks":
        from covey.client.stacks import Stacks

        return Stacks(self._calls)

    @property
    def storage(self) -> "Storage":
        from covey.client.storage import Storage

        return Storage(self._calls)

    @property
    def tasks(self) -> "Tasks":
        from covey.client.tasks import Tasks

        return Tasks(self._calls)

    @property
    def watching(self) -> "Watching":
        from covey.client.watching import Watching

        return Watching(self._calls)

    async def plan(self, change: Callable[["Model"], Awaitable[object]]) -> Plan:
        """What a change would do, as in `model.plan(lambda m: m.remove_units("web/1"))`."""
        try:
            await change(Model(self._connection, self.uuid, dry_run=True))
        except Planned as planned:
            return msgspec.json.decode(planned.args[0], type=Plan)
        return Plan([])

    async def info(self) -> ModelInfo:
        def request() -> pb.ListModelsRequest:  # anew, since it may be sent on to another controller
            return pb.ListModelsRequest(controller_name=self.account.name, reference=self.uuid)

        for info in await self._connection.read(self._stub.ListModels, request, list[ModelInfo]):
            return info
        raise NotFound(f"model {self.uuid} not found; it may have been destroyed (see `covey models`)")

    async def status(self) -> Status:
        def request() -> pb.StatusRequest:
            return pb.StatusRequest(model=self.uuid, controller_name=self.account.name)

        status = await self._connection.read(self._stub.Status, request, Status)
        for name, saas in status.application_endpoints.items():
            store, _, rest = saas.url.partition(":")
            if is_uuid(store):  # controllers know each other by no name
                known = self._calls.home.read().names().get(store, store)
                status.application_endpoints[name] = replace(saas, url=f"{known}:{rest}")
        return status

    async def wait(self, timeout: float = 600) -> None:
        """Until no work is pending. Raises `Refused` for a unit in error, or `TimedOut`, naming the cause."""
        deadline = time.monotonic() + timeout

        def request() -> pb.WaitRequest:
            return pb.WaitRequest(model=self.uuid, seconds=max(deadline - time.monotonic(), 0))

        for attempt in itertools.count():
            await self._connection.call(self._stub.Wait, request, max(deadline - time.monotonic(), 0) + 3)
            try:
                causes = await self.offers.in_transit()
            except NotFound:  # it was being destroyed
                return
            if not causes:
                return
            if time.monotonic() > deadline:
                raise TimedOut(
                    "timed out, and work is still pending:\n  " + abridge(causes, separator="\n  ")
                )
            await asyncio.sleep(min(attempt, 50) * _ASK_AGAIN_SECONDS)

    async def cloud_resources(self, *, orphans: bool = False) -> list[Resource]:
        """All that carries this model's tags, from the cloud itself; or only what it has no record of."""
        request = pb.ResourcesRequest(orphans=orphans)
        return await self._calls.read(self._stub.CloudResources, request, list[Resource], CLOUD_SECONDS)

    async def retry_provisioning(self, *machines: str) -> list[str]:
        """Tries now, rather than after the pause. With no machines named, all that have failed."""
        return await self._calls.change("RetryProvisioning", pb.RemoveRequest(names=machines))

    async def abandon(self) -> list[str]:
        """Drops the model without a word to its cloud. Returns what may remain there."""
        return await self._calls.change("AbandonModel", pb.RemoveRequest())

    async def application(self, name: str) -> ApplicationInfo:
        return await self._calls.read(self._stub.ShowApplication, pb.NameRequest(name=name), ApplicationInfo)

    async def unit(self, name: str) -> tuple[str, UnitInfo]:
        """Its name, since APPLICATION/leader works too, and its details."""
        return (
            await self._calls.read(self._stub.ShowUnit, pb.NameRequest(name=name), dict[str, UnitInfo])
        ).popitem()

    async def rename(self, name: str) -> None:
        await self._calls.change("RenameModel", pb.RenameModelRequest(name=name))

    async def destroy(
        self, *, force: bool = False, destroy_storage: bool = False, release_storage: bool = False
    ) -> None:
        """Begins the destruction. With `force`, no hooks run. A model with storage needs word of its fate."""
        await self._calls.change(
            "DestroyModel", pb.RemoveRequest(force=force, storage=fate(destroy_storage, release_storage))
        )

    async def wait_until_gone(self, timeout: float = 1800) -> None:
        try:
            await self.wait(timeout)
        except NotFound:
            pass
        except (Refused, TimedOut) as error:
            raise type(error)(
                f"{error}\nThe model goes once that ends. To skip hooks, repeat with --force."
            ) from None

    async def config(self, application: str | None = None) -> dict[str, Setting]:
        """An application's options, or with none named, the model's own."""
        request = pb.ConfigRequest(model=self.uuid, application=application)
        return await self._connection.read(self._stub.GetConfig, request, dict[str, Setting])

    async def configure(
        self,
        application: str | None,
        values: Mapping[str, Value] = {},
        *,
        reset: Sequence[str] = (),
        keep_unknown: bool = False,
    ) -> None:
        """With `keep_unknown`, a model keeps keys that mean nothing to Covey."""
        request = pb.ConfigRequest(
            application=application, values=to_messages(values), reset=reset, keep_unknown_keys=keep_unknown
        )
        await self._calls.change("SetConfig", request)

    async def constraints(self, application: str | None = None) -> Constraints:
        if application is not None:
            return (await self.application(application)).constraints
        return await self._calls.read(self._stub.GetModelConstraints, pb.ModelRequest(), Constraints)

    async def set_constraints(self, application: str | None, constraints: str) -> None:
        """Replaces those of the application, or of the model, for machines made from now on."""
        await self._calls.change(
            "SetConstraints", pb.ConstraintsRequest(application=application, constraints=constraints)
        )

    async def trust(self, application: str, trusted: bool = True) -> None:
        await self._calls.change("Trust", pb.TrustRequest(application=application, trusted=trusted))

    async def expose(
        self, application: str, *, endpoints: Sequence[str] = (), cidrs: Sequence[str] = ()
    ) -> None:
        await self._calls.change(
            "Expose", pb.ExposeRequest(application=application, endpoints=endpoints, cidrs=cidrs)
        )

    async def unexpose(self, application: str, *, endpoints: Sequence[str] = ()) -> None:
        await self._calls.change("Unexpose", pb.ExposeRequest(application=application, endpoints=endpoints))

    async def deploy(
        self,
        charm: Path | str | StoredCharm,
        name: str = "",
        *,
        units: int | None = None,
        to: Sequence[str] = (),
        config: Mapping[str, Value] = {},
        base: str = "",
        constraints: str = "",
        storage: Mapping[str, str] = {},
        attach_storage: Sequence[str] = (),
        bindings: Mapping[str, str] = {},
        trust: bool = False,
        force: bool = False,
    ) -> tuple[str, list[str]]:
        """Returns the names of the application and its units. For channels, see `charms.get`."""
        spec = Deployment(
            charm if isinstance(charm, StoredCharm) else await self.charms.get(charm, base=base),
            name,
            units,
            tuple(to),
            dict(config),
            Base.parse(base) if base else None,
            parse_constraints(constraints),
            _directives(storage),
            tuple(attach_storage),
            dict(bindings),
            trust,
            force,
        )
        application, *unit_names = await self._calls.change("Deploy", spec_request(spec))
        return application, unit_names

    async def refresh(
        self,
        application: str,
        charm: Path | str = "",
        *,
        channel: str = "",
        revision: int | None = None,
        resources: Mapping[str, Path | str | int] = {},
        config: Mapping[str, Value] = {},
        base: str = "",
        storage: Mapping[str, str] = {},
        trust: bool | None = None,
        switch: bool = False,
        force_base: bool = False,
        force_units: bool = False,
        report: Report = quiet,
    ) -> bool:
        """With no charm given, takes the newest in its channel. Returns whether anything is new."""
        now = await self.application(application)
        origin, files = now.charm.origin, {name: s for name, s in resources.items() if not isinstance(s, int)}
        keeps_charm = not charm and origin.source == "local" and not channel and revision is None
        if not keeps_charm:
            stored = await self.charms.get(
                charm or f"ch:{now.charm.name}",
                channel=channel or ("" if charm else origin.channel),
                revision=revision,
                base=base or str(now.base or ""),
                architecture=str(now.constraints.get("arch") or ""),
                resources=resources,
                report=report,
            )
        elif files and len(files) == len(resources):
            stored = replace(now.charm, resources=await self.charms.upload_resources(files))
        else:
            raise Invalid(f'"{application}" runs a local charm; give the new one with --path')
        spec = Refresh(
            application,
            stored,
            switch,
            now.charm.sha256 if keeps_charm else "",
            dict(config),
            Base.parse(base) if base else None,
            _directives(storage),
            trust,
            force_base,
            force_units,
        )
        return bool(await self._calls.change("Refresh", spec_request(spec)))

    async def attach_resources(self, application: str, files: Mapping[str, Path | str]) -> None:
        charm = (await self.application(application)).charm
        charm = replace(charm, resources=await self.charms.upload_resources(files))
        await self._calls.change(
            "Refresh", spec_request(Refresh(application, charm, replacing=charm.sha256, force_base=True))
        )

    async def add_units(
        self, application: str, count: int = 1, *, to: Sequence[str] = (), attach_storage: Sequence[str] = ()
    ) -> list[str]:
        request = pb.AddUnitsRequest(
            application=application, count=count, placements=to, attach_storage=attach_storage
        )
        return await self._calls.change("AddUnits", request)

    async def add_machines(
        self,
        count: int = 1,
        *,
        placement: str = "",
        base: str = "",
        constraints: str = "",
        force: bool = False,
    ) -> list[str]:
        request = pb.AddMachinesRequest(
            count=count, placement=placement, base=base, constraints=constraints, force=force
        )
        return await self._calls.change("AddMachines", request)

    async def add_host(
        self, target: str, *, private_key: str = "", force: bool = False, home: Home | None = None
    ) -> str:
        """Logs in to [USER@]HOST[:PORT] with your own SSH keys, and makes it a machine.

        Returns its number.
        """
        from covey.client.hosts import add_host

        return await add_host(home or Home(), self._calls, self.account.uuid, target, private_key, force)

    async def integrate(self, first: str, second: str, *, via: Sequence[str] = ()) -> str:
        """Each side is APPLICATION[:ENDPOINT], or one an offer's URL. Returns the endpoints that were joined.

        `via` gives the subnets from which an offer's model sees this one's traffic come.
        """
        if via or is_offer_url(first) or is_offer_url(second):
            return await self.offers.integrate(first, second, via)
        return (await self._calls.change("Integrate", pb.RelationRequest(first=first, second=second)))[0]

    async def resolve(self, *units: str, retry: bool = True) -> None:
        """Runs failed hooks again, or counts them as done. With no units named, all that are in error."""
        await self._calls.change("Resolve", pb.ResolveRequest(units=units, retry=retry))

    async def remove_relation(self, first: str, second: str = "", *, force: bool = False) -> None:
        """By its two sides, as for `integrate`, or by its number alone."""
        await self._calls.change(
            "RemoveRelation", pb.RelationRequest(first=first, second=second, force=force)
        )

    async def remove_units(self, *units: str, force: bool = False, destroy_storage: bool = False) -> None:
        await self._calls.change(
            "RemoveUnits", pb.RemoveRequest(names=units, force=force, storage=fate(destroy_storage))
        )

    async def remove_applications(
        self, *applications: str, force: bool = False, destroy_storage: bool = False
    ) -> None:
        await self._calls.change(
            "RemoveApplications",
            pb.RemoveRequest(names=applications, force=force, storage=fate(destroy_storage)),
        )

    async def remove_machines(self, *machines: str, force: bool = False) -> None:
        await self._calls.change("RemoveMachines", pb.RemoveRequest(names=machines, force=force))

    async def run(
        self,
        units: str | Sequence[str],
        action: str,
        parameters: Mapping[str, Any] = {},
        *,
        timeout: float = 0,
    ) -> dict[str, TaskResult]:
        """Runs an action, and returns its result on each unit. With a timeout, it is killed after so long."""
        started = await self.tasks.start_action(
            [units] if isinstance(units, str) else units, action, parameters, timeout=timeout
        )
        return await self.tasks.results(started.tasks)

    async def exec(
        self,
        command: str,
        *,
        units: Sequence[str] = (),
        applications: Sequence[str] = (),
        machines: Sequence[str] = (),
        all_machines: bool = False,
        timeout: float = 300,
    ) -> dict[str, TaskResult]:
        """Runs a shell command, and returns its result on each unit and machine."""
        started = await self.tasks.start_command(
            command,
            units=units,
            applications=applications,
            machines=machines,
            all_machines=all_machines,
            timeout=timeout,
        )
        return await self.tasks.results(started.tasks)

    async def logs(
        self,
        *,
        last: int | None = None,
        follow: bool = False,
        level: str = "",
        include: Sequence[str] = (),
        exclude: Sequence[str] = (),
        include_modules: Sequence[str] = (),
        exclude_modules: Sequence[str] = (),
    ) -> AsyncIterator[LogLine]:
        """The whole log or its last lines, oldest first, and with `follow`, new lines as they come."""
        request = pb.LogsRequest(
            model=self.uuid,
            last=last,
            follow=follow,
            level=level,
            include=include,
            exclude=exclude,
            include_modules=include_modules,
            exclude_modules=exclude_modules,
        )
        seconds = None if follow else _READ_LOG_SECONDS
        async for lines in self._connection.stream(self._stub.Logs, request, list[LogLine], seconds):
            for line in lines:
                yield line


def _directives(storage: Mapping[str, str]) -> dict[str, StorageDirective]:
    return {name: StorageDirective.parse(text) for name, text in storage.items()}
