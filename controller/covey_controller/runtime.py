"""All that a controller process holds while it has its lease. Any failure of the store ends it whole."""

import asyncio
import time
import uuid
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from contextlib import suppress
from typing import Any
from weakref import WeakSet

from pymongo.errors import PyMongoError

from covey_controller import bridges
from covey_controller.calls import Call
from covey_controller.clouds import Clouds, OpenProvider
from covey_controller.hosted import HostedModel, NotHere
from covey_controller.moves import restoring
from covey_controller.moves.desk import Desk
from covey_controller.nodes.placement import Placer
from covey_controller.pki import Authority
from covey_controller.reconcilers.builder import Builder
from covey_controller.reconcilers.collector import collect_forever
from covey_controller.reconcilers.doorman import Doorman
from covey_controller.reconcilers.elector import Elector
from covey_controller.reconcilers.firewaller import Firewaller
from covey_controller.reconcilers.loop import Reconciler
from covey_controller.reconcilers.networker import Networker
from covey_controller.reconcilers.provisioner import Provisioner
from covey_controller.reconcilers.pruner import prune_forever
from covey_controller.reconcilers.retagger import Retagger
from covey_controller.reconcilers.runner import Runner
from covey_controller.reconcilers.storekeeper import Storekeeper
from covey_controller.reconcilers.timekeeper import Timekeeper
from covey_controller.reconcilers.undertaker import Undertaker
from covey_controller.reconcilers.usher import Usher
from covey_controller.settings import Settings
from covey_controller.store import replicas
from covey_controller.store.audit import AuditLog
from covey_controller.store.database import Database
from covey_controller.store.format import FORMAT_VERSION, check_format, upgrade
from covey_controller.store.shared import DIRECTORY, SharedStore
from covey_controller.store.shelves import Archives, create_indexes
from covey_controller.store.store import Scope
from covey_controller.vault import SivVault
from covey_core.cloud import CONTROLLER_TAG, CREATION_TAG, MODEL_TAG, CloudAccess
from covey_core.commands import nodes
from covey_core.commands.clouds import adopt
from covey_core.commands.models import add_model
from covey_core.documents.base import iso_time
from covey_core.documents.nodes import Card
from covey_core.errors import CoveyError
from covey_core.names import ADMIN_MODEL, ADMIN_USER, DEFAULT_MODEL
from covey_core.records import (
    Arrival,
    Controller,
    Departure,
    Errand,
    Model,
    ModelEntry,
    Permit,
    Receipt,
    UnitState,
    User,
    Verdict,
)
from covey_core.routes import Bearings, Door, Route, endpoints_of
from covey_core.state import Change, Record, Records, Transaction
from covey_proto.wire import Metadata, telling
from covey_providers.contract import Provider
from covey_system.builds import CONTROLLER_PACKAGES, build_of

_INSIST_SECONDS = 0.5
_RECHECK_SECONDS = 0.01
_ERRAND_POLL_SECONDS = 0.05
_UNWATCHED = (Receipt, UnitState, Verdict)  # the commonest writes, which call for no work
_RECONCILERS: tuple[type[Reconciler], ...] = (
    Doorman,
    Storekeeper,
    Networker,
    Firewaller,
    Elector,
    Timekeeper,
    Undertaker,
    Builder,
    Retagger,
    Usher,
    *bridges.RECONCILERS,
)


