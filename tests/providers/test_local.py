import asyncio

import pytest
from tests.support.charms import until

from covey_core.cloud import Cloud, CloudAccess
from covey_providers.conformance import ProviderConformance, creation, spec_for
from covey_providers.local.machine import _agents_under
from covey_system.files import remove_tree
from covey_system.processes import Process


class TestLocal(ProviderConformance):
    @pytest.fixture
    def access(self, tmp_path):
        return CloudAccess(Cloud("local", "local", str(tmp_path / "clouds/local")))

    async def test_a_machine_whose_files_are_deleted_stops(self, provider, model, tmp_path):
        machine = await provider.start_machine(spec_for(creation(model)))
        folder = tmp_path / "clouds/local/machines" / machine.id
        init = Process.running(folder / "init.pid")
        (agent,) = await until(lambda: asyncio.to_thread(_agents_under, init.pid))
        remove_tree(folder / "root")
        agent.end()
        await until(lambda: asyncio.to_thread(lambda: not Process.running(folder / "init.pid")), 20)
