"""OpenStack's REST services, with paging, patience and Covey's errors."""

import asyncio
import random
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from keystoneauth1 import exceptions
from requests import Response

from covey_core.cloud import CloudAccess
from covey_core.errors import CoveyError, Denied, NotFound, Refused, Unavailable
from covey_providers.openstack.login import session_for

T = TypeVar("T")

_TAGS_AT_CREATION = "2.52"
_TRIES = 5
_FIRST_PAUSE_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 30


class Conflict(Refused):
    """HTTP 409. Neutron means by it that something is in use, or is there already."""


class NoService(Refused):
    """The region's catalog lacks it."""


class Api:
    def __init__(self, access: CloudAccess) -> None:
        self.access = access
        self.session = session_for(access)
        # Its own, so that a cloud that hangs cannot take all of the controller's threads.
        self._threads = ThreadPoolExecutor(8, "openstack")
        self.nova = Service(self, "Nova", "compute", 2, _TAGS_AT_CREATION)
        self.neutron = Service(self, "Neutron", "network", 2)
        self.glance = Service(self, "Glance", "image", 2)
        self.cinder = Service(self, "Cinder", "block-storage", 3)

    async def project(self) -> str:
        return str(await self.in_thread(self.session.get_project_id))

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self.session.close()

    async def in_thread(self, call: Callable[[], T]) -> T:
        """Only logging in raises HTTP errors here. The other services' come back as responses."""
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, call)
        except exceptions.SSLError as error:
            raise Refused(f"{error}; check the cloud's endpoint and ca-certificates") from None
        except exceptions.ConnectionError as error:
            raise Unavailable(f"OpenStack did not answer: {error}") from None
        except exceptions.EndpointNotFound as error:
            raise NoService(f"OpenStack's {error}; check the cloud's region") from None
        except exceptions.ClientException as error:
            if _rejects_credential(error):
                raise Denied(f'Keystone rejects credential "{self.access.site.credential}"') from None
            raise CoveyError(f"cannot log in to Keystone at {self.access.endpoint}: {error}") from None


class Service:
    def __init__(self, api: Api, name: str, kind: str, major: int, microversion: str | None = None) -> None:
        self._api, self._name = api, name
        where = {"service_type": kind, "interface": "public", "region_name": api.access.region or None}
        self._request = partial(
            api.session.request,
            endpoint_filter=where | {"min_version": str(major), "max_version": f"{major}.latest"},
            microversion=microversion,
            raise_exc=False,
            log=False,  # user data holds a token
        )

    async def get(self, path: str, **query: Any) -> Any:
        return await self.call("GET", path, params=query)

    async def all(self, path: str, key: str, **query: Any) -> list[Any]:
        """Every page. It starts again if the item that marks its place is deleted meanwhile."""
        for _ in range(_TRIES):
            page = await self.get(path, **query)
            items = list(page[key])
            with suppress(NotFound):
                while page[key] and _has_more(page, key):
                    page = await self.get(path, **query, marker=items[-1]["id"])
                    items += page[key]
                return items
        raise Unavailable(f"{self._name}'s {key} kept changing while they were being listed")

    async def call(self, method: str, path: str, **options: Any) -> Any:
        """A POST is sent again only if it was throttled, since otherwise it may have taken effect."""
        send = partial(self._request, path, method, **options)
        for attempt in range(_TRIES - 1):
            pause = _FIRST_PAUSE_SECONDS * 2**attempt * random.uniform(0.5, 1)
            try:
                response = await self._api.in_thread(send)
            except Unavailable:
                if method == "POST":
                    raise
            else:
                if response.status_code not in ((429,) if method == "POST" else (429, 502, 503, 504)):
                    return self._read(response)
                if (asked := response.headers.get("Retry-After", "")).isdecimal():
                    pause = min(int(asked), _LONGEST_PAUSE_SECONDS)
            await asyncio.sleep(pause)
        return self._read(await self._api.in_thread(send))

    def _read(self, response: Response) -> Any:
        status = response.status_code
        if response.ok:
            try:
                return response.json() if response.content else None
            except ValueError:
                raise Unavailable(f"{self._name}'s answer is not JSON") from None
        problem = f"{self._name} says: {_reason(response)} (HTTP {status})"
        if status == 404:
            raise NotFound(problem)
        if status == 409 and "OverQuota" not in response.text:
            raise Conflict(problem)
        raise (Unavailable if status == 429 or status >= 500 else Refused)(problem)


def _rejects_credential(error: exceptions.ClientException) -> bool:
    if isinstance(error, exceptions.NotFound):  # as for one that was deleted
        return "application credential" in str(error).lower()
    return isinstance(error, exceptions.Unauthorized | exceptions.MissingAuthMethods)


def _has_more(page: Any, key: str) -> bool:
    return "next" in page or any(link["rel"] == "next" for link in page.get(f"{key}_links", ()))


def _reason(response: Response) -> str:
    """Each service wraps its message under a key of its own."""
    with suppress(ValueError, AttributeError, LookupError, TypeError):
        body = response.json()
        (error,) = [body] if "message" in body else body.values()
        return " ".join(error["message"].split())
    return str(response.reason)
