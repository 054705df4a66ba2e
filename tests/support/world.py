"""A model in memory, for tests of the pure rules."""

import itertools

from covey_controller.vault import KEY_BYTES, SivVault
from covey_core.charm import Action, Base, CharmMeta, Endpoint, StorageNeed
from covey_core.cloud import Instance
from covey_core.commands import applications, machines, storage
from covey_core.options import Option
from covey_core.records import Machine, Model, Storage
from covey_core.reports.blockers import holders_of
from covey_core.specs import Deployment, StoredCharm
from covey_core.state import Records, Transaction

VAULT = SivVault(bytes(range(KEY_BYTES)))
SIZE = {"size": Option("int", 1)}
BACKUP = {"properties": {"level": {"type": "integer", "default": 3}}, "additionalProperties": False}

CHARMS = {
    "db": CharmMeta(
        "db",
        {
            "db": Endpoint("provider", "sql"),
            "admin": Endpoint("provider", "sql-admin"),
            "ring": Endpoint("peer", "ring"),
        },
        options=SIZE,
        actions={"backup": Action(schema=BACKUP)},
    ),
    "web": CharmMeta("web", {"db": Endpoint("requirer", "sql", limit=1)}, options=SIZE),
    "spy": CharmMeta("spy", {"host": Endpoint("requirer", "juju-info")}, options=SIZE),
    "aide": CharmMeta(
        "aide",
        {"host": Endpoint("requirer", "juju-info", scope="container"), "ring": Endpoint("peer", "aides")},
        options=SIZE,
        subordinate=True,
    ),
    "disk": CharmMeta("disk", options=SIZE, storage={"data": StorageNeed("filesystem", most=3)}),
}


def stored(charm, version=""):
    return StoredCharm(f"sha-{charm}{version}", charm)


class World:
    def __init__(self):
        self.records = Records()
        pools = {"local": ("filesystem",)}
        self.records.put(Model(id="uuid", name="test", owner="admin", cloud="local", created=0, pools=pools))
        self.changes = []
        self.listener = lambda change: None
        self.now = 0
        self._ids = map("{:020}".format, itertools.count())

    def run(self, command, *args, **kwargs):
        tx = Transaction(self.records, self.now, self.new_id)
        try:
            result = command(tx, *args, **kwargs)
        except Exception:
            tx.undo()
            raise
        self.changes = tx.changes()
        for change in self.changes:
            self.listener(change)
        return result

    def new_id(self):
        return next(self._ids)

    def deploy(self, charm, **fields):
        return self.run(applications.deploy, Deployment(stored(charm), **fields), CHARMS[charm])

    def snapshot(self):
        return sorted(map(repr, self.records))

    def provision(self):
        """Does what the cloud and new agents would."""
        for held in self.records.all(Storage):
            if held.unit:
                self.run(storage.record_cloud, held.id, volume=held.creation, source=f"/{held.creation}")
            elif held.fate:
                self.records.drop(Storage, held.id)
            else:
                self.run(storage.record_cloud, held.id, machine="", source="")
        self.provision_machines()

    def provision_machines(self):
        for machine in sorted(self.records.all(Machine), key=lambda machine: not machine.host):
            if machine.dying and not holders_of(self.records, machine.id):
                self.run(machines.forget_machine, machine.id)
            elif not machine.instance:
                instance = Instance(
                    machine.id,
                    "test",
                    "host",
                    f"at-{machine.id}",
                    "",
                    "eth0",
                    "",
                    Base("os", "1"),
                    "amd64",
                    1,
                )
                self.run(machines.record_instance, machine.id, instance)
                self.run(machines.enrol, machine.id, f"key-{machine.id}", True)
