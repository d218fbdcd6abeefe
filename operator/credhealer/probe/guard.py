"""Which addresses a kubeconfig may make the operator dial. Whoever writes a Secret chooses them."""

import socket
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

Address = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network

_REFUSED = [
    ip_network(network)
    for network in (
        *("127.0.0.0/8", "::1/128"),  # loopback
        *("0.0.0.0/8", "::/128"),  # unspecified: dialling it reaches this host
        *("169.254.0.0/16", "fe80::/10"),  # link-local, where clouds serve a node's credentials
        "fd00:ec2::/32",  # where AWS serves them over IPv6
        *("224.0.0.0/4", "ff00::/8"),  # multicast
    )
]
# IPv4-mapped and NAT64 addresses reach the IPv4 address in their last four bytes.
_CARRY_IPV4 = [ip_network("::ffff:0:0/96"), ip_network("64:ff9b::/96")]


def permitted(address: Address, allowed: Sequence[Network]) -> bool:
    if any(address in network for network in _CARRY_IPV4):
        address = IPv4Address(address.packed[-4:])
    return any(address in network for network in allowed) or not any(address in each for each in _REFUSED)


def evident_address(host: str) -> Address | None:
    """Returns the IP address that a host denotes without DNS, in any notation a proxy accepts, or None."""
    name = host.rstrip(".")
    if name == "localhost" or name.endswith(".localhost"):
        return IPv4Address("127.0.0.1")
    try:
        return ip_address(name) if ":" in name else IPv4Address(socket.inet_aton(name))
    except (OSError, ValueError):
        return None
