"""Try each thing that overflow needs, and say what to ask which admin for."""

import os
import re
import shutil
import tempfile
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path

from poolgate.condor.host import Host
from poolgate.errors import PoolgateError, UsageError, on_one_line
from poolgate.files import make_folder
from poolgate.frontend.credentials import token_claims
from poolgate.frontend.overflow import jobs
from poolgate.frontend.overflow.setup import Run, gateway_options, state_folder, token_path
from poolgate.frontend.pool import Pool, pool_address
from poolgate.policy.overflow import Overflow
from poolgate.policy.schema import Policy
from poolgate.site_lists.store import format_time
from poolgate.startd_hooks.packaging import build_tarball
from poolgate.startd_hooks.worker.token_domains import USER_DOMAIN

TIMEOUT_SECONDS = 60
_LOOPBACK = re.compile(r"127\.|localhost\b|\[::1\]")


@dataclass
class Finding:
    name: str
    ok: bool
    detail: str


def token_identity(settings: Overflow, host: Host) -> str:
    """Of a token that a pilot sent now could use to its end."""
    path, me = token_path(settings), host.account_name
    remedy = f"ask your admin to run `poolgate pilot token FILE --user {me}`, and save it as {path}"
    try:
        claims = token_claims(path.read_bytes())
        subject, expiry = str(claims["sub"]), float(claims.get("exp", "inf"))
    except OSError as error:
        raise PoolgateError(f"{error.strerror}; {remedy}") from None
    except ValueError, LookupError, TypeError:
        raise PoolgateError(f"the file is not a token; {remedy}") from None
    # Any other token would give the gateway and its sites more than this user's own jobs.
    if not subject.endswith(f"@{USER_DOMAIN}"):
        raise PoolgateError(f"it is not one person's pilot token; {remedy}")
    if expiry < time.time() + settings.walltime:
        raise PoolgateError(f"it ends before a pilot would, at {format_time(expiry)}; {remedy}")
    return subject


