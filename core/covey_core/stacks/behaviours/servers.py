"""Servers, each of which is a machine of the model."""

from collections.abc import Collection
from itertools import zip_longest
from typing import Any

from msgspec.structs import replace

from covey_core.cloud import Ingress, Instance
from covey_core.commands import machines, removal
from covey_core.errors import CoveyError, Refused
from covey_core.ingress import wanted_ingress
from covey_core.records import Machine, NetworkObject, Unit
from covey_core.stacks import scripts, settings, user_data
from covey_core.stacks.behaviours import wiring
from covey_core.stacks.parts import LATER, Behaviour, Part, Pending, behaviour
from covey_core.stacks.specs import Script

MACHINE, HOST = "Covey::Machine", "Covey::Host"
SERVERS = "OS::Nova::Server", "AWS::EC2::Instance", MACHINE, HOST
CONFIGS = (
    "OS::Heat::SoftwareConfig",
    "OS::Heat::CloudConfig",
    "OS::Heat::MultipartMime",
    "OS::Heat::StructuredConfig",
)
PATIENCE_SECONDS = 120
"""How long a cloud may go on refusing before the change fails. Throttling and the like pass sooner."""
_NO_ROUTE = (
    "its agent has no route to the controller, so nothing will run on it: "
    "none of its subnets is on a router with an external gateway"
)


def machine_of(server: Part) -> Machine | None:
    machine = server.tx.get(Machine, server.record.physical)
    return machine if machine and not machine.dying else None


def instance_of(server: Part) -> Instance | None:
    return machine.instance if (machine := machine_of(server)) else None


def addresses_of(server: Part) -> list[str]:
    machine = machine_of(server)
    if not machine or not machine.instance:
        return []
    own = [address for port in machine.interfaces for address in wiring.addresses_of(server, port)]
    return own or [machine.instance.address]


def awaited(port: Part) -> str:
    """In a plan, the address of a port that has none until its server runs."""
    return f"{LATER} of {port.path};"


def _check_circle(server: Part, used: object) -> None:
    for port in (server.run.find(server, id, "port", [wiring.PORT]) for id in server.data["ports"]):
        if awaited(port) in str(used):
            raise Refused(
                f'it is given the address of its own port "{port.path}", which on this cloud has none '
                "until the server runs; pass it to a software deployment instead"
            )


