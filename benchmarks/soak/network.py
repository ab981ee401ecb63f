"""Hosts as network namespaces. None has a way to the machine's own network, or beyond it."""

import os
import signal
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

HUB_ADDRESS = "10.99.0.1"


def _ip(command: str) -> str:
    return subprocess.check_output(["ip", *command.split()], text=True)


@dataclass(frozen=True)
class Namespace:
    name: str

    def command(self, *args: object) -> list[object]:
        return ["ip", "netns", "exec", self.name, *args]

    def ip(self, command: str) -> None:
        _ip(f"-n {self.name} {command}")

    def signal_all(self, number: int) -> None:
        for pid in _ip(f"netns pids {self.name}").split():
            with suppress(ProcessLookupError):
                os.kill(int(pid), number)


@contextmanager
def _namespace(name: str) -> Iterator[Namespace]:
    space = Namespace(f"porch-soak-{os.getpid()}-{name}")
    _ip(f"netns add {space.name}")
    try:
        space.ip("link set lo up")
        yield space
    finally:
        space.signal_all(signal.SIGKILL)
        _ip(f"netns delete {space.name}")


@dataclass(frozen=True)
class Network:
    hub: Namespace  # It has the bridge, and the database.
    hosts: list[Namespace]

    def unplug(self, n: int) -> None:
        """At the bridge, so the host's link stays up and its packets vanish without a word."""
        self.hub.ip(f"link set port{n} nomaster")

    def plug(self, n: int) -> None:
        self.hub.ip(f"link set port{n} master bridge0 up")


@contextmanager
def create(count: int) -> Iterator[Network]:
    with ExitStack() as stack:
        hub, *hosts = (stack.enter_context(_namespace(str(n))) for n in ("hub", *range(count)))
        network = Network(hub, hosts)
        hub.ip("link add bridge0 up type bridge")
        hub.ip(f"address add {HUB_ADDRESS}/24 dev bridge0")
        for n, host in enumerate(hosts):
            hub.ip(f"link add port{n} type veth peer name eth0 netns {host.name}")
            host.ip(f"address add 10.99.0.{n + 2}/24 dev eth0")
            host.ip("link set eth0 up")
            network.plug(n)
        yield network
