"""Every RPC, tried over real TLS by every kind of caller, against a table of who may call it."""

from contextlib import suppress

import grpc
import pytest
from google.protobuf.message_factory import GetMessageClass
from tests.controller.offer_rpcs import OFFER_RPCS, OPEN_OFFER_RPCS
from tests.controller.service_rpcs import SERVICE_RPCS
from tests.support.charms import output

from covey.client import Home, open_controller
from covey.client.joining import register
from covey_controller import pki
from covey_controller.api.access import HANDLERS
from covey_controller.api.server import API_SERVICES, ENROLMENT_SERVICES
from covey_controller.settings import Settings
from covey_proto.wire import open_channel

SUPERUSERS = {"superuser"}
ADMINS = SUPERUSERS | {"admin"}
WRITERS = ADMINS | {"write"}
READERS = WRITERS | {"read"}
MAKERS = SUPERUSERS | {"add-model"}
USERS = READERS | MAKERS | {"login", "admin of another model"}
AGENTS = {"agent", "another machine's agent", "another model's agent"}  # each only about its own
GROUPS = {
    "superusers": SUPERUSERS,
    "admins": ADMINS,
    "writers": WRITERS,
    "readers": READERS,
    "makers": MAKERS,
    "users": USERS,
    "agents": AGENTS,
    "peers": {"peer"},
    "nobody here": set(),
}

# Each request names the model, and nothing else.
WHO_MAY = {
    "superusers": """
        AddUser DisableUser RemoveUser SetAccess PutCloud RemoveCloud SetModelDefaults Publish Unpublish
        DestroyController AdmitModel CheckMigration Migrate AbortMigration ClaimModel CreateBackup
        UpgradeController AddNode HouseNode RemoveNode
    """,
    "admins": """
        RenameModel DestroyModel AbandonModel AddHost InstallScript Trust Exec ChangeKeys Tunnel AuditLog
        UpgradeModel ExportStack
    """,
    "writers": """
        SetConfig SetConstraints Expose Unexpose FindFile UploadFile FetchCharm Deploy DeployBundle Refresh
        AddUnits AddMachines Integrate Resolve RemoveRelation RemoveUnits RemoveApplications RemoveMachines
        RunAction CancelTasks EditSecret GrantSecret AddStorage AttachStorage DetachStorage RemoveStorage
        RetryProvisioning DeployStack RemoveStack SignalStack
    """,
    "readers": """
        Status Wait Logs ShowApplication ShowUnit ExportBundle DiffBundle GetConfig GetModelConstraints
        FindCharms CharmInfo TaskResults ListOperations ListSecrets ShowSecret ListStorage ListKeys
        CloudResources ResourceTypes ValidateTemplate ConvertTemplate GetAgentBuilds
        ListStacks ShowStack StackEvents
    """,
    "makers": "AddModel ListClouds PutCredential RemoveCredential GetModelDefaults",
    "users": "ListModels ListUsers AbsorbGuest GetRoute DryRun ListMigrations GetBuild ListNodes",
    "agents": "Connect WriteLogs ReportTask FetchAgent",
    "peers": "Unload Settle",  # each only about its own move
    # They need a file, unit, tunnel or ticket that is the caller's.
    "nobody here": "FetchFile Ask JoinTunnel FetchScript Signal CheckArrival PrepareArrival",
}
OPEN_TO_ALL = {"Enrolment.Enrol", "Enrolment.Register", *OPEN_OFFER_RPCS}
TABLE = {
    name: GROUPS[group]
    for table in (WHO_MAY, OFFER_RPCS, SERVICE_RPCS)
    for group in table
    for name in table[group].split()
}
METHODS = [method for service in API_SERVICES for method in service.methods]


def test_every_rpc_has_a_rule_and_a_row():
    def names(services):
        return {f"{service.name}.{method.name}" for service in services for method in service.methods}

    assert names(API_SERVICES) | names(ENROLMENT_SERVICES) == HANDLERS.keys()
    assert names(ENROLMENT_SERVICES) == OPEN_TO_ALL
    assert sorted(method.name for method in METHODS) == sorted(TABLE)


async def outcome(channel, method, model):
    request = GetMessageClass(method.input_type)()
    if "model" in method.input_type.fields_by_name:
        request.model = model
    path = f"/{method.containing_service.full_name}/{method.name}"
    call = channel.unary_stream(path)(request.SerializeToString(), timeout=20)
    with suppress(grpc.aio.AioRpcError):
        async for _ in call:
            if method.server_streaming:  # some never end
                call.cancel()
                return grpc.StatusCode.OK
    return await call.code()


@pytest.fixture
async def callers(covey, tmp_path):
    covey("bootstrap", "local", "c", "--model-default", "charmhub-url=")
    async with open_controller("c", Home(covey.home)) as controller:
        model, other = await controller.model("default"), await controller.add_model("other")
        await model.add_machines(2)
        await other.add_machines(1)

        async def agent(model, machine):
            await model.wait()
            return [
                await output(model, machine, f"cat /var/lib/covey/agent*.{end}") for end in ("key", "crt")
            ]

        async def user(name, level="login", *subjects):
            account = await register(await controller.users.add(name), home=Home(tmp_path / name))
            await controller.users.grant(name, level, subjects)
            return account.key, account.certificate

        settings = Settings.load(covey.home / "controllers" / controller.uuid / "settings.json")
        authority, key = pki.Authority(settings.ca_key, settings.ca_certificate), pki.new_key()
        found = {
            "anonymous": (),
            "another controller's admin": pki.Authority(*pki.new_authority("other")).issue_user("admin"),
            "a certificate with no user": authority.issue_user("admin"),
            "peer": (
                key,
                authority.certify(pki.proven_key(pki.signing_request(key)), "admin", model.uuid, True),
            ),
            "agent": await agent(model, "0"),
            "another machine's agent": await agent(model, "1"),
            "another model's agent": await agent(other, "0"),
            "admin of another model": await user("elsewhere", "admin", other.uuid),
            **{level: await user(f"a-{level}", level) for level in ("login", "add-model", "superuser")},
            **{level: await user(f"a-{level}", level, model.uuid) for level in ("read", "write", "admin")},
            **{name: await user(name, "superuser") for name in ("disabled", "removed", "reset", "revoked")},
        }
        await controller.users.disable("disabled")
        await controller.users.remove("removed")
        await controller.users.add("reset", reset=True)
        await controller.users.grant("revoked", "login", revoke=True)
    return model, found


async def test_each_caller_gets_into_just_what_the_table_says(callers):
    model, identities = callers
    admitted = {name: set() for name in TABLE}
    refusals = grpc.StatusCode.PERMISSION_DENIED, grpc.StatusCode.UNAVAILABLE
    for who, identity in identities.items():
        pems = (text.encode() for text in (model.account.ca_certificate, *identity))
        async with open_channel(model.account.api_endpoints, *pems) as channel:
            for method in METHODS:
                code = await outcome(channel, method, model.uuid)
                assert code not in (grpc.StatusCode.INTERNAL, grpc.StatusCode.UNKNOWN), (who, method.name)
                if code not in refusals:
                    admitted[method.name].add(who)
    assert admitted == TABLE
