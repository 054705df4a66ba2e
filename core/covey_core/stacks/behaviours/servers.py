"""Servers, each of which is a machine of the model."""

from collections.abc import Collection
from typing import Any

from msgspec.structs import replace

from covey_core.cloud import Instance
from covey_core.commands import machines, removal
from covey_core.errors import CoveyError, Refused
from covey_core.ingress import wanted_ingress
from covey_core.records import Machine, Unit
from covey_core.stacks import scripts, settings, user_data
from covey_core.stacks.parts import LATER, Behaviour, Part, Pending, behaviour
from covey_core.stacks.specs import Script

SERVERS = "OS::Nova::Server", "AWS::EC2::Instance"
CONFIGS = (
    "OS::Heat::SoftwareConfig",
    "OS::Heat::CloudConfig",
    "OS::Heat::MultipartMime",
    "OS::Heat::StructuredConfig",
)
PATIENCE_SECONDS = 120
"""How long a cloud may go on refusing before the change fails. Throttling and the like pass sooner."""


def machine_of(server: Part) -> Machine | None:
    machine = server.tx.get(Machine, server.record.physical)
    return machine if machine and not machine.dying else None


def instance_of(server: Part) -> Instance | None:
    return machine.instance if (machine := machine_of(server)) else None


def wait_for(part: Part, what: str, problem: str) -> Pending:
    if problem and part.tx.now > part.record.since + PATIENCE_SECONDS:
        raise CoveyError(problem)
    if problem:
        part.run.wake_at(part.record.since + PATIENCE_SECONDS + 1)
    return Pending(f"{part.path} waits for {what}" + (problem and f": {problem}"))


