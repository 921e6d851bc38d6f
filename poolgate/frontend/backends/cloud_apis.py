"""EC2 and OpenStack, through libcloud."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any
from urllib.parse import urlencode, urlsplit

from libcloud.compute.drivers.ec2 import NAMESPACE, EC2Connection, EC2NodeDriver
from libcloud.compute.drivers.openstack import OpenStack_2_NodeDriver
from requests import RequestException

from poolgate.errors import PoolgateError, on_one_line
from poolgate.frontend.backends.interface import State
from poolgate.policy.backends import CloudSettings

EC2_PAGE = 1000  # its largest
MAX_PAGES = 1000  # as libcloud has for OpenStack
_FRONTEND = "poolgate-frontend"
# Any other state, such as a suspension, counts as running.
_STATES: dict[str, State] = {
    "pending": "queued",
    "stopped": "done",
    "terminated": "done",
    "error": "failed",
}
_LEAVING = ("shutting-down", "stopping", "deleting")


@dataclass
class Machine:
    id: str
    state: State
    created: float
    tags: dict[str, str]
    fault: str = ""


class Cloud(ABC):
    max_user_data: int  # bytes

    def __init__(self, settings: CloudSettings, secret: str, timeout: int) -> None:
        self._settings, self._secret = settings, secret
        with self._reporting():
            self._driver = self._connect(timeout)

    def machines(self, frontend: str) -> list[Machine]:
        with self._reporting():
            found = [self._machine(node) for node in self._list(frontend)]
        return [machine for machine in found if machine.tags.get(_FRONTEND) == frontend]

    def create(self, name: str, frontend: str, tags: dict[str, str], user_data: bytes) -> None:
        """The tags are set in the same call, so no VM is ever without them."""
        settings = self._settings
        with self._reporting():
            self._driver.create_node(
                name=name,
                size=SimpleNamespace(id=settings.size),
                image=SimpleNamespace(id=settings.image),
                ex_keyname=settings.ssh_key,
                ex_userdata=user_data,
                ex_metadata=tags | {_FRONTEND: frontend},
                **self._placement(name),
            )

    def delete(self, machine: Machine) -> None:
        with self._reporting():
            self._driver.destroy_node(machine)

    def _machine(self, node: Any) -> Machine:
        extra, state = node.extra, _STATES.get(str(node.state), "running")
        if extra.get("status") in _LEAVING or extra.get("task_state") in _LEAVING:
            state = "leaving"
        elif state == "queued" and extra.get("vm_state") not in (None, "building"):
            state = "running"  # libcloud calls a rescue or a rebuild pending too
        tags = extra.get("tags") or extra.get("metadata") or {}
        machine = Machine(node.id, state, node.created_at.timestamp(), tags)
        if state in ("failed", "done"):
            cause = (extra.get("fault") or {}).get("message") or extra.get("reason")
            machine.fault = f"the VM {node.id} is {node.state}" + f": {cause}" * bool(cause)
        return machine

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        """libcloud raises errors of many kinds, and a reply may quote the request."""
        place = self._settings.url or f"EC2 in {self._settings.region}"
        try:
            yield
        except RequestException as error:
            raise PoolgateError(f"{place} does not answer: {type(error).__name__}") from None
        except Exception as error:
            words = on_one_line(error).replace(self._secret, "...").split()
            said = " ".join("..." if len(word) > 200 else word for word in words)[:400]
            raise PoolgateError(f"{place}: {said or type(error).__name__}") from None

    @abstractmethod
    def _connect(self, timeout: int) -> Any: ...

    @abstractmethod
    def _list(self, frontend: str) -> Any: ...

    @abstractmethod
    def _placement(self, name: str) -> dict[str, Any]: ...


class _PostingConnection(EC2Connection):
    def request(self, action: str, params: dict[str, str]) -> Any:  # type: ignore[override]
        # libcloud would put the user data, and so the pilot's token, in the URL.
        form = {"Content-Type": "application/x-www-form-urlencoded"}
        data = urlencode(params | {"Version": self.version})
        reply = super().request(action, data=data, headers=form, method="POST")  # type: ignore[no-untyped-call]
        # It would also take a reply in any other namespace, or a proxy's page, for an empty list.
        if not getattr(reply.object, "tag", "").endswith(f"{params['Action']}Response"):
            raise ValueError("the reply is not EC2's")
        for element in reply.object.iter():
            element.tag = f"{{{NAMESPACE}}}{element.tag.rpartition('}')[2]}"
        return reply

    def add_default_params(self, params: Any) -> Any:
        return params


class _Ec2Driver(EC2NodeDriver):
    connectionCls = _PostingConnection  # noqa: N815

    def tagged_nodes(self: Any, tag: str, value: str) -> Iterator[Any]:
        """libcloud's listing has no pages, and takes a second call and a further permission."""
        query = {"Action": "DescribeInstances", "MaxResults": str(EC2_PAGE)}
        query |= self._build_filters({f"tag:{tag}": value})
        for _ in range(MAX_PAGES):
            page = self.connection.request(self.path, params=query).object
            yield from self._to_nodes(page, "reservationSet/item/instancesSet/item")
            if not (token := page.findtext("{*}nextToken")):
                return
            query["NextToken"] = token
        raise ValueError(f"its listing has over {MAX_PAGES} pages")


