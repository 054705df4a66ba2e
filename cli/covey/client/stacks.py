"""A model's stacks."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from covey.client.calls import Calls, Report, fate, quiet, spec_request
from covey_core.documents.stacks import StackEvent, StackInfo
from covey_core.specs import StoredCharm
from covey_core.stacks.files import StackFiles
from covey_core.stacks.specs import StackDeployment
from covey_proto import client_pb2 as pb
from covey_proto.values import FATES


class Stacks:
    """A `path` is NAME, or NAME/CHILD for a nested stack. An application's private stack has its name."""

    def __init__(self, calls: Calls) -> None:
        self._calls = calls

    async def deploy(
        self,
        template: Path | str,
        path: str,
        *,
        parameters: Mapping[str, Any] = {},
        environments: Iterable[Path | str] = (),
        destroy_storage: bool = False,
        release_storage: bool = False,
        timeout: float = 3600,
        report: Report = quiet,
    ) -> None:
        """Begins to create or update it. If that is not done within the timeout, it is rolled back."""
        from covey_formats.heat import gather

        files = gather(Path(template), map(Path, environments), parameters)
        charms = await self._upload_charms(Path(template).parent, files, report)
        spec = StackDeployment(path, files, charms, FATES[fate(destroy_storage, release_storage)], timeout)
        await self._calls.change("DeployStack", spec_request(spec))

    async def remove(
        self, *names: str, force: bool = False, destroy_storage: bool = False, release_storage: bool = False
    ) -> None:
        """With `force`, no script or hook runs."""
        request = pb.RemoveRequest(names=names, force=force, storage=fate(destroy_storage, release_storage))
        await self._calls.change("RemoveStack", request)

    async def signal(
        self, policy: str, *, destroy_storage: bool = False, release_storage: bool = False
    ) -> None:
        """Fires the scaling policy at this path."""
        await self._calls.change(
            "SignalStack", pb.RemoveRequest(names=[policy], storage=fate(destroy_storage, release_storage))
        )

    async def show(self, path: str) -> StackInfo:
        return await self._calls.read(self._calls.stub.ShowStack, pb.NameRequest(name=path), StackInfo)

    async def events(self, path: str) -> list[StackEvent]:
        return await self._calls.read(
            self._calls.stub.StackEvents, pb.NameRequest(name=path), list[StackEvent]
        )

    async def export(self, path: str) -> StackFiles:
        return await self._calls.read(self._calls.stub.ExportStack, pb.NameRequest(name=path), StackFiles)

    async def all(self) -> list[StackInfo]:
        """The user's own, without their resources and outputs."""
        return await self._calls.read(self._calls.stub.ListStacks, pb.ModelRequest(), list[StackInfo])

    async def _upload_charms(self, folder: Path, files: StackFiles, report: Report) -> dict[str, StoredCharm]:
        """Those that a `Covey::Application` names by a path, which is from the main template's folder."""
        if not any("Covey::Application" in text for text in files.files.values()):
            return {}
        from covey.client.charms import Charms
        from covey_formats.heat import Library, is_template

        library = Library(files)
        templates = (
            library.template(name)
            for name, text in files.files.items()
            if name.endswith((".yaml", ".yml", ".json", ".template")) and is_template(text)
        )
        definitions = (
            one
            for template in templates
            for one in template.resources.values()
            if one.type == "Covey::Application"
        )
        named = {one.properties.get("charm") for one in definitions if isinstance(one.properties, dict)}
        paths = sorted(one for one in named if isinstance(one, str) and one.startswith((".", "/")))
        return {one: await Charms(self._calls).get(folder / one, report=report) for one in paths}