@behaviour("OS::Nova::Server")
class Server(Behaviour):
    def nova(self, properties: dict[str, Any]) -> dict[str, Any]:
        return properties

    def must_replace(self, part: Part, properties: dict[str, Any], changed: Collection[str]) -> bool:
        old, new = self.nova(part.properties), self.nova(properties)
        kept = ("user_data",) if new.get("user_data_update_policy") == "IGNORE" else ()
        fixed = {"image", "key_name", "availability_zone", "user_data", "admin_pass"}.difference(kept)
        if any(old.get(name) != new.get(name) for name in fixed):
            return True
        if old.get("flavor") != new.get("flavor") and new.get("flavor_update_policy") != "REPLACE":
            raise Refused(
                "Covey cannot resize a server, and replacing it would lose its disk; "
                "to allow that, give it flavor_update_policy: REPLACE"
            )
        return old.get("flavor") != new.get("flavor")

    def is_lost(self, part: Part) -> bool:
        return bool(part.record.physical) and not machine_of(part)

    def usage(self, part: Part) -> dict[str, int]:
        return {"servers": 1}

    def step(self, part: Part) -> None:
        given = self.nova(part.properties)
        part.data["networks"] = self._networks(part, given)
        machine = machine_of(part) or self._make(part, given)
        notes = {str(key): str(value) for key, value in (given.get("metadata") or {}).items()}
        part.tx.put(replace(machine, annotations=notes | dict.fromkeys(given.get("tags") or (), "")))
        if not machine.instance:
            raise wait_for(part, f"machine {machine.id}", machine.problem)

    def settle(self, part: Part) -> None:
        from covey_core.stacks.behaviours.networks import openings_of

        if machine := machine_of(part):
            part.tx.put(replace(machine, openings=openings_of(part)))
            if machine.instance and machine.ingress != wanted_ingress(part.tx, machine.id):
                raise wait_for(part, "its firewall", machine.problem)

    def delete(self, part: Part) -> None:
        if machine := machine_of(part):
            part.tx.put(replace(machine, stack=""))
            is_in_use = part.tx.has(Unit, "machine", machine.id) or part.tx.has(Machine, "host", machine.id)
            if (part.record.retained and part.record.proven) or (is_in_use and not part.run.stack.forced):
                return  # it is now the model's own, and goes with its last unit
            removal.remove_machines(part.tx, [machine.id], force=True)
        if part.tx.get(Machine, part.record.physical):
            raise Pending(f"{part.path} waits for machine {part.record.physical} to be removed")

    def attribute(self, part: Part, name: str) -> Any:
        given = self.nova(part.properties)
        if name == "name":
            return given.get("name") or part.label.replace("/", "-")
        if name == "tags":
            return given.get("tags") or []
        instance = instance_of(part)
        address = instance.address if instance else part.later("its machine")
        listed = {
            "addr": address,
            "version": 4,
            "OS-EXT-IPS:type": "fixed",
            "OS-EXT-IPS-MAC:mac_addr": instance and instance.mac,
        }
        known: dict[str, Any] = {
            "first_address": address,
            "networks": {network: [address] for network in part.data["networks"]},
            "addresses": {network: [listed] for network in part.data["networks"]},
            "accessIPv4": instance.reachable_at if instance else LATER,
            "accessIPv6": "",
            "instance_name": instance.id if instance else LATER,
            "availability_zone": instance.zone if instance else LATER,
        }
        return known.get(name, {})

    def _networks(self, part: Part, given: dict[str, Any]) -> list[str]:
        """Every name leads to the machine's one network. Also notes its security groups and ports."""
        known, names = settings.networks(part.run.config["network-map"]), []
        part.data["groups"], part.data["ports"] = list(given.get("security_groups") or ()), []
        for one in given.get("networks") or ():
            if one.get("port"):
                port = part.run.claim(part, one["port"], "port", ["OS::Neutron::Port"])
                part.data["ports"].append(port.id)
                names.append(port.data["network"])
            else:
                settings.look_up("network", name := one.get("network") or settings.DEFAULT, known)
                names.append(name)
        return names or [name for name in known if name != "*"]

    def _make(self, part: Part, given: dict[str, Any]) -> Machine:
        config, image = part.run.config, given.get("image") or settings.DEFAULT
        own = {image: settings.image(image)} if "@" in image else {}
        base, by_image = settings.look_up("image", image, own | settings.images(config["image-map"]))
        size = settings.look_up(
            "flavor", given.get("flavor") or settings.DEFAULT, settings.flavors(config["flavor-map"])
        )
        zone = {"zones": [given["availability_zone"]]} if given.get("availability_zone") else {}
        (id,) = machines.add_machines(part.tx, 1, base=base, constraints={**size, **by_image, **zone})
        part.tx.put(machine := replace(part.tx.need(Machine, id), stack=part.label))
        part.amend(physical=id)
        if script := self._first_script(part, given):
            scripts.start(part, id, Script(script))
        return machine

    def _first_script(self, part: Part, given: dict[str, Any]) -> str:
        text, keys = given.get("user_data") or "", []
        for config in (one for one in part.run.of_type(*CONFIGS) if one.id == text):
            text = config.behaviour.attribute(config, "config")
        if name := given.get("key_name"):
            keys = [
                one.data["public_key"]
                for one in part.run.of_type("OS::Nova::KeyPair")
                if one.properties["name"] == name
            ]
            if not keys:
                part.remark(f'the key "{name}" is not this stack\'s; those of add-ssh-key stand in for it')
        steps = list(map(user_data.authorise, keys))
        if password := given.get("admin_pass"):
            steps.append(user_data.set_password(password))
        if not steps and not text.strip():
            return ""
        first, _, rest = user_data.as_script("" if text == LATER else text, part.run.read_yaml).partition(
            "\n"
        )
        return "\n".join([first, *steps, rest])


@behaviour("AWS::EC2::Instance")
class Ec2Instance(Server):
    def nova(self, properties: dict[str, Any]) -> dict[str, Any]:
        names = {"ImageId": "image", "InstanceType": "flavor", "KeyName": "key_name", "UserData": "user_data"}
        return {nova: properties.get(name) for name, nova in names.items()} | {
            "availability_zone": properties.get("AvailabilityZone"),
            "security_groups": [
                *(properties.get("SecurityGroups") or ()),
                *(properties.get("SecurityGroupIds") or ()),
            ],
            "metadata": {tag["Key"]: tag["Value"] for tag in properties.get("Tags") or ()},
        }

    def attribute(self, part: Part, name: str) -> Any:
        nova = {"Pri": "first_address", "Pub": "accessIPv4", "Ava": "availability_zone"}
        return super().attribute(part, nova[name[:3]])
