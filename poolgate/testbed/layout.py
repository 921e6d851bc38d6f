"""Lay out a new testbed: pool configs, accounts, credentials, lists and a policy to start from."""

import json
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from poolgate.condor.templates import render_template
from poolgate.errors import PoolgateError
from poolgate.testbed.accounts import FRONTEND, PEOPLE, dn_of
from poolgate.testbed.credentials import AUDIENCE, ISSUER, Certificate, TokenIssuer, person_name
from poolgate.testbed.installation import find_or_unpack
from poolgate.testbed.ports import reserve_port
from poolgate.testbed.testbed import DESCRIPTION, POOLS, Pool, Testbed

SITE = "T3_US_FNALLPC"
PILOT_SITE = "T3_US_TAMU"
ROBOTS = ("pilot", "local")  # whose credentials send ordinary and priority pilots


@contextmanager
def temporary_testbed(fast: bool = True) -> Iterator[Testbed]:
    """A testbed that is laid out but not started, and gone afterwards."""
    with tempfile.TemporaryDirectory(prefix="poolgate-") as folder:
        testbed = create(Path(folder), fast)
        try:
            yield testbed
        finally:
            testbed.stop()


def create(root: Path, fast: bool = True) -> Testbed:
    """`fast` shortens HTCondor's timers; without it they are the stock ones."""
    # The longest socket's name adds some 40 bytes to this, and the kernel allows 108.
    if not re.fullmatch(r"[\w./+-]{1,60}", str(root), re.ASCII):
        raise PoolgateError(f"HTCondor needs a short, plain path, unlike {root}; use one in /tmp")
    umask = os.umask(0o022)  # the testbed's accounts must be able to read it
    try:
        return _create(root, fast)
    finally:
        os.umask(umask)


def _create(root: Path, fast: bool) -> Testbed:
    installation = find_or_unpack()
    root.mkdir(parents=True, exist_ok=True)
    if root.stat().st_uid != os.geteuid() or any(root.iterdir()):
        raise PoolgateError(f"{root} is not an empty folder of yours; name another with --dir")
    root.chmod(0o755)
    description = {
        "release_dir": str(installation.release_dir),
        "tools": installation.tools,
        "ports": {name: reserve_port() for name in (*POOLS, "web")},
    }
    (root / DESCRIPTION).write_text(json.dumps(description))
    testbed = Testbed(root)
    testbed.accounts.create()
    (root / "tmp").mkdir()
    (root / "tmp").chmod(0o1777)
    issuer = TokenIssuer()
    for pool in testbed.pools.values():
        _create_pool(testbed, pool, issuer, fast)
    _create_credentials(testbed, issuer)
    _create_policy(testbed)
    return testbed


def _create_pool(testbed: Testbed, pool: Pool, issuer: TokenIssuer, fast: bool) -> None:
    for name in ("config.d", "mapfiles.d", "passwords.d", "tokens.d"):
        (pool.folder / name).mkdir(parents=True)
    issuer.trust_in(pool.folder / "cache")
    for name in ("log", "spool", "execute", "run"):
        (pool.folder / name).mkdir()
        testbed.accounts.give(pool.folder / name, "condor")
    for path in pool.folder.glob("cache/**/*"):
        testbed.accounts.give(path, "condor")
    config = render_template(
        "poolgate.testbed",
        f"{pool.name}.conf",
        root=testbed.root,
        pool=pool,
        pools=testbed.pools,
        installation=testbed.installation,
        condor=testbed.accounts["condor"],
        multi_user=testbed.accounts.multi_user,
        audience=AUDIENCE,
        fast=fast,
    )
    (pool.folder / "condor_config").write_text(config)
    (pool.folder / "condor_mapfile").write_text(f"@include {pool.folder}/mapfiles.d/\n")
    if pool.name == "submit":
        lines = [f'SCITOKENS "{ISSUER},{p}" {testbed.accounts[p].name}\n' for p in PEOPLE]
        (pool.folder / "mapfiles.d/50-people.conf").write_text("".join(lines))


def _create_credentials(testbed: Testbed, issuer: TokenIssuer) -> None:
    authority = Certificate.authority("poolgate testbed CA")
    (testbed.root / "certificates").mkdir()
    authority.trust_in(testbed.root / "certificates")
    write_secret(testbed, testbed.root / "ca.pem", authority.pem(), "condor")
    write_secret(testbed, testbed.root / "host.pem", authority.issue_host().pem(), "condor")
    for robot in ROBOTS:
        proxy = authority.issue_proxy(person_name(robot))
        write_secret(
            testbed, testbed.accounts.home(FRONTEND) / f"{robot}.pem", proxy.pem(), FRONTEND
        )
        secret = issuer.token(robot, []).encode()
        write_secret(testbed, testbed.accounts.home(FRONTEND) / f"{robot}.token", secret, FRONTEND)
    for person in PEOPLE:
        home = testbed.accounts.home(person)
        proxy = authority.issue_proxy(person_name(person))
        write_secret(testbed, home / "proxy.pem", proxy.pem(), person)
        token = issuer.token(person, ["/testbed", f"/testbed/{person}"])
        write_secret(testbed, home / "scitoken", token.encode(), person)
        (home / "hello.sh").write_text('#!/bin/sh\necho "hello from $(id -un)"\n')
        (home / "hello.sh").chmod(0o755)
        (home / "hello.sub").write_text(
            render_template("poolgate.testbed", "hello.sub", site=SITE, home=home)
        )


def write_secret(testbed: Testbed, path: Path, content: bytes, owner: str) -> None:
    path.touch(0o600)
    path.write_bytes(content)
    testbed.accounts.give(path, owner)


def _create_policy(testbed: Testbed) -> None:
    accounts = testbed.accounts
    people = PEOPLE if accounts.multi_user else PEOPLE[:1]  # a shared account would prove nothing
    for file, prefix in (("grid-mapfile", ""), ("ce-grid-mapfile", "site")):
        lines = [f'"{dn_of(person)}" {accounts[prefix + person].name}\n' for person in people]
        (testbed.root / file).write_text("".join(lines))
    for robot in ROBOTS:
        (testbed.root / f"{robot}.txt").write_text(f"{dn_of(robot)}\n{ISSUER},{robot}\n")
    local_users = testbed.root / f"SITECONF/{PILOT_SITE}/GlideinConfig/local-users.txt"
    local_users.parent.mkdir(parents=True)
    local_users.write_text(f"{accounts['alice'].name}\n")
    (testbed.root / "nd-users.txt").write_text(local_users.read_text())
    for name in ("pilots.yaml", "overflow.yaml"):
        (testbed.root / name).write_text(
            render_template("poolgate.testbed", name, testbed=testbed, site=PILOT_SITE)
        )
    testbed.www.mkdir()
    (testbed.www / "users.txt").write_text(f"{dn_of('alice')}\n{dn_of('carol')}\n")
    testbed.policy.write_text(
        render_template("poolgate.testbed", "poolgate.yaml", testbed=testbed, site=SITE)
    )
