"""Where a TOSCA service runs: on machines of its own, and on those that it borrows from the inventory."""

from collections.abc import Collection
from typing import Any

from msgspec.structs import replace

from covey_core import limits
from covey_core.cloud import Ingress
from covey_core.commands import machines
from covey_core.constraints import spell_constraints
from covey_core.errors import Refused
from covey_core.ports import PortRange
from covey_core.records import Machine
from covey_core.stacks import settings
from covey_core.stacks.behaviours.servers import HOST, MACHINE, Server, machine_of, wait_for
from covey_core.stacks.parts import Behaviour, Part, behaviour


@behaviour(MACHINE)
class OwnMachine(Server):
    """Its properties are `image`, `size` as constraints, and `ports` to open."""

    def must_replace(self, part: Part, properties: dict[str, Any], changed: Collection[str]) -> bool:
        old, new = part.properties["size"], properties["size"]
        if "image" in changed or old.get("arch") != new.get("arch"):
            return True
        raised = {key for key in new if key != "arch" and new[key] > old.get(key, 0)}
        if raised - ({"cores", "mem"} if part.run.goal.resizes else set()):
            raise Refused(
                f"this cloud cannot raise {' and '.join(sorted(raised))} of a running machine, and replacing "
                "it would lose its disk; to allow that, give the node another name"
            )
        return False

    def step(self, part: Part) -> None:
        given = part.properties
        if not machine_of(part):
            image = given["image"]
            own = {image: settings.image(image)} if "@" in image else {}
            mapped = settings.images(part.run.config["image-map"])
            base, by_image = settings.look_up("image", image, mapped if "*" in mapped else own | mapped)
            (id,) = machines.add_machines(part.tx, 1, base=base, constraints=given["size"] | by_image)
            part.tx.put(replace(part.tx.need(Machine, id), stack=part.label))
            part.amend(physical=id)
            part.data["ports"] = []
        machine = part.tx.need(Machine, part.record.physical)
        if not machine.instance:
            raise wait_for(part, f"machine {machine.id}", machine.problem)
        sizes = {key: size for key, size in given["size"].items() if key in ("cores", "mem")}
        _grow(
            part,
            machine,
            {key: size for key, size in sizes.items() if size > machine.constraints.get(key, 0)},
        )

    def openings(self, part: Part) -> tuple[Ingress, ...]:
        return tuple(Ingress(PortRange.parse(port), "0.0.0.0/0") for port in part.properties["ports"])


@behaviour(HOST)
class BorrowedMachine(Behaviour):
    """Its properties are `machine`, and the `size` to which it is to be grown."""

    replaced_by = ("machine",)

    def step(self, part: Part) -> None:
        machine = part.tx.need(Machine, part.properties["machine"])
        if not (has := machine.hardware):
            raise wait_for(part, f"the agent of machine {machine.id}", machine.problem)
        sizes = {"cores": has.cores, "mem": has.ram // limits.MIB}
        lacking = {key: size for key, size in part.properties["size"].items() if size > sizes[key]}
        if lacking and part.record.state != "ready":
            _grow(
                part, machine, {k: size for k, size in lacking.items() if size != machine.constraints.get(k)}
            )
            raise wait_for(
                part, f"machine {machine.id}", f"it still has less than {spell_constraints(lacking)}"
            )

    def delete(self, part: Part) -> None:
        if machine := machine_of(part):
            part.tx.put(replace(machine, growth={}))


def _grow(part: Part, machine: Machine, sizes: dict[str, int]) -> None:
    part.tx.put(replace(machine, growth=sizes))
    if sizes:
        part.remark(f"machine {machine.id} is grown to {spell_constraints(sizes)}")
        raise wait_for(part, f"machine {machine.id} to grow", machine.problem)
