"""The addresses at which the journal can reach the server that keeps history."""

import ipaddress
import socket

from psycopg.conninfo import conninfo_to_dict

from ..backend import server
from ..jsontext import Json

_TLS_KEYS = ("sslmode", "sslrootcert", "sslcrl")
_WILDCARDS = {"*": ["127.0.0.1", "::1"], "localhost": ["127.0.0.1", "::1"], "0.0.0.0": ["127.0.0.1"], "::": ["::1"]}


def _listed(setting: str) -> list[str]:
    return [item.strip().strip('"') for item in setting.split(",") if item.strip()]


def _addresses(host: str, port: str) -> list[Json]:
    """Resolved here, since psycopg would start a Python thread for a host name."""
    if host.startswith(("/", "@")):
        return [{"host": host, "port": port}]
    try:
        found = [str(ipaddress.ip_address(host))]
    except ValueError:
        try:
            found = [str(info[4][0]) for info in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]
        except OSError:
            found = []
    return [{"host": host, "hostaddr": address, "port": port} for address in found]


def local() -> list[Json]:
    hosts = _listed(server.setting("unix_socket_directories"))
    for address in _listed(server.setting("listen_addresses")):
        hosts += _WILDCARDS.get(address, [address])
    port = server.setting("port")
    # This is the same machine, so TLS would cost time and protect nothing, unless pg_hba.conf insists.
    return [route | {"sslmode": "allow"} for host in hosts for route in _addresses(host, port)]


def primary(conninfo: str) -> list[Json]:
    upstream = conninfo_to_dict(conninfo)
    hosts = _listed(str(upstream.get("host") or upstream.get("hostaddr") or "")) or _listed(
        server.setting("unix_socket_directories")
    )
    ports = _listed(str(upstream.get("port") or "5432"))
    tls = {key: upstream[key] for key in _TLS_KEYS if key in upstream}
    return [
        route | tls for place, host in enumerate(hosts) for route in _addresses(host, ports[min(place, len(ports) - 1)])
    ]


def candidates(login: Json, on_standby: bool) -> list[Json]:
    if on_standby:
        return primary(server.setting("primary_conninfo")) + (primary(login["primary"]) if "primary" in login else [])
    # The way that `install` proved comes first.
    return sorted(local(), key=lambda route: route["host"] != login.get("host"))