def await_cloud(part: Part, one: NetworkObject | None) -> None:
    """A plan goes on, to check the rest."""
    if not one:
        raise wait_for(part, "a subnet", "its network has none yet, or none with its address")
    if not one.settled and not part.tx.is_trial:
        raise wait_for(part, f"its {one.type}", one.problem)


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
        if "networks" in changed and (part.data.get("interfaces") or _entries(part, new)[1]):
            return True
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
        ports = [one for one in part.properties.get("networks") or () if not one["port"]]
        return {"servers": 1, "ports": len(ports) * part.run.model.has_networks}

    def step(self, part: Part) -> None:
        given = self.nova(part.properties)
        part.data["groups"] = list(given.get("security_groups") or ())
        self._connect(part, given)
        _check_circle(part, given)
        machine = machine_of(part) or self._make(part, given)
        notes = {str(key): str(value) for key, value in (given.get("metadata") or {}).items()}
        part.tx.put(replace(machine, annotations=notes | dict.fromkeys(given.get("tags") or (), "")))
        if not machine.instance:
            raise wait_for(part, f"machine {machine.id}", machine.problem)

    def openings(self, part: Part) -> tuple[Ingress, ...]:
        from covey_core.stacks.behaviours.networks import openings_of

        return openings_of(part)

    def settle(self, part: Part) -> None:
        from covey_core.stacks.behaviours.networks import floating_address

        part.amend(remarks=tuple(one for one in part.record.remarks if one != _NO_ROUTE))
        if (ports := part.data.get("interfaces")) and not wiring.keep_route(part, ports):
            part.remark(_NO_ROUTE)
        if machine := machine_of(part):
            if machine.instance and ports and ports[0] in part.data["ports"]:
                instance = replace(machine.instance, public_address=floating_address(part, ports[0]))
                machine = replace(machine, instance=instance)
            part.tx.put(replace(machine, openings=self.openings(part)))
            if machine.instance and machine.ingress != wanted_ingress(part.tx, machine.id):
                raise wait_for(part, "its firewall", machine.problem)

    def delete(self, part: Part) -> None:
        if machine := machine_of(part):
            part.tx.put(replace(machine, stack=""))
            is_in_use = part.tx.has(Unit, "machine", machine.id) or part.tx.has(Machine, "host", machine.id)
            stays = part.is_kept or (is_in_use and not part.run.stack.forced)
            if not stays:  # else it is now the model's own, and goes with its last unit
                removal.remove_machines(part.tx, [machine.id], force=True)
        if (machine := part.tx.get(Machine, part.record.physical)) and machine.dying:
            raise Pending(f"{part.path} waits for machine {machine.id} to be removed")
        wiring.release(part, [id for id in part.data.get("interfaces", ()) if id not in part.data["ports"]])

    def attribute(self, part: Part, name: str) -> Any:
        given = self.nova(part.properties)
        if name == "name":
            return wiring.name_of(part)
        if name == "tags":
            return given.get("tags") or []
        instance = instance_of(part)
        address = instance.address if instance else part.later("its machine")
        listed = _listing(part, address, instance.mac if instance else LATER)
        known: dict[str, Any] = {
            "first_address": address,
            "networks": {network: [one["addr"] for one in each] for network, each in listed.items()},
            "addresses": listed,
            "accessIPv4": instance.reachable_at if instance else LATER,
            "accessIPv6": "",
            "instance_name": instance.id if instance else LATER,
            "availability_zone": instance.zone if instance else LATER,
        }
        return known.get(name, {})

    def _connect(self, part: Part, given: dict[str, Any]) -> None:
        """Notes its networks and ports, and waits for those that it brings itself."""
        if (machine := machine_of(part)) and machine.interfaces:
            return  # it stays where it is, whatever network-map says now
        entries, is_wired = _entries(part, given)
        is_wired = not machine and (is_wired or bool(part.data.get("interfaces")))
        names = [wiring.network_of(part, one) for one in entries]
        ids = [one.get("port") or f"{part.id}/{index}" for index, one in enumerate(entries)]
        if not is_wired and not given.get("networks"):
            known = settings.networks(part.run.config["network-map"])
            names = [name for name in known if name != "*" and known[name] == settings.DEFAULT]
        ports = [one["port"] for one in entries if one.get("port")]
        part.data |= {"networks": names, "ports": ports, "interfaces": ids if is_wired else []}
        part.data["given"] = [one.get("port") for one in entries][: len(names)]
        brought = []
        for id, name, entry in zip(part.data["interfaces"], names, entries, strict=False):
            if id not in ports:
                fixed = {"subnet": entry.get("subnet"), "ip_address": entry.get("fixed_ip")}
                brought.append(wiring.plug(part, id, name, [fixed] if any(fixed.values()) else []))
        for port in brought:
            await_cloud(part, port)

    def _make(self, part: Part, given: dict[str, Any]) -> Machine:
        config, image = part.run.config, given.get("image") or settings.DEFAULT
        own = {image: settings.image(image)} if "@" in image else {}
        base, by_image = settings.look_up("image", image, own | settings.images(config["image-map"]))
        size = settings.look_up(
            "flavor", given.get("flavor") or settings.DEFAULT, settings.flavors(config["flavor-map"])
        )
        zone = {"zones": [given["availability_zone"]]} if given.get("availability_zone") else {}
        constraints, ports = {**size, **by_image, **zone}, tuple(part.data["interfaces"])
        for other in (one for port in ports for one in part.tx.find(Machine, "interfaces", port)):
            if not other.dying:
                raise Refused(
                    f"its port is held by machine {other.id}, and what is replaced stays until the change "
                    "has succeeded; give it a port under another name, or drop that server first"
                )
            part.later(f"machine {other.id} to give up its port")
        if ports and (ports[0] in part.data["ports"] or part.run.has(part.data["networks"][0])):
            constraints["allocate-public-ip"] = False  # there, that is for the template to say
        (id,) = machines.add_machines(part.tx, 1, base=base, constraints=constraints)
        part.tx.put(machine := replace(part.tx.need(Machine, id), stack=part.label, interfaces=ports))
        part.amend(physical=id)
        if script := self._first_script(part, given):
            scripts.start(part, id, Script(script))
        return machine

    def _first_script(self, part: Part, given: dict[str, Any]) -> str:
        text, keys = given.get("user_data") or "", []
        for config in (one for one in part.run.of_type(*CONFIGS) if one.id == text):
            text = config.behaviour.attribute(config, "config")
        _check_circle(part, text)
        if name := given.get("key_name"):
            if pair := part.run.named(part, name, "OS::Nova::KeyPair"):
                keys = [pair.data["public_key"]]
            else:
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


def _entries(server: Part, given: dict[str, Any]) -> tuple[list[dict[str, Any]], bool]:
    """Its `networks`, and whether they ask for more than the cloud's usual one, so that each is a port."""

    def is_usual(entry: dict[str, Any]) -> bool:
        name = wiring.network_of(server, entry)
        is_plain = not any(entry.get(key) for key in ("port", "subnet", "fixed_ip"))
        return is_plain and not server.run.has(name) and not wiring.mapped(server, name)

    entries = given.get("networks") or [{}]
    unusual = [one for one in entries if not is_usual(one)]  # which checks every name
    return entries, bool(unusual) and server.run.model.has_networks


def _listing(server: Part, address: str, mac: str) -> dict[str, list[dict[str, Any]]]:
    """Its addresses by network. As in Heat, a stack's own is there by name and by reference."""
    found: dict[str, list[dict[str, Any]]] = {}
    ports, given = server.data.get("interfaces", ()), server.data.get("given", ())
    for network, port, named in zip_longest(server.data["networks"], ports, given):
        facts = one.facts if (one := server.tx.get(NetworkObject, port)) else None
        listed = [
            {
                "addr": each,
                "version": 6 if ":" in each else 4,
                "OS-EXT-IPS:type": "fixed",
                "OS-EXT-IPS-MAC:mac_addr": facts.mac if facts else mac,
                "port": named or port or f"{server.id}/{network}",
            }
            for each in (facts.addresses if facts else [address])
        ]
        own = [server.run.find(server, network, "network", [wiring.NET])] if server.run.has(network) else []
        for name in (*map(wiring.name_of, own), network):
            found[name] = [*found.get(name, ()), *listed] if port else listed
    return found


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
