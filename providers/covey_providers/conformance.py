"""The tests that every provider must pass. They need pytest and pytest-asyncio.

class TestMyCloud(ProviderConformance):
    @pytest.fixture
    def access(self):
        return CloudAccess(Cloud("test", "my-cloud", "https://..."), "", Credential(...))
"""

import asyncio
import uuid
from collections.abc import AsyncIterator, Mapping

import pytest
import pytest_asyncio

from covey_core.cloud import (
    CONTROLLER_TAG,
    CREATION_TAG,
    MODEL_TAG,
    MOVE_TAG,
    AgentConfig,
    CloudAccess,
    Ingress,
    Resource,
)
from covey_core.errors import NotFound
from covey_core.ports import PortRange
from covey_providers.contract import MachineSpec, Provider, open_provider

Tags = dict[str, str]


def creation(model: Tags) -> Tags:
    return model | {CREATION_TAG: uuid.uuid4().hex}


def spec_for(tags: Tags) -> MachineSpec:
    """Every machine has the same label, as those of two users' same-named models may."""
    agent = AgentConfig(tags[MODEL_TAG], "0", ("127.0.0.1:9",), ("127.0.0.1:9",), "", "token")
    return MachineSpec(tags, "covey-abcdef-0", agent, "#!/bin/sh\ntrue\n")


async def ids(provider: Provider, tags: Mapping[str, str], kind: str = "") -> set[str]:
    return {resource.id for resource in await provider.resources(tags) if kind in ("", resource.kind)}


