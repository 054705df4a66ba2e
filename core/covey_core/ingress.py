"""What a machine's firewall should let in."""

from covey_core.cloud import Ingress
from covey_core.containers import in_lxd
from covey_core.names import application_of
from covey_core.records import Application, Machine, UnitStatus
from covey_core.state import Records


def wanted_ingress(records: Records, machine: str) -> tuple[Ingress, ...]:
    """As in Juju, an endpoint that is exposed by name takes no CIDRs from the rule for all endpoints.

    A host lets in what its containers do, since they are reached through it.
    """
    guests = (guest for guest in records.find(Machine, "host", machine) if in_lxd(records, guest))
    rules = {rule for guest in guests for rule in wanted_ingress(records, guest.id)}
    rules.update(rule for own in records.find(Machine, "id", machine) for rule in own.openings)
    for status in records.find(UnitStatus, "machine", machine):
        exposure = records.need(Application, application_of(status.id)).exposure
        for port in status.ports:
            if port.endpoint == "*":
                cidrs = [cidr for each in exposure.values() for cidr in each]
            else:
                cidrs = list(exposure.get(port.endpoint, exposure.get("", ())))
            rules.update(Ingress(port.range, cidr) for cidr in cidrs)
    return tuple(sorted(rules))
