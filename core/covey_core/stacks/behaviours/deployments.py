"""Software configs, and the deployments that have a server's agent apply them."""

import hashlib
from collections.abc import Collection
from email.mime.multipart import MIMEMultipart
from email.mime.text import MIMEText
from shlex import quote
from typing import Any

import msgspec

from covey_core import limits
from covey_core.errors import CoveyError, Invalid
from covey_core.stacks import scripts
from covey_core.stacks.behaviours.servers import CONFIGS, SERVERS, machine_of
from covey_core.stacks.parts import Behaviour, Part, Pending, behaviour
from covey_core.stacks.specs import Script
from covey_core.stacks.user_data import CLOUD_CONFIG

_UNGROUPED = (None, "Heat::Ungrouped", "os-apply-config")
_RESPONSE = "response"
_STANDARD = {"deploy_stdout": "stdout", "deploy_stderr": "stderr", "deploy_status_code": "return-code"}
_DELETE_SECONDS = 600
_HOOK = """#!/bin/sh
hook=/var/lib/heat-config/hooks/{group}
[ -x "$hook" ] || {{ echo "the server has no $hook, which this config's group needs" >&2; exit 127; }}
printf %s {request} | "$hook" >"$heat_outputs_path.response"
"""
_WRITE = """#!/bin/sh
mkdir -p -m 700 /var/lib/heat-config/deployed &&
    printf %s {content} >/var/lib/heat-config/deployed/{name}.json
"""


def _text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else msgspec.json.encode(value).decode()


@behaviour("OS::Heat::SoftwareConfig", "OS::Heat::StructuredConfig")
class Config(Behaviour):
    def must_replace(self, part: Part, properties: dict[str, Any], changed: Collection[str]) -> bool:
        return True  # so that whatever names it changes too

    def attribute(self, part: Part, name: str) -> Any:
        return part.properties.get("config") or ""


@behaviour("OS::Heat::CloudConfig")
class CloudConfig(Config):
    def attribute(self, part: Part, name: str) -> str:
        return f"{CLOUD_CONFIG}\n{_text(part.properties.get('cloud_config') or {})}\n"


@behaviour("OS::Heat::MultipartMime")
class Multipart(Config):
    def attribute(self, part: Part, name: str) -> str:
        archive = MIMEMultipart(boundary=part.id)
        for one in part.properties.get("parts") or ():
            text = one["config"]
            if part.run.has(text):
                config = part.run.find(part, text, "config", CONFIGS)
                text = _text(config.behaviour.attribute(config, "config"))
            kind = (
                "cloud-config"
                if text.startswith(CLOUD_CONFIG)
                else "x-shellscript"
                if text.startswith("#!")
                else "plain"
            )
            archive.attach(MIMEText(text, one.get("subtype") or kind, "utf-8"))
        return archive.as_string()


