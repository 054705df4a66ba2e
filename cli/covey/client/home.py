"""The client's files under COVEY_HOME: known controllers, credentials and the current model."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec import Struct

from covey_core.cloud import Cloud, Credential, Site
from covey_core.errors import AlreadyExists, CoveyError, NotFound
from covey_core.names import check_name, pick
from covey_core.routes import Endpoints
from covey_system.files import locked, write_durably

FORMAT_VERSION = 1


class Account(Struct, rename="kebab", omit_defaults=True):
    """All that it takes to reach one controller as one user."""

    uuid: str
    name: str
    cloud: str
    user: str
    api_endpoints: tuple[str, ...] = ()
    """Empty until bootstrap has finished."""
    ca_certificate: str = ""
    certificate: str = ""
    key: str = ""
    model: str = ""
    """The UUID of the current model."""
    site: Site | None = None
    """Where this client made its machine."""
    sites: list[Site] = []
    """Wherever but on this host it may have made something, noted beforehand.

    `kill-controller` sweeps them.
    """

    enrolment_endpoints: tuple[str, ...] = ()
    registered: bool = False
    """Whether another client bootstrapped it, which leaves this one nothing to start, stop or sweep."""

    @property
    def is_local(self) -> bool:
        return self.cloud == "local" and not self.registered

    @property
    def endpoints(self) -> Endpoints:
        return Endpoints(self.api_endpoints, self.enrolment_endpoints)

    @endpoints.setter
    def endpoints(self, endpoints: Endpoints) -> None:
        self.api_endpoints, self.enrolment_endpoints = endpoints


class Choice(Struct, frozen=True):
    controller: str
    model: str


class Known(Struct, omit_defaults=True):
    format: int
    accounts: dict[str, Account] = {}
    current: str = ""
    previous: Choice | None = None
    clouds: dict[str, Cloud] = {}
    credentials: dict[str, dict[str, Credential]] = {}
    """By cloud, then by name."""
    defaults: dict[str, Site] = {}
    """For each cloud, the region and credential to use when none is named."""

    def account(self, reference: str = "") -> Account:
        """By name, UUID or UUID prefix; or with none, the current one."""
        if reference:
            return self.accounts[pick("controller", reference, self.names())]
        if self.current not in self.accounts:
            way_out = (
                "choose one with `covey switch`"
                if self.accounts
                else "make one with `covey bootstrap local NAME`"
            )
            raise NotFound(f"there is no current controller; {way_out}")
        return self.accounts[self.current]

    def usual(self, cloud: str) -> Site:
        return self.defaults.get(cloud, Site(cloud))

    def names(self) -> dict[str, str]:
        return {uuid: account.name for uuid, account in self.accounts.items()}

    def check_free(self, name: str) -> None:
        if check_name("controller", name) in self.names().values():
            raise AlreadyExists(f'controller "{name}" already exists; choose another name')

    def free_name(self, wanted: str, uuid: str) -> str:
        """For a controller that this client was sent on to."""
        return (
            wanted
            if wanted and wanted not in self.names().values()
            else f"{wanted:.50}-{uuid:.8}".lstrip("-")
        )

    def switch(self, controller: str, model: str | None = None) -> None:
        before = (
            Choice(self.current, self.accounts[self.current].model) if self.current in self.accounts else None
        )
        account = self.account(controller)
        self.current = account.uuid
        account.model = account.model if model is None else model
        if before and before != Choice(account.uuid, account.model):
            self.previous = before

    def forget(self, controller: str) -> None:
        self.accounts.pop(controller, None)
        if self.current == controller:
            self.current = ""


class Home:
    def __init__(self, folder: Path | str | None = None) -> None:
        data = os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share"
        self.folder = Path(folder or os.environ.get("COVEY_HOME") or Path(data, "covey")).absolute()
        self._file = self.folder / "client.json"

    def read(self) -> Known:
        """Needs no lock, because the file is only ever replaced whole."""
        try:
            known = msgspec.json.decode(self._file.read_bytes(), type=Known)
        except FileNotFoundError:
            return Known(FORMAT_VERSION)
        except msgspec.DecodeError as error:
            raise CoveyError(
                f"{self._file} is damaged ({error}); mend it or restore it from a backup"
            ) from None
        if known.format > FORMAT_VERSION:
            raise CoveyError(f"{self._file} was written by a newer Covey; upgrade this one")
        return known

    @contextmanager
    def edit(self) -> Iterator[Known]:
        with locked(self.folder):
            known = self.read()
            yield known
            write_durably(self._file, msgspec.json.encode(known))

    def controller_folder(self, uuid: str) -> Path:
        return self.folder / "controllers" / uuid

    def cloud_folder(self, cloud: str) -> Path:
        return self.folder / "clouds" / cloud