@pytest.mark.asyncio
class ProviderConformance:
    """Subclass it, and give it an `access` fixture."""

    @pytest_asyncio.fixture
    async def provider(self, access: CloudAccess) -> AsyncIterator[Provider]:
        provider = open_provider(access)
        yield provider
        await provider.close()

    @pytest_asyncio.fixture
    async def controllers(self, provider: Provider) -> AsyncIterator[tuple[str, str]]:
        """Two whose UUIDs differ only at the very end."""
        stem = str(uuid.uuid4())[:-1]
        pair = f"{stem}0", f"{stem}1"
        for controller in pair:
            assert await provider.attach(controller)
        yield pair
        for controller in pair:
            await provider.sweep({CONTROLLER_TAG: controller})
            assert not await provider.resources({CONTROLLER_TAG: controller})
        for controller in pair:
            await provider.detach(controller)

    @pytest.fixture
    def model(self, controllers: tuple[str, str]) -> Tags:
        return {CONTROLLER_TAG: controllers[0], MODEL_TAG: str(uuid.uuid4())}

    async def test_a_repeated_creation_gives_the_same_machine(
        self, access: CloudAccess, provider: Provider, model: Tags
    ) -> None:
        tags, restarted = creation(model), open_provider(access)
        first, again = (
            await provider.start_machine(spec_for(tags)),
            await restarted.start_machine(spec_for(tags)),
        )
        await restarted.close()
        assert first.id == again.id and first.address
        assert [r for r in await provider.resources(model) if r.kind == "machine"] == [
            Resource("machine", first.id, tags)
        ]
        assert (await provider.describe(first.id)).address == first.address

    async def test_a_sweep_takes_only_what_carries_all_its_tags(
        self, provider: Provider, controllers: tuple[str, str], model: Tags
    ) -> None:
        doomed, sibling = creation(model), creation(model)
        stranger = creation({CONTROLLER_TAG: controllers[1], MODEL_TAG: str(uuid.uuid4())})
        gone, kept, foreign = await asyncio.gather(
            *(provider.start_machine(spec_for(t)) for t in (doomed, sibling, stranger))
        )
        assert not await provider.resources({CONTROLLER_TAG: controllers[0][:-1]})
        for _ in range(2):
            await provider.sweep(doomed)
        assert await ids(provider, model, "machine") == {kept.id}
        with pytest.raises(NotFound):
            await provider.describe(gone.id)

        theirs = await ids(provider, {CONTROLLER_TAG: controllers[1]})
        await provider.delete(Resource("machine", foreign.id, stranger | {CONTROLLER_TAG: controllers[0]}))
        await provider.sweep({CONTROLLER_TAG: controllers[0]})
        assert not await ids(provider, {CONTROLLER_TAG: controllers[0]})
        assert await ids(provider, {CONTROLLER_TAG: controllers[1]}) == theirs >= {foreign.id}

    async def test_all_that_a_firewall_needs_goes_with_its_machine(
        self, provider: Provider, model: Tags
    ) -> None:
        tags = creation(model)
        machine = await provider.start_machine(spec_for(tags))
        web, ping = Ingress(PortRange("tcp", 80, 81), "0.0.0.0/0"), Ingress(PortRange("icmp"), "::/0")
        for rules in ([web], [web], [web, ping], [], []):
            await provider.set_ingress(tags, machine.id, rules)
        await provider.sweep(tags)
        assert not [resource for resource in await provider.resources(model) if CREATION_TAG in resource.tags]

    async def test_a_model_is_retagged_for_another_controller(
        self, provider: Provider, controllers: tuple[str, str], model: Tags
    ) -> None:
        (source, target), own, stored = controllers, creation(model), creation(model)
        whole, moved = {MODEL_TAG: model[MODEL_TAG]}, {CONTROLLER_TAG: target}
        pool, web = next(iter(provider.pools), ""), Ingress(PortRange("tcp", 80, 80), "0.0.0.0/0")
        machine = await provider.start_machine(spec_for(own))
        volume = pool and await provider.create_volume(stored, pool, 1024, machine)
        if volume:
            await provider.attach_volume(volume, machine.id)

        async def tagging() -> dict[str, Tags]:
            return {one.id: one.tags for one in await provider.resources(whole)}

        async def repeat_creations() -> None:
            assert (await provider.start_machine(spec_for(own | moved))).id == machine.id
            assert not volume or await provider.create_volume(stored | moved, pool, 1024, machine) == volume
            await provider.set_ingress(own | moved, machine.id, [web])

        before = await tagging()
        await provider.amend(model, {MOVE_TAG: target})
        for keep_data in (False, True):
            await provider.sweep({CONTROLLER_TAG: source}, keep_data)
        await repeat_creations()  # the target need not wait for its tag
        assert await tagging() == {id: tags | {MOVE_TAG: target} for id, tags in before.items()}

        marked = await provider.resources(whole)
        for _ in range(2):
            await provider.amend(whole, moved | {MOVE_TAG: None})
        for stale in marked:
            await provider.retag(stale, model)
        await repeat_creations()
        assert await tagging() == {id: tags | moved for id, tags in before.items()}
        assert await ids(provider, moved) == set(before) and not await ids(provider, {CONTROLLER_TAG: source})

        await provider.amend(whole, {MOVE_TAG: source})
        gone = await provider.resources(whole)
        await provider.sweep(moved | {MOVE_TAG: source})
        for resource in gone:
            await provider.retag(resource, model)
        assert not await tagging()

    async def test_a_volume_outlives_its_machine_and_is_released_untagged(
        self, provider: Provider, model: Tags
    ) -> None:
        if not provider.pools:
            pytest.skip("the provider has no storage pools")
        first_tags, tags, pool = creation(model), creation(model), next(iter(provider.pools))
        first = await provider.start_machine(spec_for(first_tags))
        (volume,) = {await provider.create_volume(tags, pool, 1024, first) for _ in range(2)}
        assert len({await provider.attach_volume(volume, first.id) for _ in range(2)}) == 1
        await provider.sweep(first_tags)
        assert await ids(provider, model, "volume") == {volume}

        await provider.detach_volume(volume)
        second = await provider.start_machine(spec_for(creation(model)))
        assert await provider.attach_volume(volume, second.id)
        for _ in range(2):
            await provider.detach_volume(volume)
        await provider.sweep(tags, keep_data=True)
        assert not await ids(provider, model, "volume")

        attached = await provider.create_volume(creation(model), pool, 1024, second)
        await provider.attach_volume(attached, second.id)  # which the last sweep must cope with
