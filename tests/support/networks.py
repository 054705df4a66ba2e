"""Resources for templates with networks of their own."""

from tests.support.stacks import ref, server


def neutron(kind, **properties):
    return f"OS::Neutron::{kind}", properties


def routed(cidr="10.8.0.0/24", **subnet):
    """A network with a way out."""
    return {
        "net": neutron("Net", name="inside"),
        "subnet": neutron("Subnet", network=ref("net"), cidr=cidr, **subnet),
        "router": neutron("Router", external_gateway_info={"network": "public"}),
        "joint": neutron("RouterInterface", router=ref("router"), subnet=ref("subnet")),
    }


def reachable():
    """A server on a port of that network, with a floating address."""
    return {
        "port": neutron("Port", network=ref("net"), fixed_ips=[{"ip_address": "10.8.0.9"}]),
        "web": server(networks=[{"port": ref("port")}]),
        "address": neutron("FloatingIP", floating_network="public"),
        "tie": neutron("FloatingIPAssociation", floatingip_id=ref("address"), port_id=ref("port")),
    }
