"""RPCs on secrets."""

from covey_controller.api.access import (
    reader,
    require,
    rpc,
)
from covey_controller.api.replies import Command, audit, change, decode, document, prepared_change, query
from covey_controller.calls import Call
from covey_core.commands import secrets
from covey_core.reports import secrets as reports
from covey_core.secrets import SecretEdit
from covey_core.state import Records, Transaction
from covey_proto import client_pb2 as pb


@prepared_change("EditSecret")
async def edit_secret(call: Call, request: pb.SecretRequest) -> Command:
    edit = decode(request.edit, SecretEdit)
    return lambda tx: [secrets.edit_as_user(tx, call.runtime.vault, request.secret, edit)]


@change("GrantSecret")
def grant_secret(tx: Transaction, request: pb.GrantRequest) -> None:
    secrets.grant_as_user(tx, request.secret, request.applications, request.granted)


@query("ListSecrets")
def list_secrets(records: Records, request: pb.NameRequest) -> object:
    return reports.list_secrets(records, request.name)


@rpc("Client.ShowSecret", reader)
async def show_secret(call: Call, request: pb.ShowSecretRequest) -> pb.Document:
    if request.reveal:
        require(call, "admin", request.model)
        await audit(call, f"reveal secret {request.secret}")
    records, vault = call.runtime.model(request.model).records, call.runtime.vault
    return document(reports.show_secret(records, vault, request.secret, request.revision, request.reveal))
