"""What a certificate, a token and a request id are good for."""

import json
from contextlib import suppress

import grpc
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from tests.support.charms import output, shell_charm

from covey_controller import pki
from covey_controller.api.server import API_SERVICES
from covey_controller.settings import Settings
from covey_core.cloud import AGENT_CONFIG_PATH
from covey_proto import agent_pb2, client_pb2
from covey_proto.agent_pb2_grpc import AgentStub, EnrolmentStub
from covey_proto.client_pb2_grpc import ClientStub
from covey_proto.wire import open_channel

CLIENT, AGENT, *_ = API_SERVICES
DENIED = {grpc.StatusCode.PERMISSION_DENIED}


def connect(model, key=None, certificate=None):
    identity = [text.encode() for text in (key, certificate) if text]
    return open_channel(model.account.api_endpoints, model.account.ca_certificate.encode(), *identity)


async def outcomes(channel, service):
    codes = set()
    for method in service.methods:
        call = channel.unary_stream(f"/{service.full_name}/{method.name}")(b"", timeout=20)
        with suppress(grpc.aio.AioRpcError):
            await call.read()
        codes.add(await call.code())
    return codes


async def agent_identity(model, machine):
    return [await output(model, machine, f"cat /var/lib/covey/agent*.{kind}") for kind in ("key", "crt")]


async def test_strangers_fail_the_handshake(model):
    foreign = pki.Authority(*pki.new_authority("another controller")).issue_user("admin")
    for identity in ((), foreign):
        async with connect(model, *identity) as channel:
            assert await outcomes(channel, CLIENT) == {grpc.StatusCode.UNAVAILABLE}


async def test_a_certificate_is_not_a_permission(model, shared):
    settings = Settings.load(shared.home / "controllers" / model.account.uuid / "settings.json")
    impostor = pki.Authority(settings.ca_key, settings.ca_certificate).issue_user("admin")
    assert "PRIVATE" not in impostor.certificate
    async with connect(model, *impostor) as channel:
        assert await outcomes(channel, CLIENT) == await outcomes(channel, AGENT) == DENIED
    async with connect(model, model.account.key, model.account.certificate) as channel:
        assert await outcomes(channel, AGENT) == DENIED


async def test_an_agent_reaches_only_its_own_and_only_until_removed(model, tmp_path):
    charm = await model.charms.get(shell_charm(tmp_path, "app"))
    await model.add_machines(1)
    await model.deploy(charm)
    await model.wait()
    async with connect(model, *await agent_identity(model, "0")) as channel:
        stub = AgentStub(channel)
        assert await outcomes(channel, CLIENT) == DENIED
        assert await stub.FetchFile(agent_pb2.FileRequest(sha256=charm.sha256)).code() in DENIED
        assert await stub.Ask(agent_pb2.Question(unit="app/0", goal_state=True)).code() in DENIED
        await stub.WriteLogs(agent_pb2.LogBatch(id="1", lines=b"[]"))
        await model.remove_machines("0")
        await model.wait()
        assert await outcomes(channel, AGENT) == DENIED


async def test_enrolment_needs_an_unused_token_or_the_machines_key(model):
    await model.add_machines(1)
    await model.wait()
    config = json.loads(await output(model, "0", f"cat {AGENT_CONFIG_PATH}"))
    own_request = (await output(model, "0", "cat /var/lib/covey/agent.csr")).encode()
    builder = x509.CertificateSigningRequestBuilder(x509.Name([]))
    other_request = builder.sign(ec.generate_private_key(ec.SECP256R1()), hashes.SHA256())
    async with open_channel(config["enrolment_addresses"], config["ca_certificate"].encode()) as channel:

        def enrol(token, request):
            message = agent_pb2.EnrolRequest(
                model=model.uuid, machine="0", token=token, signing_request=request
            )
            return EnrolmentStub(channel).Enrol(message)

        assert (
            await enrol(config["token"], other_request.public_bytes(serialization.Encoding.PEM)).code()
            in DENIED
        )
        assert await enrol(config["token"], b"junk").code() == grpc.StatusCode.INVALID_ARGUMENT
        assert pki.identify((await enrol("", own_request)).certificate)[:2] == ("0", model.uuid)
        assert await outcomes(channel, CLIENT) == {grpc.StatusCode.UNIMPLEMENTED}


async def test_a_request_sent_twice_takes_effect_once(model):
    async with connect(model, model.account.key, model.account.certificate) as channel:
        request = client_pb2.AddMachinesRequest(model=model.uuid, request_id="twice", count=1)
        replies = [list((await ClientStub(channel).AddMachines(request)).names) for _ in range(2)]
    assert replies == [["0"], ["0"]]
    assert list((await model.status()).machines) == ["0"]
