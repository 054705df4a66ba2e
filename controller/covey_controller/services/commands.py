"""The commands on a service that is deployed.

Runs take their turns in order, between changes to the stack.
"""

from msgspec.structs import replace

from covey_controller.services.export import resolved_template
from covey_controller.services.functions import Reader
from covey_controller.services.graph import Vertex
from covey_controller.services.jobs import find_member, set_attribute
from covey_controller.services.policies import bounds, set_off
from covey_controller.services.runs import Player, Progress
from covey_controller.services.walk import ServiceWalk
from covey_controller.stacks.changes import Stacks, load
from covey_core import limits
from covey_core.commands.counters import take_number
from covey_core.documents.stacks import OperationResult, RunInfo
from covey_core.errors import Denied, Invalid, NotFound, Refused, suggest
from covey_core.lookups import in_order
from covey_core.records import InventoryNode, Receipt, Stack, StackResource, StackRun
from covey_core.records.services import RunState
from covey_core.secrets import Vault
from covey_core.stacks.convergence import MASK
from covey_core.stacks.parts import Pending, seal, unseal
from covey_core.stacks.specs import Goal, Order, Results, Scaling
from covey_core.state import Records, Transaction


class Services:
    def __init__(self, stacks: Stacks) -> None:
        self._stacks, self._tx, self._vault = stacks, stacks.tx, stacks.vault

    def open(self, path: str) -> tuple[ServiceWalk, str]:
        """The service that a path is in, and the rest of the path."""
        name, _, inside = path.strip("/").partition("/")
        stack = self._tx.need(Stack, name)
        goal = load(self._tx, self._vault, name, "goal", Goal)
        if not (goal and goal.files and goal.files.language == "tosca"):
            raise Refused(f'stack "{name}" is not a TOSCA service that is deployed')
        return ServiceWalk(self._stacks.converge(stack, goal), is_frozen=True), inside

    def export(self, path: str) -> str:
        walk, inside = self.open(path)
        if walk.run.stack.phase == "building":
            raise Refused(
                f'stack "{walk.run.stack.id}" is {walk.run.stack.status}; export it when that is over'
            )
        return resolved_template(walk.topology, inside)

    def scale(self, spec: Scaling) -> None:
        walk, inside = self.open(spec.path)
        topology, (above, _, name) = walk.topology, inside.rpartition("/")
        scope = next((scope for scope in topology.scopes if scope.path == above), None)
        if not scope or name not in scope.service.nodes:
            raise NotFound(
                f'there is no node template "{inside}"{suggest(name, scope.service.nodes if scope else ())}'
            )
        least, most = bounds(topology, scope, name)
        if not least <= spec.count <= most:
            raise Refused(
                f'"{inside}" may have {least} to {most} instances'
                if spec.count > most
                else f'"{inside}" needs at least {least} instances'
            )
        sizes = walk.run.goal.sizes | {inside: (topology.template_count(scope, name), spec.count)}
        self._stacks.check_idle(walk.run.stack)
        self._stacks.begin(walk.run.stack, replace(walk.run.goal, sizes=sizes), spec.fate)

    def start(self, order: Order) -> str:
        """Returns the run's id. What is wrong with the order is refused here."""
        walk, inside = self.open(order.path)
        progress = Progress(replace(order, path=inside))
        trial = Transaction(self._tx, self._tx.now, self._tx.new_id)
        trial.is_trial = True
        try:
            if not walk.run.stack.phase and not self._tx.has(StackRun, "open_in", walk.run.stack.id):
                tried = Services(Stacks(trial, self._vault)).open(order.path)[0]
                Player(tried, "", Progress(progress.order)).play()
        finally:
            trial.undo()
        what = f"the workflow {order.name}" if order.is_workflow else f"{order.name} of {inside}"
        return self._queue(walk.run.stack.id, what, progress)

    def notify(self, order: Order) -> list[str]:
        """Returns what it has set off."""
        walk, inside = self.open(order.path)
        return self._notify(walk, walk.topology.find(inside), order)

    def notify_from(self, machine: str, node: str, request: str, order: Order) -> None:
        """Only a machine that the node's operations run on may. One that is sent twice counts once."""
        tx, resource = self._tx, self._tx.need(StackResource, node)
        if tx.get(Receipt, receipt := f"notify {machine} {request}"):
            return
        walk, _ = self.open(resource.stack)
        vertex = walk.topology.vertices.get(resource.path)
        sites = [vertex.site] if vertex and vertex.site else walk.run.at(":machine")
        if not vertex or vertex.part.id != node or all(site.record.physical != machine for site in sites):
            raise Denied("this machine has no such node")
        tx.put(Receipt(id=receipt, time=tx.now))
        self._notify(walk, [vertex], order)

    def advance(self, name: str) -> None:
        tx = self._tx
        while (
            (stack := tx.get(Stack, name))
            and not stack.phase
            and (runs := tx.find(StackRun, "open_in", name))
        ):
            run = in_order(runs)[0]
            progress = unseal(self._vault, run.sealed_as, run.sealed, Progress)
            state, message = self._play(run, progress)
            self._store(replace(run, state=state, message=message), progress)
            if state == "running" and not progress.change:
                return
            if state != "running":
                self._stacks.tell(
                    name, "", f"RUN_{state.upper()}", ": ".join(filter(None, (run.what, message)))
                )
                ended = [one for one in in_order(tx.find(StackRun, "stack", name)) if not one.open_in]
                for old in ended[: -limits.FINISHED_RUNS]:
                    tx.drop(StackRun, old.id)

    def _play(self, run: StackRun, progress: Progress) -> tuple[RunState, str]:
        walk = None
        try:
            walk = self.open(run.stack)[0]
            try:
                goal = Player(walk, run.id, progress).play()
            finally:
                self._save(walk)
            if not goal:
                return "completed", ""
            attempt = Transaction(self._tx, self._tx.now, self._tx.new_id)
            try:
                Stacks(attempt, self._vault).begin(walk.run.stack, goal)
            finally:
                attempt.undo()
            self._stacks.begin(walk.run.stack, goal)
        except Pending:
            pass
        except Exception as error:  # whatever it is, the run must end
            return "failed", walk.run.scrub(str(error)) if walk else str(error)
        return "running", ""

    def _notify(self, walk: ServiceWalk, vertices: list[Vertex], order: Order) -> list[str]:
        started, stack = [], walk.run.stack.id
        for vertex in vertices:
            interface, name = event = find_member(vertex.entity, order.name, "notification")
            notification = vertex.entity.interfaces[interface].notifications[name]
            if notification.implementation:
                raise Refused(
                    f"{order.name} has an implementation, which Covey does not run; start it in an operation"
                )
            for key, value in order.values.items():
                if not notification.outputs.get(key):
                    raise Invalid(f'{order.name} has no output "{key}"{suggest(key, notification.outputs)}')
                holder, attribute = set_attribute(
                    Reader(walk.topology, True), vertex, notification.outputs[key], value
                )
                if isinstance(holder, Vertex) and "." not in attribute:
                    self._share(holder, attribute)
            walk.run.tell(vertex.path, "NOTIFIED", f"{interface}.{name}")
            for number, policy, trigger in set_off(Reader(walk.topology, is_live=True), vertex, event):
                scales = any(one.subject.startswith("scale_") for one in policy.triggers[trigger].action)
                what = f"the trigger {trigger} of {policy.name}" + f", for {vertex.path}" * (not scales)
                if all(one.what != what for one in self._tx.find(StackRun, "open_in", stack)):
                    self._queue(stack, what, Progress(Order(vertex.path, trigger), number))
                    started.append(what)
        self._save(walk)
        return started

    def _share(self, vertex: Vertex, attribute: str) -> None:
        """What is said of a declared node goes to the inventory, for every service to see."""
        if vertex.stock and (node := self._tx.get(InventoryNode, vertex.stock.id)):
            noted = {attribute: vertex.part.data["attributes"].pop(attribute)}
            self._tx.put(replace(node, attributes=node.attributes | noted))
            vertex.stock = replace(vertex.stock, attributes=vertex.stock.attributes | noted)

    def _save(self, walk: ServiceWalk) -> None:
        run = walk.run
        run.save()
        if not run.stack.phase and (old := load(self._tx, self._vault, run.stack.id, "results", Results)):
            self._stacks.store(
                run.stack.id, "results", Results(walk.levels(), old.has_secrets or bool(run.secrets()))
            )

    def _queue(self, stack: str, what: str, progress: Progress) -> str:
        if len(self._tx.find(StackRun, "open_in", stack)) >= limits.QUEUED_RUNS:
            raise Refused(
                f'stack "{stack}" has {limits.QUEUED_RUNS} runs waiting; try again when some have ended'
            )
        run = StackRun(id=str(take_number(self._tx, "stack-run") + 1), stack=stack, what=what)
        self._store(run, progress)
        return run.id

    def _store(self, run: StackRun, progress: Progress) -> None:
        self._tx.put(replace(run, sealed=seal(self._vault, run.sealed_as, progress)))


def run_info(records: Records, vault: Vault, id: str, is_admin: bool) -> RunInfo:
    """A secret may have gone into anything that it gave."""
    run = records.need(StackRun, id)
    progress, results = (
        unseal(vault, run.sealed_as, run.sealed, Progress),
        load(records, vault, run.stack, "results", Results),
    )
    if is_admin or not (results and results.has_secrets):
        return RunInfo(run.id, run.what, run.state, run.message, progress.results, progress.outputs)
    masked = [
        OperationResult(one.node, one.operation, dict.fromkeys(one.outputs, MASK)) for one in progress.results
    ]
    return RunInfo(run.id, run.what, run.state, run.message, masked, dict.fromkeys(progress.outputs, MASK))
