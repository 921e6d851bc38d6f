"""One run of `lists refresh`: fetch the lists, and publish them to this host's roles."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from poolgate.condor.host import Host
from poolgate.deploy.publish import Publisher, lists_used
from poolgate.deploy.refresh_inputs import next_due, watch_sources, watch_state
from poolgate.deploy.roles import ROLES_WITH_MAPS, Role, installed_version
from poolgate.errors import PoolgateError
from poolgate.files import locked, make_folder
from poolgate.idle import Note
from poolgate.policy.loading import load_policy
from poolgate.policy.schema import Policy
from poolgate.site_lists.refresh import Outcome, Refresher


@dataclass
class Report:
    roles: list[Role]
    lists: list[Outcome] = field(default_factory=list)
    reconfigured: list[Role] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not self.errors and not any(each.error or each.problems for each in self.lists)


def lists_for_host(policy: Policy, roles: list[Role]) -> list[str]:
    """All but the lists of a role that is on another host, whose files may be too."""
    here = {name for role in roles for name in lists_used(policy, role)}
    anywhere = {name for role in ROLES_WITH_MAPS for name in lists_used(policy, role)}
    return [name for name in policy.all_lists if not roles or name in here or name not in anywhere]


def refresh_and_publish(
    refresher: Refresher,
    policy_path: Path,
    host: Host,
    name: str | None,
    due: bool,
    note: Note | None = None,
) -> Report:
    """`note` watches the host and the policy already. It is saved if there is nothing to say."""
    policy = refresher.policy
    if not refresher.dry_run:
        make_folder(policy.state_dir)
        if not os.access(policy.state_dir, os.W_OK):
            raise PoolgateError(f"cannot write to {policy.state_dir}; run this as root")
    report = Report([role for role in ROLES_WITH_MAPS if installed_version(role, host)])
    wanted = [name] if name else lists_for_host(policy, report.roles)
    if note:
        watch_sources(note, refresher, wanted)
    names = [each for each in wanted if not due or refresher.is_due(each)]
    for outcome in refresher.refresh(names):
        report.lists.append(outcome)
        is_ban = outcome.name in policy.identity.ban
        # Whoever loses access does not get to wait for the slowest source.
        if (outcome.added if is_ban else outcome.removed) and len(report.lists) < len(names):
            _publish(refresher, policy_path, host, report)
    if note:
        watch_state(note, policy.state_dir)
    _publish(refresher, policy_path, host, report)
    if note and report.ok and not any(outcome.warnings for outcome in report.lists):
        note.save(next_due(refresher, wanted))
    report.lists.sort(key=lambda outcome: names.index(outcome.name))
    return report


def _publish(refresher: Refresher, policy_path: Path, host: Host, report: Report) -> None:
    report.errors.clear()
    for role in [] if refresher.dry_run else report.roles:
        try:
            with locked(refresher.policy.state_dir):
                # While we were fetching, the admin may have added a ban list and published it.
                policy = load_policy(policy_path)
                told = Publisher(policy, refresher.store, role, host).publish()
        except (PoolgateError, OSError) as error:
            report.errors.append(str(error))
        else:
            if told and role not in report.reconfigured:
                report.reconfigured.append(role)
