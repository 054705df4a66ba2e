"""RPCs on users, their access, and the audit log."""

import hmac

from covey_controller.api.access import anyone, logged_in, model_admin, require, rpc, superuser
from covey_controller.api.replies import document, run_once
from covey_controller.calls import Call
from covey_controller.pki import fingerprint, proven_key
from covey_core import limits
from covey_core.commands import errands, users
from covey_core.documents.base import iso_time
from covey_core.documents.users import UserInfo
from covey_core.errors import Invalid, NotFound
from covey_core.permissions import offer_subject
from covey_core.records import Model, ModelEntry, Offer, User
from covey_core.records.directory import RenameUser
from covey_core.state import Transaction
from covey_proto import agent_pb2
from covey_proto import client_pb2 as pb


@rpc("Client.AddUser", superuser)
async def add_user(call: Call, request: pb.UserRequest) -> pb.Names:
    # Derived, so that a request sent again gets the same secret, and none is stored.
    seed = f"user {request.name} {call.caller.public_key} {request.request_id}".encode()
    secret = hmac.new(call.runtime.settings.token_key, seed, "sha256").hexdigest()[:32]

    def add(directory: Transaction) -> None:
        if request.reset:
            users.reset_user(directory, request.name, secret)
        else:
            users.add_user(directory, request.name, request.display_name, secret)

    await run_once(call, request.request_id, add, call.runtime.directory)
    return pb.Names(names=[secret])


@rpc("Enrolment.Register", anyone)
async def register(call: Call, request: agent_pb2.RegisterRequest) -> agent_pb2.EnrolReply:
    runtime, key = call.runtime, proven_key(request.signing_request)
    name = await runtime.store.run(
        lambda directory: users.register(directory, request.user, request.secret, fingerprint(key)),
        runtime.directory,
    )
    return agent_pb2.EnrolReply(certificate=runtime.authority.certify(key, name).encode())


@rpc("Client.AbsorbGuest", logged_in)
async def absorb_guest(call: Call, request: pb.ProofRequest) -> pb.Names:
    key = fingerprint(proven_key(request.signing_request, purpose=call.caller.public_key))
    guests = [
        user.id for user in call.runtime.directory.committed.find(User, "public_key", key) if user.is_guest
    ]
    if not guests:  # as with most clients that follow a model, so it is not worth an audit entry
        return pb.Names()

    def absorb(directory: Transaction) -> None:
        users.absorb_guest(directory, call.user.id, key)
        if not directory.get(User, guests[0]):
            _rename_in_models(call, directory, RenameUser(guests[0], call.user.id))

    reply = await run_once(call, request.request_id, absorb, call.runtime.directory)
    await call.runtime.until_errands_are_done()
    return reply


def _rename_in_models(call: Call, directory: Transaction, order: RenameUser) -> None:
    def may_name(uuid: str) -> bool:
        model = call.runtime.models.get(uuid)
        return not model or any(one.user == order.user for one in users.naming_users(model.scope.head))

    errands.send(
        directory, order, (e.id for e in directory.all(ModelEntry) if not e.dormant and may_name(e.id))
    )


@rpc("Client.DisableUser", superuser)
async def disable_user(call: Call, request: pb.UserRequest) -> pb.Names:
    which = request.name, not request.reset
    return await run_once(
        call, request.request_id, lambda tx: users.set_disabled(tx, *which), call.runtime.directory
    )


@rpc("Client.RemoveUser", superuser)
async def remove_user(call: Call, request: pb.UserRequest) -> pb.Names:
    def remove(directory: Transaction) -> None:
        users.remove_user(directory, request.name)
        _rename_in_models(call, directory, RenameUser(request.name, ""))

    reply = await run_once(call, request.request_id, remove, call.runtime.directory)
    await call.runtime.until_errands_are_done()
    return reply


@rpc("Client.ListUsers", logged_in)
async def list_users(call: Call, request: pb.ModelRequest) -> pb.Document:
    everybody = call.runtime.directory.committed.all(User) if call.user.level == "superuser" else [call.user]
    return document(
        [
            UserInfo(
                user.id,
                user.level,
                iso_time(user.created),
                call.runtime.last_connection(user.id),
                bool(user.public_key),
                user.display_name,
                user.disabled,
            )
            for user in sorted(everybody, key=lambda user: user.id)
        ]
    )


@rpc("Client.SetAccess", logged_in)
async def set_access(call: Call, request: pb.AccessRequest) -> pb.Names:
    runtime, subjects = call.runtime, []
    for reference in request.subjects:
        model, _, offer = reference.partition("/")
        entry = runtime.directory.committed.get(ModelEntry, model)
        if not entry or entry.dormant:
            runtime.model(model)  # which says why not
        if not (records := (await runtime.records_of([model], Model, Offer)).get(model)):
            raise NotFound(f"model {model} has just been destroyed")
        require(call, "admin", reference)
        subjects.append(offer_subject(model, records.need(Offer, offer).id) if "/" in reference else model)
        call.subject = model if len(request.subjects) == 1 else ""
    if not subjects:
        require(call, "superuser")

    def command(directory: Transaction) -> None:
        for subject in subjects:
            directory.need(ModelEntry, subject.partition("/")[0])
        for subject in subjects or [""]:
            (users.revoke if request.revoke else users.grant)(directory, request.user, request.level, subject)

    return await run_once(call, request.request_id, command, runtime.directory)


def _auditor(call: Call) -> bool:
    """A superuser may ask after a model that is gone."""
    return call.user.level == "superuser" or model_admin(call)


@rpc("Client.AuditLog", _auditor)
async def audit_log(call: Call, request: pb.AuditRequest) -> pb.Document:
    if not 0 < request.last <= limits.AUDIT_ENTRIES:
        raise Invalid(f"ask for 1 to {limits.AUDIT_ENTRIES} entries")
    entries = [entry async for entry in call.runtime.audit.latest(request.last, request.model, request.user)]
    return document(entries[::-1])


@rpc("Client.GetRoute", logged_in)
async def get_route(call: Call, request: pb.ModelRequest) -> pb.Document:
    return document(call.runtime.route())