@behaviour("OS::Heat::SoftwareDeployment", "OS::Heat::StructuredDeployment")
class Deployment(Behaviour):
    replaced_by = ("server",)

    def must_replace(self, part: Part, properties: dict[str, Any], changed: Collection[str]) -> bool:
        old, new = (one.get("input_values") or {} for one in (part.properties, properties))
        inputs = (
            one for one in self._config(part, properties).get("inputs") or () if one.get("replace_on_change")
        )
        return "server" in changed or any(old.get(one["name"]) != new.get(one["name"]) for one in inputs)

    def step(self, part: Part) -> None:
        given, data = part.properties, part.data
        server = part.run.claim(part, given["server"], "server", SERVERS)
        config = self._config(part, given)
        if (group := config.get("group")) not in (*_UNGROUPED, "script"):
            part.remark(f"its server must have the hook /var/lib/heat-config/hooks/{group}")
        digest = hashlib.sha256(msgspec.json.encode((config, self._inputs(part, config)))).hexdigest()
        is_retry = data.get("failed_in", part.run.stack.attempt) != part.run.stack.attempt
        if data.get("digest") != digest or is_retry:
            if scripts.is_running(server) and not part.tx.is_trial:
                raise Pending(f"{part.path} waits for the user data of {server.path}")
            action = "UPDATE" if part.record.proven else "CREATE"
            data["digest"] = digest
            data.pop("failed_in", None)
            if action in given["actions"]:
                scripts.start(part, server.record.physical, self._script(part, action))
        if (
            "task" in data
            and given.get("signal_transport") != "NO_SIGNAL"
            and (problem := self._problem(part))
        ):
            data["failed_in"] = part.run.stack.attempt
            raise CoveyError(problem)

    def delete(self, part: Part) -> None:
        given, run = part.properties, part.run
        server = run.find(part, given["server"], "server", SERVERS) if run.has(given["server"]) else None
        machine = machine_of(server) if server else None
        is_due = "DELETE" in given["actions"] and "digest" in part.data and not part.record.retained
        if not is_due or not machine or not machine.public_key or run.stack.forced:
            return scripts.cancel(part)
        if not part.data.get("deleting"):
            part.data["deleting"] = True
            scripts.start(part, machine.id, self._script(part, "DELETE"), _DELETE_SECONDS)
        if problem := self._problem(part):
            run.tell(part.path, "DELETE_FAILED", run.scrub(problem))
        return None

    def attribute(self, part: Part, name: str) -> Any:
        if "task" not in part.data:
            return None
        return part.later("its script") if scripts.is_running(part) else self._outputs(part).get(name)

    def _config(self, part: Part, given: dict[str, Any]) -> dict[str, Any]:
        if not given.get("config") or (part.record.state == "deleting" and not part.run.has(given["config"])):
            return {}
        config = part.run.find(part, given["config"], "config", CONFIGS)
        return config.properties | {"config": config.behaviour.attribute(config, "config")}

    def _inputs(self, part: Part, config: dict[str, Any]) -> dict[str, Any]:
        declared = {one["name"]: one.get("default") for one in config.get("inputs") or ()}
        inputs = declared | (part.properties.get("input_values") or {})
        for name, value in inputs.items():
            if not name or "=" in name or "\0" in name + _text(value):
                raise Invalid(f'the input "{name:.60}" cannot be passed to a script')
        return inputs

    def _script(self, part: Part, action: str) -> Script:
        config = self._config(part, part.properties)
        inputs = self._inputs(part, config) | {
            "deploy_action": action,
            "deploy_server_id": part.properties["server"],
            "deploy_stack_id": f"{part.record.stack}/{part.run.stack.uuid}",
            "deploy_resource_name": part.path.rpartition("/")[2],
        }
        body, group, outputs = config.get("config") or "", config.get("group"), config.get("outputs") or ()
        if part.record.type == "OS::Heat::StructuredDeployment":
            body = _with_inputs(body, part.properties, inputs)
        if group == "script" or (group in _UNGROUPED and isinstance(body, str)):
            text = _text(body).lstrip("\ufeff\r\n")
            env = {name: _text(value) for name, value in inputs.items()}
            return Script(
                text if text.startswith("#!") else f"#!/bin/sh\n{text}",
                env,
                tuple(one["name"] for one in outputs),
            )
        name = part.properties.get("name") or part.id
        if group in _UNGROUPED:
            return Script(_WRITE.format(content=quote(_text(body)), name=quote(name.replace("/", "-"))))
        listed = [{"name": key, "value": value} for key, value in inputs.items()]
        request = config | {
            "id": part.id,
            "name": name,
            "config": body,
            "inputs": listed,
            "options": config.get("options") or {},
        }
        return Script(
            _HOOK.format(group=quote(str(group)), request=quote(_text(request))), outputs=(_RESPONSE,)
        )

    def _outputs(self, part: Part) -> dict[str, Any]:
        result = scripts.result(part)
        outputs: dict[str, Any] = {name: result.get(key, "") for name, key in _STANDARD.items()} | result.get(
            "outputs", {}
        )
        if list(part.data["script"].get("outputs", ())) == [_RESPONSE] and outputs.get(_RESPONSE):
            try:
                outputs |= msgspec.json.decode(outputs.pop(_RESPONSE), type=dict[str, Any])
            except msgspec.DecodeError:
                outputs |= {"deploy_status_code": 1, "deploy_stderr": "its hook did not answer in JSON"}
        return outputs

    def _problem(self, part: Part) -> str:
        outputs = self._outputs(part)
        for one in self._config(part, part.properties).get("outputs") or ():
            if one.get("error_output") and outputs.get(one["name"]):
                said = part.run.scrub(str(outputs[one["name"]]))
                return f"{one['name']}: {said[: limits.FAILURE_LINE_CHARACTERS]}"
        return scripts.complaint(part, outputs["deploy_status_code"], str(outputs["deploy_stderr"]))


def _with_inputs(value: Any, given: dict[str, Any], inputs: dict[str, Any]) -> Any:
    key = given.get("input_key") or "get_input"
    if isinstance(value, dict) and list(value) == [key] and isinstance(value[key], str):
        if value[key] not in inputs and given.get("input_values_validate") == "STRICT":
            raise Invalid(f'its config asks for the input "{value[key]}", which is not given')
        return inputs.get(value[key])
    if isinstance(value, dict):
        return {name: _with_inputs(item, given, inputs) for name, item in value.items()}
    return [_with_inputs(item, given, inputs) for item in value] if isinstance(value, list) else value
