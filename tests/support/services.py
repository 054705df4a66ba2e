"""TOSCA services made for one test, and a model in memory that runs them."""

import tempfile
from pathlib import Path

import msgspec
import yaml
from tests.support.world import VAULT, World

from covey_controller.services.commands import Services, run_info
from covey_controller.stacks.changes import Stacks, load
from covey_core.cloud import Hardware
from covey_core.commands import inventory, machines, storage, tasks
from covey_core.plan import plan
from covey_core.records import Machine, Stack, StackResource, StackRun, Storage, Task
from covey_core.stacks import scripts
from covey_core.stacks.parts import unseal
from covey_core.stacks.specs import Goal, Order, Results, StackDeployment
from covey_formats.tosca.inventory import declared
from covey_formats.validation import gather_service, with_service

TYPES = """
interface_types:
  Care:
    operations: {backup: {}}
    notifications: {down: {}, load: {}}
node_types:
  App:
    derived_from: SoftwareComponent
    properties: {port: {type: integer, default: 80}}
    attributes: {token_of_work: {type: string}, load: {type: integer, default: 0}}
    capabilities: {endpoint: Endpoint}
    requirements:
      - peer: {capability: Endpoint, relationship: Uses, count_range: [0, UNBOUNDED]}
    interfaces:
      Standard:
        operations:
          create: step.sh
          configure:
            implementation: step.sh
            inputs: {port: {type: integer, default: {$get_property: [SELF, port]}}}
          start: step.sh
          stop: step.sh
          delete: step.sh
      Care:
        type: Care
        operations: {backup: step.sh}
        notifications: {load: {outputs: {percent: [SELF, load]}}}
  Box:
    derived_from: Compute
    properties: {rack: {type: string, required: false}}
    attributes: {ram: {type: Size}}
relationship_types:
  Uses:
    derived_from: ConnectsTo
    interfaces:
      Configure:
        operations: {pre_configure_source: step.sh, add_target: step.sh, remove_target: step.sh}
data_types:
  Size: {derived_from: scalar, units: {B: 1}, prefixes: {"": 1, M: 1000000, G: 1000000000}}
"""


def service(folder, nodes, name="service.yaml", imports=(), **sections):
    """`nodes` and each section are YAML text or plain data."""
    head = "tosca_definitions_version: tosca_2_0\nimports: [profile: 'covey:1.0']"
    (folder / "types.yaml").write_text(head + TYPES)
    (folder / "step.sh").write_text("true\n")
    given = {"node_templates": nodes, **sections}
    top = {key: yaml.safe_load(one) if isinstance(one, str) else one for key, one in given.items()}
    document = {
        "tosca_definitions_version": "tosca_2_0",
        "imports": ["types.yaml", *imports],
        "service_template": top,
    }
    (folder / name).write_text(yaml.safe_dump(document, sort_keys=False))
    return folder / name


class ServiceWorld(World):
    """Its cloud and agents do what they are asked at once, and note each operation as "PATH OPERATION"."""

    def __init__(self):
        super().__init__()
        self._folder = tempfile.TemporaryDirectory()
        self.folder, self.ran, self.envs = Path(self._folder.name), [], {}
        self.result = lambda what, env: {"return-code": 0}

    def stock(self, nodes, bound=True):
        found = with_service(service(self.folder, nodes, "inventory.yaml"), declared)
        for node in found:
            machine = self.run(machines.add_machines, 1)[0] if bound else ""
            self.run(inventory.add_inventory, [msgspec.structs.replace(node, machine=machine)])
        self.tick()

    def change(self, nodes, name="s", parameters={}, goal=None, **sections):  # noqa: B006
        path = nodes if isinstance(nodes, Path) else service(self.folder, nodes, **sections)
        self.now += 1
        spec = StackDeployment(name, gather_service(path, parameters)[0], fate="destroy")
        return lambda tx: Stacks(tx, VAULT).deploy(spec, goal or Goal())

    def deploy(self, *given, **more):
        """Returns the operations that it ran."""
        return self.do(self.change(*given, **more))

    def plan(self, *given, **more):
        changes = self.run(plan, self.change(*given, **more)).changes
        return {change.name.removeprefix("s/"): (change.action, *change.details) for change in changes}

    def remove(self, name="s", force=False):
        return self.do(lambda tx: Stacks(tx, VAULT).remove(name, "destroy", force))

    def command(self, name, *given):
        return self.do(lambda tx: getattr(Services(Stacks(tx, VAULT)), name)(*given))

    def notify(self, node, name, **values):
        return self.command("notify", Order(f"s/{node}", name, values))

    def last_run(self):
        return run_info(
            self.records, VAULT, max((one.id for one in self.records.all(StackRun)), key=int), True
        )

    def do(self, command):
        self.ran = []
        self.run(command)
        self.settle()
        return self.ran

    def settle(self):
        for _ in range(200):
            if not self.tick():
                return
        raise AssertionError([one.waiting for one in self.records.all(Stack)])

    def tick(self):
        records = self.records
        for held in records.all(Storage):
            if held.location and not held.leaving:
                self.run(storage.record_cloud, held.id, volume=held.creation, source="/source")
            elif held.machine and not held.location:
                self.run(storage.record_cloud, held.id, machine="", source="")
            elif held.fate:
                records.drop(Storage, held.id)
        self.provision_machines()
        for machine in records.all(Machine):
            self.run(machines.record_growth, machine.id, machine.growth)
            sizes = records.need(Machine, machine.id).constraints
            has = Hardware(sizes.get("cores", 2), sizes.get("mem", 4096) << 20, 1 << 35)
            self.run(machines.record_hardware, machine.id, has)
        for task in [task for task in records.all(Task) if task.open_on]:
            self._execute(task)
        self.now += 1
        for stack in records.all(Stack):
            if stack.phase:
                self.run(lambda tx, name=stack.id: Stacks(tx, VAULT).advance(name))
            self.run(lambda tx, name=stack.id: Services(Stacks(tx, VAULT)).advance(name))
        return any(one.phase or records.has(StackRun, "open_in", one.id) for one in records.all(Stack))

    def status(self, name="s"):
        stack = self.records.need(Stack, name)
        return ": ".join(filter(None, (stack.status, stack.failure, stack.leftover)))

    def outputs(self, name="s"):
        return load(self.records, VAULT, name, "results", Results).levels[""].outputs

    def resources(self, name="s"):
        return {one.path: one for one in self.records.find(StackResource, "stack", name)}

    def _execute(self, task):
        resource = self.records.need(StackResource, task.step)
        data = unseal(VAULT, resource.sealed_as, resource.sealed, list)[1]
        env = scripts.script_for(self.records, VAULT, task.id, task.machine).get("env", {})
        label = data.get("running", ["unmount"])[0].split()
        what = f"{resource.path} {'(run)' if label[0] == 'run' else label[0]}"
        self.ran.append(what)
        self.envs[what] = env
        self.run(tasks.report_task, task.id, "completed", "", 0)
        self.run(scripts.note_result, VAULT, task, self.result(what, env))
