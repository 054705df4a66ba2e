"""Which containers are made by the LXD of their host, and not by their cloud."""

from covey_core.records import Machine, Model
from covey_core.state import Records


def needs_lxd(records: Records, host: str) -> bool:
    """`host` is empty for a machine that is yet to be made."""
    is_users_own = bool(host) and records.need(Machine, host).role == "manual"
    return is_users_own or not records.only(Model).makes_containers


def in_lxd(records: Records, machine: Machine) -> bool:
    return bool(machine.host) and needs_lxd(records, machine.host)
