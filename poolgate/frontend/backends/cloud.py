"""Pilots as VMs. One powers off when its pilot ends, and is then deleted."""

from collections.abc import Sequence
from urllib.parse import quote, unquote

from poolgate.errors import PoolgateError
from poolgate.frontend.backends.interface import Backend, Batch, Pilot
from poolgate.frontend.backends.user_data import user_data
from poolgate.policy.backends import CloudSettings
from poolgate.startd_hooks.worker.spec import RAN_NOTHING
lazy from poolgate.frontend.backends.cloud_apis import Cloud, Machine

_ENTRY, _PILOT, _USER = "poolgate-entry", "poolgate-pilot", "poolgate-user"
_TAG_LENGTH = 255


class CloudBackend(Backend):
    Settings = CloudSettings
    withdraws_safely = False  # a VM may boot between our look and its deletion

    def pilots(self) -> list[Pilot]:
        key = ("cloud", self.settings.url, self.settings.region, self.settings.key)
        found = self.context.memo.get(key, lambda: self._cloud().machines(self.context.frontend))
        return [_pilot(machine) for machine in self._ours(found)]

    def submit(self, batch: Batch) -> None:
        cloud, user = self._cloud(), quote(batch.user or "", safe="/=@")
        # A tag holds 255 characters, and a DN may be longer.
        parts = [user[start : start + _TAG_LENGTH] for start in range(0, len(user), _TAG_LENGTH)]
        tags = {_ENTRY: self.context.entry} | {f"{_USER}-{n}": p for n, p in enumerate(parts)}
        for name in batch.names:
            data = user_data(batch, name, self.settings, cloud.max_user_data)
            cloud.create(f"poolgate-{name}", self.context.frontend, tags | {_PILOT: name}, data)

    def withdraw(self, names: Sequence[str]) -> None:
        self._delete(names, only_queued=True)

    def remove(self, names: Sequence[str]) -> None:
        self._delete(names, only_queued=False)

    def _delete(self, names: Sequence[str], only_queued: bool) -> None:
        if not names:
            return
        cloud, failures = self._cloud(), []
        for machine in self._ours(cloud.machines(self.context.frontend)):
            if machine.tags[_PILOT] in names and (machine.state == "queued" or not only_queued):
                try:
                    cloud.delete(machine)
                except PoolgateError as error:  # one that is locked must not keep the rest running
                    failures.append(error)
        if failures:
            raise failures[0]

    def _ours(self, machines: list[Machine]) -> list[Machine]:
        return [
            m for m in machines if m.tags.get(_ENTRY) == self.context.entry and _PILOT in m.tags
        ]

    def _cloud(self) -> Cloud:
        try:
            from poolgate.frontend.backends.cloud_apis import connect
        except ModuleNotFoundError:
            raise PoolgateError(
                "a cloud needs libcloud: install poolgate's extra `cloud`"
            ) from None
        return connect(self.settings, self.context.host.timeout)


def _pilot(machine: Machine) -> Pilot:
    parts = (machine.tags.get(f"{_USER}-{n}", "") for n in range(len(machine.tags)))
    user = "".join(parts)
    pilot = Pilot(machine.tags[_PILOT], machine.state, machine.created, unquote(user) or None)
    pilot.detail = machine.fault
    if machine.state == "done":  # it counts as a failure only if it never joined
        pilot.exit_status = RAN_NOTHING
    return pilot
