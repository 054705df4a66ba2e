"""Deploying, exporting and comparing bundles."""

import asyncio
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from covey.client.calls import Calls, Report, quiet, spec_request
from covey.client.charms import Charms
from covey.client.offers import Offers
from covey_core.bundle import Bundle, BundleApplication
from covey_core.commands.bundles import check_deployable
from covey_core.documents.plans import Plan, PlannedChange
from covey_core.errors import CoveyError, abridge
from covey_core.offer_urls import OfferUrl
from covey_core.specs import BundleDeployment, StoredCharm
from covey_formats.bundle import read_bundle, write_bundle
from covey_proto import client_pb2 as pb

_AT_ONCE = 4


class Bundles:
    """`machines` maps the bundle's machines to the model's; with `existing`, the rest go by their number."""

    def __init__(self, calls: Calls) -> None:
        self._calls = calls

    async def deploy(
        self,
        path: Path | str,
        *,
        overlays: Sequence[Path | str] = (),
        machines: Mapping[str, str] = {},
        existing: bool = False,
        trust: bool = False,
        force: bool = False,
        report: Report = quiet,
    ) -> Plan:
        """Adds and changes what differs, all or nothing, and removes nothing. Returns what it did."""
        bundle = read_bundle(Path(path), list(map(Path, overlays)))
        spec = BundleDeployment(bundle, {}, dict(machines), existing, trust, force, {})
        check_deployable(spec)
        offers = Offers(self._calls)
        spec.tickets.update(
            {name: await offers.ticket(OfferUrl.parse(url)) for name, url in bundle.saas.items()}
        )
        spec.charms.update(await self._charms(bundle.applications, report))
        done = await self._calls.change("DeployBundle", spec_request(spec))
        for name, offer in (pair for one in bundle.applications.values() for pair in one.offers.items()):
            for user, level in offer.acl.items():
                try:
                    await offers.grant(user, level, name)
                except CoveyError as error:
                    raise type(error)(
                        f'the bundle is deployed, but not the acl of "{name}": {error}'
                    ) from None
        return Plan([msgspec.json.decode(change, type=PlannedChange) for change in done])

    async def export(self) -> str:
        return write_bundle(await self._calls.read(self._calls.stub.ExportBundle, pb.ModelRequest(), Bundle))

    async def diff(
        self,
        path: Path | str,
        *,
        overlays: Sequence[Path | str] = (),
        machines: Mapping[str, str] = {},
        existing: bool = False,
    ) -> dict[str, Any]:
        """Empty if the model is as the bundle says."""
        bundle = read_bundle(Path(path), list(map(Path, overlays)))
        local = {
            name: BundleApplication(one.charm, resources=one.resources)
            for name, one in bundle.applications.items()
            if one.charm.startswith("/")
        }
        spec = BundleDeployment(bundle, await self._charms(local, quiet), dict(machines), existing)
        return await self._calls.read(self._calls.stub.DiffBundle, spec_request(spec), dict[str, Any])

    async def _charms(
        self, applications: Mapping[str, BundleApplication], report: Report
    ) -> dict[str, StoredCharm]:
        """Each distinct charm is fetched once, and every failure is told."""
        turns, wanted = asyncio.Semaphore(_AT_ONCE), dict[str, list[str]]()
        for name, one in applications.items():
            identity = (
                one.charm,
                one.channel,
                one.revision,
                one.base,
                one.constraints.get("arch"),
                one.resources,
            )
            wanted.setdefault(repr(identity), []).append(name)

        async def get(name: str) -> StoredCharm | CoveyError:
            one = applications[name]
            is_local = one.charm.startswith("/")
            try:
                async with turns:
                    return await Charms(self._calls).get(
                        one.charm if is_local else f"ch:{one.charm}",
                        channel=one.channel,
                        revision=one.revision,
                        base=str(one.base or ""),
                        architecture=str(one.constraints.get("arch") or ""),
                        resources=one.resources,
                        report=report,
                    )
            except CoveyError as error:
                return type(error)(f'application "{name}": {error}')

        found = await asyncio.gather(*(get(names[0]) for names in wanted.values()))
        if errors := [outcome for outcome in found if isinstance(outcome, CoveyError)]:
            raise type(errors[0])(abridge(map(str, errors), separator="\n"))
        pairs = zip(wanted.values(), found, strict=True)
        return {name: charm for names, charm in pairs for name in names if isinstance(charm, StoredCharm)}