class Runtime:
    def __init__(
        self,
        settings: Settings,
        database: Database,
        open_provider: OpenProvider,
        listen_on: Callable[[str], Awaitable[None]],
    ) -> None:
        self.settings = settings
        self.starting = "waiting for its database"
        self.clouds = Clouds(self, open_provider)
        self._listen_on = listen_on
        self.authority = Authority(settings.ca_key, settings.ca_certificate)
        self.vault = SivVault(settings.seal_key)
        self.store = SharedStore(database, settings.node)
        self.catalog_files = Archives(database, DIRECTORY)
        self.audit = AuditLog(database)
        self.directory = self.store.directory
        self.doors: list[Door] = []
        """Of all the nodes, with this one's first. None while the controller has only ever had this one."""
        self.calls: set[Call] = set()
        self.last_seen: dict[str, float] = {}
        self.models: dict[str, HostedModel] = {}
        self.moves = Desk(self)
        self.provisioner = Provisioner(self)
        self.placer = Placer(self)
        self._runner = Runner(self)
        self._reconcilers = [self.provisioner, self._runner, *(kind(self) for kind in _RECONCILERS)]
        self._tasks = asyncio.TaskGroup()
        self._spawned = WeakSet[asyncio.Task[None]]()

    async def run(self, on_ready: Callable[[], None]) -> None:
        """Serves until it is cancelled or the store fails."""
        settings, lease = self.settings, self.store.lease
        lease.card = Card(
            settings.number, settings.door, build_of(CONTROLLER_PACKAGES), FORMAT_VERSION, settings.member
        )
        lease.on_look = self._nodes_seen
        try:
            await check_format(self.store.database)
            await self.store.open()
            async with self._tasks:
                self.spawn(self.store.lease.keep(), "lease")
                self.spawn(self.store.lease.watch(), "watch leases")
                self.spawn(self.store.commit_forever(), "commit")
                self.spawn(self.store.pass_pen_forever(), "pen")
                self.spawn(prune_forever(self), "prune")
                try:
                    await self._load()
                    self.spawn(collect_forever(self), "collect")
                    self.spawn(self.placer.place_forever(), "place")
                    lease.is_ready = True
                    await lease.renew()
                    on_ready()
                    await asyncio.Future()
                finally:
                    asyncio.get_running_loop().call_later(_INSIST_SECONDS, self._insist)
        finally:
            await self.store.close()
            for model in self.models.values():
                model.hang_up()
                model.scope.thaw()
            for dormant in self.moves.dormant.values():
                dormant.settled.set()
                dormant.scope.thaw()
            await self.clouds.close()

    def spawn(self, work: Coroutine[Any, Any, None], name: str) -> None:
        try:
            self._spawned.add(self._tasks.create_task(work, name=name))
        except RuntimeError:  # the runtime is ending, and its successor will find the work
            work.close()

    def model(self, uuid: str) -> HostedModel:
        if model := self.models.get(uuid):
            return model
        raise self.moves.whereabouts(uuid)

    def holds(self, uuid: str) -> bool:
        return uuid in self.models or uuid in self.moves.dormant

    async def check_owner(self, uuid: str) -> None:
        """For calls about a copy of a model, whether that is served, dormant or yet to be erased."""
        lease = self.store.lease
        if not self.holds(uuid) and (owner := await lease.owner(uuid)):
            is_loading = self.directory.committed.get(ModelEntry, uuid) and not self.holds(uuid)
            if owner != lease.node or is_loading:
                raise NotHere(uuid)

    async def records_of(self, uuids: Iterable[str], *kinds: type[Record]) -> dict[str, Records]:
        """For reading, wherever the models are. Another node's have only these kinds, if any are given."""
        copies = {uuid: self.models.get(uuid) or self.moves.dormant.get(uuid) for uuid in uuids}
        found = await self.store.peek([uuid for uuid, copy in copies.items() if not copy], kinds)
        found |= {uuid: copy.scope.committed for uuid, copy in copies.items() if copy}
        return {uuid: found[uuid] for uuid in copies if found[uuid].count(Model)}

    async def until_errands_are_done(self) -> None:
        """Those that there are now."""
        pending = self.directory.committed.all(Errand)
        while pending := [one for one in pending if self.directory.committed.get(Errand, one.id)]:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.moves.changed.wait(), _ERRAND_POLL_SECONDS)
            self.store.lease.check()
            await self.store.catch_up()

    async def admit(self, call: Call) -> Metadata:
        """Before a call's rule is asked. Returns what its reply is to tell of the nodes."""
        if call.agents_model not in self.models:
            await self.store.catch_up()
        return telling(self.doors) if self.doors and call.is_by_user else ()

    async def redirect(self, error: CoveyError) -> CoveyError:
        return await self.placer.redirect(error.model) if isinstance(error, NotHere) else error

    async def listen_on(self, address: str) -> None:
        await self._listen_on(await self.clouds.near_end(address))

    def route(self) -> Route:
        """By every address at which this controller listens."""
        settings, of_models = self.settings, (model.record for model in self.models.values())
        own = settings.host.instance.reachable_at if settings.host else "127.0.0.1"
        others = sorted({one for m in of_models for one in (m.controller_address, *m.host_addresses)})
        return self.route_at([own, settings.host_address, *others])

    def route_at(self, hosts: Iterable[str]) -> Route:
        settings = self.settings
        return Route(
            settings.uuid, settings.ca_certificate, *endpoints_of(self.doors or [settings.door], hosts)
        )

    def tell_agents(self, model: HostedModel) -> None:
        """Where the nodes are. It also ends their standing by for another controller."""
        if not self.doors:
            return model.sessions.stand_by(None)
        settings, hosts = self.settings, (model.record.controller_address, *model.record.host_addresses)
        everywhere, here = endpoints_of(self.doors, hosts), endpoints_of([settings.door], hosts)
        return model.sessions.stand_by(
            Bearings(settings.uuid, settings.ca_certificate, *everywhere, serving=here.api)
        )

    def adopt(self, scope: Scope) -> None:
        """Takes up a model that has been loaded, with whatever its last owner left unfinished."""
        directory = self.directory.committed
        if not (entry := directory.get(ModelEntry, scope.id)):
            return
        self.moves.shelve(scope) if entry.dormant else self._host(scope)
        if entry.dormant == "restored":
            self.spawn(restoring.confirm(self, entry.id), f"confirm {entry.id}")
        for departure in directory.find(Departure, "model", scope.id):
            if not departure.is_finished:
                self.moves.launch(departure)
        for arrival in directory.find(Arrival, "model", scope.id) if entry.dormant else ():
            self.spawn(self._await_agents(arrival), f"listen for {scope.id}")

    def let_go(self, model: HostedModel) -> None:
        """Stops serving it, for another node to go on. What is queued is still committed."""
        model.scope.retired, model.scope.listener = True, lambda changes: None
        self._unhost(model)

    def last_connection(self, user: str) -> str:
        """It is not worth a write, so a restart forgets it."""
        return iso_time(self.last_seen.get(user)) or "unknown"

    def tags(self, model: str = "") -> dict[str, str]:
        return {CONTROLLER_TAG: self.settings.uuid} | ({MODEL_TAG: model} if model else {})

    def new_scope(self, model: str = "") -> Scope:
        """A scope for a model that is about to be added. It is hosted when its first commit lands."""
        scope = Scope(model or str(uuid.uuid4()))
        scope.listener = lambda changes: self._host(scope)
        return scope

    def new_model(self, scope: Scope, name: str, owner: str, access: CloudAccess, address: str) -> Model:
        provider = self.clouds.open(access)
        return Model(
            id=scope.id,
            name=name,
            owner=owner,
            cloud=access.cloud.name,
            cloud_type=access.cloud.type,
            region=access.region,
            credential=access.site.credential,
            controller_address=address,
            created=time.time(),
            pools=dict(provider.pools),
            has_firewall=type(provider).set_ingress is not Provider.set_ingress,
            has_networks=type(provider).set_network_object is not Provider.set_network_object,
            makes_machines=provider.makes_machines,
            makes_containers=provider.makes_containers,
        )

    def creation_tags(self, model: str, creation: str) -> dict[str, str]:
        return self.tags(model) | {CREATION_TAG: creation}

    def revisit(self, model: HostedModel, but: Reconciler | None = None) -> None:
        """Has the reconcilers look at every record anew."""
        changes = [Change((type(record), record.id), None, record) for record in model.records]
        for reconciler in self._reconcilers:
            for change in changes if reconciler is not but else ():
                reconciler.notice(model, change)

    def agent_changed(self, model: HostedModel, machine: str) -> None:
        for reconciler in self._reconcilers:
            reconciler.notice_agent(model, machine)
        model.touch()

    def _insist(self) -> None:
        """A library may swallow a cancellation, as the database driver does now and then."""
        if any([task.cancel() for task in self._spawned]):  # noqa: C419 (it cancels every one)
            asyncio.get_running_loop().call_later(_INSIST_SECONDS, self._insist)

    async def _load(self) -> None:
        if member := self.settings.member:
            await replicas.join(self.store.database, member)
        await self._until_no_older_node()
        async with self.store.pen():
            await upgrade(self.store.database, lambda step: setattr(self, "starting", step))
            await self.store.load_directory()
            self.directory.listener = self._directory_changed
            if not self.directory.committed.count(Controller):
                await self._found()
            await restoring.freeze_if_restored(self)
        await self.placer.take_up()
        self.moves.take_up_strays()

    async def _until_no_older_node(self) -> None:
        """It could not read what the steps to a newer format write."""
        lease = self.store.lease
        while older := [
            p for p in lease.peers.values() if p.seconds and p.card.store_format < FORMAT_VERSION
        ]:
            self.starting = f"waiting for node {older[0].card.number} to be upgraded too"
            with suppress(PyMongoError):
                await lease.oust(older[0].id)
            await asyncio.sleep(_INSIST_SECONDS)

    async def _await_agents(self, arrival: Arrival) -> None:
        for address in arrival.addresses:
            with suppress(CoveyError):
                await self.listen_on(address)

    def _nodes_seen(self) -> None:
        lease = self.store.lease
        is_grown = len(lease.peers) > 1 or self.settings.addresses
        if is_grown and (doors := [peer.card.door for peer in lease.members]) != self.doors:
            self.doors = doors
            for model in self.models.values():
                if not model.moving and not model.gone:
                    self.tell_agents(model)
        self.store.stir()

    async def _found(self) -> None:
        """A new controller's first records, all in one commit."""
        await create_indexes(self.store.database)
        settings, host = self.settings, self.settings.host
        admin, default = self.new_scope(host.model if host else ""), self.new_scope()
        where = ADMIN_USER, settings.access, settings.host_address

        def found(directory: Transaction, admin_tx: Transaction, default_tx: Transaction) -> None:
            directory.put(Controller(id=self.settings.uuid))
            directory.put(
                User(id=ADMIN_USER, public_key=settings.admin_key, level="superuser", created=directory.now)
            )
            adopt(directory, self.vault, settings.access)
            add_model(directory, admin_tx, self.new_model(admin, ADMIN_MODEL, *where), is_controller=True)
            add_model(directory, default_tx, self.new_model(default, DEFAULT_MODEL, *where))
            if host:
                nodes.add_machine(admin_tx, host.creation)
                nodes.house(admin_tx, host.creation, host.instance)

        await self.store.run(found, self.directory, admin, default)

    def _directory_changed(self, changes: list[Change]) -> None:
        for (kind, id), _, new in changes:
            if kind is ModelEntry:
                self._place(id)
            elif isinstance(new, Departure):
                self.moves.notice(new)
            elif isinstance(new, Errand) and (model := self.models.get(new.model)):
                self._runner.poke(model, "errands")
        self.moves.touch()
        if any(isinstance(change.old, User | Permit) for change in changes):
            # A little later, so that the call that made the change gets its answer.
            asyncio.get_running_loop().call_later(_RECHECK_SECONDS, self.check_calls)

    def _place(self, uuid: str) -> None:
        """Serves a model, holds it dormant or lets it go, as the directory now says."""
        entry, model = self.directory.committed.get(ModelEntry, uuid), self.models.get(uuid)
        if model and not model.gone and (not entry or entry.dormant):
            self._unhost(model)
            self.moves.shelve(model.scope)
        if (not entry or not entry.dormant) and (dormant := self.moves.dormant.pop(uuid, None)):
            dormant.scope.retired = not entry
            self._host(dormant.scope) if entry else self.check_calls()
            dormant.scope.thaw()
            dormant.settled.set()

    def check_calls(self) -> None:
        for call in list(self.calls):
            call.check_again()

    def _host(self, scope: Scope) -> None:
        model = self.models[scope.id] = HostedModel(self.store, scope)
        scope.listener = lambda changes: self._committed(model, changes)
        self.revisit(model)
        self.tell_agents(model)

    def _unhost(self, model: HostedModel) -> None:
        model.left = True
        del self.models[model.uuid]
        model.hang_up()

    def _committed(self, model: HostedModel, changes: list[Change]) -> None:
        if model.gone:
            del self.models[model.uuid]
        else:
            model.sessions.publish(changes)
        for change in changes:
            for reconciler in self._reconcilers if change.key[0] not in _UNWATCHED else ():
                reconciler.notice(model, change)
        model.touch()
