"""RPCs on the settings of applications, of models, and of models to come."""

from collections.abc import Mapping

from covey_controller.api.access import (
    model_admin,
    model_maker,
    require,
    rpc,
    superuser,
)
from covey_controller.api.replies import Command, change, document, prepared_change, query, run_once
from covey_controller.calls import Call
from covey_core.commands import applications, models
from covey_core.constraints import parse_constraints
from covey_core.lookups import charm_of
from covey_core.model_config import MODEL_OPTIONS, ModelConfig, model_options
from covey_core.options import Value, describe
from covey_core.records import Application, Controller, Model
from covey_core.state import Records, Transaction
from covey_proto import client_pb2 as pb
from covey_proto.values import from_messages


@query("GetConfig")
def get_config(records: Records, request: pb.ConfigRequest) -> object:
    if not request.HasField("application"):
        chosen = records.only(Model).config
        return describe(model_options(chosen), chosen)
    application = records.need(Application, request.application)
    return describe(charm_of(records, application.id).meta.options, application.config)


@prepared_change("SetConfig")
async def set_config(call: Call, request: pb.ConfigRequest) -> Command:
    values = from_messages(request.values)
    if request.HasField("application"):
        return lambda tx: applications.configure(tx, request.application, values, request.reset)
    check_charmhub(call, call.runtime.model(request.model).record.config, values)
    return lambda tx: models.configure_model(tx, values, request.reset, request.keep_unknown_keys)


def check_charmhub(call: Call, present: Mapping[str, Value], values: Mapping[str, Value]) -> None:
    """The controller itself calls that URL."""
    if values.get("charmhub-url", "") not in ("", ModelConfig(present).values["charmhub-url"]):
        require(call, "superuser")


@rpc("Client.GetModelDefaults", model_maker)
async def get_model_defaults(call: Call, request: pb.ConfigRequest) -> pb.Document:
    return document(describe(MODEL_OPTIONS, call.runtime.directory.committed.only(Controller).model_defaults))


@rpc("Client.SetModelDefaults", superuser)
async def set_model_defaults(call: Call, request: pb.ConfigRequest) -> pb.Names:
    def command(directory: Transaction) -> None:
        models.set_model_defaults(directory, from_messages(request.values), request.reset)

    return await run_once(call, request.request_id, command, call.runtime.directory)


@query("GetModelConstraints")
def get_model_constraints(records: Records, request: pb.ModelRequest) -> object:
    return records.only(Model).constraints


@change("SetConstraints")
def set_constraints(tx: Transaction, request: pb.ConstraintsRequest) -> None:
    if request.HasField("application"):
        applications.set_constraints(tx, request.application, parse_constraints(request.constraints))
    else:
        models.set_model_constraints(tx, parse_constraints(request.constraints))


@change("Trust", model_admin)
def trust(tx: Transaction, request: pb.TrustRequest) -> None:
    applications.trust(tx, request.application, request.trusted)


@change("Expose")
def expose(tx: Transaction, request: pb.ExposeRequest) -> None:
    applications.expose(tx, request.application, request.endpoints, request.cidrs)


@change("Unexpose")
def unexpose(tx: Transaction, request: pb.ExposeRequest) -> None:
    applications.unexpose(tx, request.application, request.endpoints)
