"""Calls to EC2: one explicit credential, retries, pages, and errors that users can read."""

import asyncio
import os
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from functools import cache
from typing import Any

from aiobotocore.config import AioConfig
from aiobotocore.session import AioSession
from botocore import xform_name
from botocore.configprovider import BOTOCORE_DEFAUT_SESSION_VARIABLES
from botocore.exceptions import BotoCoreError, ClientError, ParamValidationError

from covey_core.cloud import CloudAccess
from covey_core.errors import CoveyError, Denied, Invalid, Unavailable
from covey_providers.patience import tries

Json = dict[str, Any]
Filters = Mapping[str, str | Sequence[str]]

_RETRY_SECONDS = 20
_STALE_SECONDS = 5
_THROTTLED = "RequestLimitExceeded", "Throttling", "ThrottlingException"
_BAD_CREDENTIAL = "ExpiredToken", "InvalidClientTokenId", "SignatureDoesNotMatch"


class Ec2Error(CoveyError):
    """EC2 understood the request, and said no."""

    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code


class Api:
    def __init__(self, access: CloudAccess) -> None:
        self._access = access
        self._secrets = access.credential.attributes if access.credential else {}
        self._client: Any = None
        self._opening = asyncio.Lock()
        self._held = AsyncExitStack()

    async def call(
        self, action: str, *, ignore: Sequence[str] = (), outlast: Sequence[str] = (), **request: Any
    ) -> Json:
        """Errors with the codes in `ignore` give an empty reply. Those in `outlast` are expected to pass."""
        method = getattr(await self._open(), xform_name(action))
        failure: CoveyError
        async for _ in tries(_RETRY_SECONDS):
            try:
                reply: Json = await method(**request)
                return reply
            except ParamValidationError as error:
                raise Invalid(f"cannot ask EC2 to {action}: {error}") from None
            except BotoCoreError as error:
                failure = Unavailable(f"EC2 did not answer {action}: {self._scrub(str(error))}")
            except ClientError as error:
                if (code := error.response["Error"].get("Code")) in ignore:
                    return {}
                failure = self._explain(action, error.response)
                if not isinstance(failure, Unavailable) and code not in outlast:
                    break
        raise failure

    async def find(self, kind: str, filters: Filters, **request: Any) -> list[Json]:
        """Every page of Describe<kind>. Unlike a list of ids, a filter makes no error of what is absent."""
        request["Filters"] = [
            {"Name": name, "Values": [values] if isinstance(values, str) else list(values)}
            for name, values in filters.items()
        ]
        request["MaxResults"] = 100 if kind == "InstanceTypes" else 500  # which allows no more
        found: list[Json] = []
        while True:
            page = await self.call(f"Describe{kind}", **request)
            if kind == "Instances":
                found += [one for reservation in page["Reservations"] for one in reservation["Instances"]]
            else:
                found += page[kind]
            if not (token := page.get("NextToken")):
                return found
            request["NextToken"] = token

    async def expect(self, kind: str, filters: Filters) -> Json | None:
        """For what should exist. Reads lag behind writes, so its absence is believed only once it lasts."""
        async for _ in tries(_STALE_SECONDS):
            if found := await self.find(kind, filters):
                return found[0]
        return None

    async def close(self) -> None:
        self._client = None
        await self._held.aclose()

    async def _open(self) -> Any:
        async with self._opening:
            self._client = self._client or await self._new_client()
            return self._client

    async def _new_client(self) -> Any:
        access, cloud = self._access, self._access.cloud
        if not access.region:
            raise Invalid(f'cloud "{cloud.name}" has no region; give it one, such as us-east-1')
        trust: bool | str = True
        if cloud.ca_certificates:
            file = self._held.enter_context(tempfile.NamedTemporaryFile("w", suffix=".pem"))  # noqa: SIM115
            print(*cloud.ca_certificates, sep="\n", file=file, flush=True)
            trust = file.name
        # The SDK's own retries would also insist on a zone that has no capacity.
        config = AioConfig(
            retries={"total_max_attempts": 1},
            connect_timeout=10,
            ignore_configured_endpoint_urls=True,
            warm_up_loader_caches=True,
        )
        client = _session().create_client(
            "ec2",
            region_name=access.region,
            endpoint_url=access.endpoint or None,
            verify=trust,
            aws_access_key_id=self._secrets["access-key"],
            aws_secret_access_key=self._secrets["secret-key"],
            aws_session_token=self._secrets.get("session-token") or None,
            config=config,
        )
        try:
            return await self._held.enter_async_context(client)
        except (BotoCoreError, ValueError) as error:
            raise Invalid(f'cloud "{cloud.name}" has a bad region or endpoint: {error}') from None

    def _explain(self, action: str, response: Json) -> CoveyError:
        code, status = response["Error"].get("Code") or "", response["ResponseMetadata"]["HTTPStatusCode"]
        reason = self._scrub(response["Error"].get("Message") or "").partition(" Encoded authorization")[0]
        # AuthFailure is also the answer, with status 400, to an image that the account may not use.
        rejected = code in _BAD_CREDENTIAL or (code, status) == ("AuthFailure", 401)
        if rejected or (code == "RequestExpired" and self._secrets.get("session-token")):
            return Denied(f'EC2 rejects credential "{self._access.site.credential}" ({code})')
        message = f"EC2 refused {action}: {reason.rstrip('.')} ({code})"
        if code in _THROTTLED or (status >= 500 and not code.startswith("Insufficient")):
            return Unavailable(message)
        if code == "UnauthorizedOperation":
            message += f"; allow ec2:{action} in the credential's IAM policy"
        elif code.endswith("LimitExceeded"):
            message += "; free some, or ask AWS for a higher quota"
        return Ec2Error(message, code)

    def _scrub(self, text: str) -> str:
        for secret in filter(None, self._secrets.values()):
            text = text.replace(secret, "***")
        return text


@cache
def _session() -> Any:
    """It reads none of the host's AWS variables or files. It is shared, since EC2's model is large."""
    defaults = {name: default for name, (_, _, default, _) in BOTOCORE_DEFAUT_SESSION_VARIABLES.items()}
    defaults |= dict.fromkeys(("config_file", "credentials_file"), os.devnull)
    return AioSession({name: (None, None, default, None) for name, default in defaults.items()})
