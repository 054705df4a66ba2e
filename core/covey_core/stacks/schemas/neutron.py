"""Firewalls, addresses and networks."""

from covey_core.stacks.schema import Property, ResourceType
from covey_core.stacks.schemas import (
    LIST,
    REQUIRED,
    TEXT,
    attributes,
    choice,
    fixed,
    formatted,
    lacking,
    old_names,
    one_of,
    whole,
)

_ADDRESS = formatted("ip_addr", required=True)
_RULE = {
    "direction": choice("ingress egress", "ingress"),
    "ethertype": choice("IPv4 IPv6", "IPv4"),
    "protocol": TEXT,
    "port_range_min": whole(0, 65_535),
    "port_range_max": whole(0, 65_535),
    "remote_mode": choice("remote_ip_prefix remote_group_id", "remote_ip_prefix"),
    "remote_ip_prefix": formatted("net_cidr"),
    "remote_group_id": TEXT,
    "description": TEXT,
}
_FIXED_IP = {
    "subnet": TEXT,
    "ip_address": formatted("ip_addr", needs="networks"),
    **old_names(subnet_id="subnet"),
}
_PLAIN = lacking("tags", value_specs={}, admin_state_up=True)

TYPES = (
    ResourceType(
        "OS::Neutron::SecurityGroup",
        "Firewall rules for servers",
        {
            "name": TEXT,
            "description": TEXT,
            "rules": Property("list", default=[], schema=_RULE),
            **lacking(stateful=True),
        },
        attributes(),
    ),
    ResourceType(
        "OS::Neutron::Port",
        "A server's place on a network",
        {
            "name": TEXT,
            "security_groups": LIST,
            **fixed(network=REQUIRED, fixed_ips=Property("list", schema=_FIXED_IP)),
            **old_names(network_id="network"),
            **_PLAIN,
            **lacking(
                "dns_name mac_address allowed_address_pairs qos_policy propagate_uplink_status",
                device_id="",
                device_owner="",
                replacement_policy="AUTO",
                port_security_enabled=True,
                no_fixed_ips=False,
                **{"binding:vnic_type": "normal"},
            ),
        },
        attributes(
            "name network_id mac_address",
            "admin_state_up device_id device_owner status tenant_id allowed_address_pairs subnets "
            "port_security_enabled qos_policy_id dns_assignment network propagate_uplink_status",
            fixed_ips="list",
            security_groups="list",
        ),
    ),
    ResourceType(
        "OS::Neutron::FloatingIP",
        "A public address for a port",
        {
            **fixed(floating_network=REQUIRED),
            "port_id": TEXT,
            **old_names(floating_network_id="floating_network"),
            **lacking(
                "floating_subnet fixed_ip_address floating_ip_address dns_name dns_domain", value_specs={}
            ),
        },
        attributes("floating_ip_address fixed_ip_address floating_network_id port_id", "router_id tenant_id"),
    ),
    ResourceType(
        "OS::Neutron::FloatingIPAssociation",
        "Gives a floating address to a port",
        {"floatingip_id": REQUIRED, "port_id": REQUIRED, **lacking("fixed_ip_address")},
        attributes(),
    ),
    ResourceType(
        "OS::Neutron::Net",
        "A private network",
        {
            "name": TEXT,
            **_PLAIN,
            **lacking(
                "tenant_id dhcp_agent_ids qos_policy dns_domain availability_zone_hints",
                shared=False,
                port_security_enabled=True,
            ),
        },
        attributes(
            "name",
            "status subnets admin_state_up tenant_id port_security_enabled mtu qos_policy_id l2_adjacency "
            "segments",
        ),
        needs="networks",
    ),
    ResourceType(
        "OS::Neutron::Subnet",
        "A range of addresses on a network",
        {
            "name": TEXT,
            **fixed(
                network=REQUIRED,
                cidr=formatted("net_cidr"),
                ip_version=Property("integer", default=4, constraints=one_of(4, 6)),
            ),
            "gateway_ip": TEXT,
            "enable_dhcp": Property("boolean", default=True),
            "dns_nameservers": Property("list", default=[]),
            "allocation_pools": Property("list", schema={"start": _ADDRESS, "end": _ADDRESS}),
            **old_names(network_id="network"),
            **lacking(
                "subnetpool prefixlen tenant_id host_routes ipv6_ra_mode ipv6_address_mode segment tags",
                value_specs={},
            ),
        },
        attributes(
            "name network_id cidr gateway_ip",
            "tenant_id host_routes",
            ip_version="integer",
            enable_dhcp="boolean",
            dns_nameservers="list",
            allocation_pools="list",
        ),
        needs="networks",
    ),
    ResourceType(
        "OS::Neutron::Router",
        "Joins subnets to each other and to the outside",
        {
            "name": TEXT,
            "external_gateway_info": Property(
                "map", schema={"network": REQUIRED, **lacking("external_fixed_ips", enable_snat=True)}
            ),
            **_PLAIN,
            **lacking("l3_agent_id l3_agent_ids distributed ha availability_zone_hints tenant_id"),
        },
        attributes("name", "status external_gateway_info admin_state_up tenant_id"),
        needs="networks",
    ),
    ResourceType(
        "OS::Neutron::RouterInterface",
        "Puts a subnet on a router",
        {
            **fixed(router=REQUIRED, subnet=REQUIRED),
            **old_names(router_id="router", subnet_id="subnet"),
            **lacking("port port_id"),
        },
        attributes(),
        needs="networks",
    ),
)