class Ec2(Cloud):
    max_user_data = 16384

    def _connect(self, timeout: int) -> Any:
        settings, url = self._settings, urlsplit(self._settings.url or "https://")
        driver: Any = _Ec2Driver(  # type: ignore[no-untyped-call]
            settings.key,
            self._secret,
            secure=url.scheme == "https",
            host=url.hostname or f"ec2.{settings.region}.amazonaws.com",
            port=url.port,
            signature_version="4",
        )
        # Set here, as libcloud refuses regions that are newer than itself, and other clouds'.
        driver.region_name, driver.path = settings.region, url.path or "/"
        driver.connection.timeout = timeout
        driver.connection.connect()
        return driver

    def delete(self, machine: Machine) -> None:
        """EC2 lists it for another hour, and it should count as failed only once."""
        super().delete(machine)
        with self._reporting():
            self._driver.ex_delete_tags(machine, {_FRONTEND: machine.tags[_FRONTEND]})

    def _list(self, frontend: str) -> Any:
        return self._driver.tagged_nodes(_FRONTEND, frontend)

    def _placement(self, name: str) -> dict[str, Any]:
        network, groups = self._settings.network, self._settings.security_groups
        subnet = {"ex_subnet": SimpleNamespace(id=network), "ex_security_group_ids": groups}
        return {"ex_clienttoken": name, **(subnet if network else {"ex_security_groups": groups})}


class OpenStack(Cloud):
    max_user_data = 65535 // 4 * 3  # its limit is on the base64

    def _connect(self, timeout: int) -> Any:
        driver: Any = OpenStack_2_NodeDriver(  # type: ignore[no-untyped-call]
            self._settings.key,
            self._secret,
            ex_force_auth_url=str(self._settings.url).rstrip("/").removesuffix("/v3"),
            ex_force_auth_version="3.x_appcred",
        )
        # libcloud would insist on the names RegionOne and nova.
        driver.connection.service_region, driver.connection.service_name = (
            self._settings.region,
            None,
        )
        driver.connection.timeout = timeout
        return driver

    def _list(self, frontend: str) -> Any:
        return self._driver.list_nodes()

    def _placement(self, name: str) -> dict[str, Any]:
        network, groups = self._settings.network, self._settings.security_groups
        return {
            "networks": [SimpleNamespace(id=network)] if network else [],
            "ex_security_groups": [SimpleNamespace(name=group) for group in groups],
        }


def connect(settings: CloudSettings, timeout: int) -> Cloud:
    words = settings.secret_file.read_text("utf-8-sig", "replace").split()
    if len(words) != 1 or not words[0].isascii() or not words[0].isprintable():
        raise PoolgateError(f"{settings.secret_file} must hold the secret alone, as UTF-8 text")
    return (Ec2 if settings.provider == "ec2" else OpenStack)(settings, words[0], timeout)