class Checks:
    def __init__(self, policy: Policy, settings: Overflow, host: Host, dry_run: bool) -> None:
        if os.geteuid() == 0:
            raise UsageError("run this as the user whose jobs are waiting, not as root")
        self._host, self._dry_run = replace(host, timeout=TIMEOUT_SECONDS), dry_run
        names = {key: getattr(policy, key) for key in ("walltime_attribute", "sites_attribute")}
        self.run = Run(settings, names, "", "", "", "")
        self.findings: list[Finding] = []

    def try_all(self) -> bool:
        """A check that builds on a failed one is left out."""
        chains: list[dict[str, Callable[[], str]]] = [
            {"your schedd": self._schedd},
            {"token for calling home": self._token, "calling home": self._calling_home},
            {
                "gateway": self._gateway,
                "credential for the gateway": self._credential,
                "admission": self._admission,
            },
            {"HTCondor for the pilots": self._htcondor},
        ]
        for chain in chains:
            for name, check in chain.items():
                try:
                    self.findings.append(Finding(name, True, check()))
                except PoolgateError as error:
                    self.findings.append(Finding(name, False, on_one_line(error)))
                    break
        return all(finding.ok for finding in self.findings)

    def _schedd(self) -> str:
        if USER_DOMAIN not in self._host.live_knob("START_VANILLA_UNIVERSE"):
            raise PoolgateError(
                "it does not keep users' pilots apart; ask your admin to run "
                "`poolgate install --role schedd`, with an `overflow` section in the policy"
            )
        return "it keeps users' pilots apart"

    def _token(self) -> str:
        host, path = self._host, token_path(self.run.settings)
        subject = self.run.token_identity = token_identity(self.run.settings, host)
        if path.stat().st_mode & 0o077:
            raise PoolgateError(f"others can read it, and draw your jobs; run `chmod 600 {path}`")
        mine = jobs.is_mine(host)
        if host.has_job(mine) and not host.has_job(f"{mine} && {jobs.fits_token(subject)}"):
            raise PoolgateError(f"it is for {subject}, and your jobs are not; ask for your own")
        return str(path)

    def _calling_home(self) -> str:
        settings = self.run.settings
        address = pool_address(self._host, settings.collector, "overflow.collector")
        if _LOOPBACK.match(address) and not _LOOPBACK.match(settings.pool):
            raise PoolgateError(f"pilots cannot reach {address}; give its name with --collector")
        with tempfile.TemporaryDirectory() as folder:
            shutil.copy(token_path(settings), Path(folder, "token"))  # 23.0 opens no link to one
            as_pilot = self._host.with_knobs(
                SEC_TOKEN_DIRECTORY=folder,
                SEC_TOKEN_SYSTEM_DIRECTORY=folder,
                SEC_CLIENT_AUTHENTICATION="REQUIRED",
                SEC_CLIENT_AUTHENTICATION_METHODS="IDTOKENS",
            )
            first = Pool(self._host, address).collectors()[0]
            if not _ping(as_pilot, "-pool", first, "-type", "collector", "ADVERTISE_STARTD"):
                raise PoolgateError(
                    f"the collector at {first} is down, or refuses the token; ask your admin to "
                    "run `poolgate install --role central-manager` there, and to sign with its key"
                )
        return f"{address} takes the token; its port must be open to the outside"

    def _gateway(self) -> str:
        settings = self.run.settings
        try:
            ads = Pool(self._host, settings.pool).ads("-schedd", f'Name == "{settings.gateway}"')
        except PoolgateError:
            raise PoolgateError(
                f"{settings.pool} does not answer; check --pool, or ask your admin to let this "
                "host reach it"
            ) from None
        if not ads:
            raise PoolgateError(f"{settings.pool} knows no {settings.gateway}; check --gateway")
        return settings.gateway

    def _credential(self) -> str:
        account = _ping(self._host, *gateway_options(self.run.settings), "-type", "schedd", "WRITE")
        if not account:
            raise PoolgateError(
                "it does not know you, or is out of reach; ask the gateway's admin for an account "
                "and a token, and save that in ~/.condor/tokens.d, with mode 600"
            )
        return f"it knows you as {account}"

    def _admission(self) -> str:
        """Only a submission shows the gateway's answer, and whom it takes us for."""
        if self._dry_run:
            return "not tried in a dry run"
        run, host, gateway = self.run, self._host, gateway_options(self.run.settings)
        tag = uuid.uuid4().hex
        trial = (
            f"executable = /bin/true\ntransfer_executable = false\nhold = true\ninitialdir = /\n"
            f'request_cpus = {run.settings.cpus}\n+PoolgateTrial = "{tag}"\n'
            "periodic_remove = time() > QDate + 600\nqueue\n"
        )
        done = host.attempt("condor_submit", *gateway, "-", stdin=trial)
        if done.returncode:
            raise PoolgateError(done.stderr.rpartition("poolgate: ")[2].strip())
        is_trial = f'PoolgateTrial =?= "{tag}"'
        stamps = ["User", 'PoolgateUser ?: ""', 'PoolgateInstitution ?: ""']
        rows = host.values(is_trial, stamps, *gateway)
        host.attempt("condor_rm", *gateway, "-constraint", is_trial)
        if not rows:
            raise PoolgateError("the gateway has removed a trial pilot; try again")
        run.account, run.person, run.institution = rows[0]
        if not run.institution:
            raise PoolgateError("its admin has not run `poolgate install --role gateway`")
        return f"you are {run.person}, of {run.institution}"

    def _htcondor(self) -> str:
        settings, host = self.run.settings, self._host
        if settings.htcondor_dir:
            return f"{settings.htcondor_dir}, on the workers"
        if settings.tarball:
            if not settings.tarball.is_file():
                raise PoolgateError(f"there is no {settings.tarball}")
            return str(settings.tarball)
        version = sha256(host.run("condor_version").encode()).hexdigest()[:8]
        tarball = state_folder() / f"htcondor-{version}.tar.gz"
        if not tarball.exists() and not self._dry_run:
            make_folder(tarball.parent)
            draft = tarball.with_suffix(".new")
            build_tarball(Path(host.knob("RELEASE_DIR")), Path(host.knob("LIBEXEC")), draft)
            draft.replace(tarball)
        self.run.settings = settings.model_copy(update={"tarball": tarball})
        return "this host's, which each pilot takes along"


def _ping(host: Host, *arguments: str) -> str | None:
    """Whom the daemon takes us for, if it allows the command."""
    found = re.search(r"succeeded as (\S+)", host.attempt("condor_ping", *arguments).stdout)
    return found[1] if found else None
