"""A model's stacks."""

import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from covey.client.calls import Calls, Report, fate, quiet, spec_request
from covey_core.documents.stacks import StackEvent, StackInfo
from covey_core.errors import Invalid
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
        force: bool = False,
        report: Report = quiet,
    ) -> None:
        """Begins to create or update it. If that is not done within the timeout, it is rolled back.

        With `force`, what it drops runs no scripts or hooks.
        """
        from covey_formats.tosca.sources import is_tosca

        if not is_tosca(template := Path(template)):
            files, named = _heat(template, environments, parameters)
        elif list(environments):
            raise Invalid("--env does not go with TOSCA; give its inputs by --param")
        else:
            files, named = await self._service(template, parameters)
        charms = await self._upload_charms(template, named, report)
        spec = StackDeployment(
            path, files, charms, FATES[fate(destroy_storage, release_storage)], timeout, force
        )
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

    async def _service(self, template: Path, parameters: Mapping[str, Any]) -> tuple[StackFiles, set[str]]:
        """With the charms that it names. Its large artifacts are uploaded."""
        from covey_formats.validation import gather_service

        with tempfile.TemporaryDirectory() as spool:
            files, services = gather_service(template, parameters, Path(spool))
            if files.uploads:
                from covey.client.charms import Charms

                await Charms(self._calls).upload_resources(
                    {name: Path(spool, one) for name, one in files.uploads.items()}
                )
        nodes = (node for one in services for node in one.nodes.values())
        return files, {
            str(one.properties.get("charm")) for one in nodes if "covey.nodes.Charm" in one.type.lineage()
        }

    async def _upload_charms(self, template: Path, named: set[str], report: Report) -> dict[str, StoredCharm]:
        """Those that are named by a path, which is from the main template's folder."""
        if not (paths := sorted(one for one in named if one.startswith((".", "/")))):
            return {}
        from covey.client.charms import Charms
        from covey_formats.tosca.sources import is_archive

        if is_archive(template):
            raise Invalid(
                f'a CSAR cannot name the charm "{paths[0]}" by a path; publish it, and give its name'
            )
        return {one: await Charms(self._calls).get(template.parent / one, report=report) for one in paths}


def _heat(
    template: Path, environments: Iterable[Path | str], parameters: Mapping[str, Any]
) -> tuple[StackFiles, set[str]]:
    """With the charms that it names."""
    from covey_formats.heat import Library, gather, is_template

    files = gather(template, map(Path, environments), parameters)
    if not any("Covey::Application" in text for text in files.files.values()):
        return files, set()
    library = Library(files)
    templates = (
        library.template(name)
        for name, text in files.files.items()
        if name.endswith((".yaml", ".yml", ".json", ".template")) and is_template(text)
    )
    given = (
        one.properties
        for each in templates
        for one in each.resources.values()
        if one.type == "Covey::Application"
    )
    return files, {str(one.get("charm")) for one in given if isinstance(one, dict)}
