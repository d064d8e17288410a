"""Web services in Java and Node, from public frameworks. Each takes its port as a last argument."""

import socket
from collections.abc import Callable
from typing import NamedTuple

from field import releases
from tools.support import ROOT, TrialError, wait_for

_SOURCES = ROOT / "field/services"


class Service(NamedTuple):
    runtime: str
    command: list[str]
    environment: dict[str, str]


def _tomcat() -> Service:
    path = releases.compiled(
        _SOURCES / "Shop.java", "org.apache.tomcat.embed:tomcat-embed-core:10.1.42"
    )
    return Service("java", ["java", "-Xmx256m", "-cp", path, "Shop"], {})


def _spring() -> Service:
    starter = "org.springframework.boot:spring-boot-starter-webflux:3.4.7"
    path = releases.compiled(_SOURCES / "Catalogue.java", starter)
    return Service("java", ["java", "-Xmx256m", "-cp", path, "shop.Catalogue"], {})


def _express() -> Service:
    modules = str(releases.npm("express", "5.1.0"))
    return Service("node", ["node", str(_SOURCES / "catalogue.js")], {"NODE_PATH": modules})


SERVICES: dict[str, Callable[[], Service]] = {
    "Tomcat": _tomcat,
    "Spring Boot": _spring,
    "Express": _express,
}


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def wait_until_listening(poll: Callable[[], int | None], port: int) -> None:
    def listens() -> bool:
        if (status := poll()) is not None:
            raise TrialError(f"a service ended with status {status}")
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", port))

    wait_for(listens, "a service", 300)
