"""What the tests of Slurm and containers do to a testbed."""

import subprocess

from poolgate.waiting import wait_for
from tests.e2e.pilot_pools import PilotPools


class HpcPools(PilotPools):
    def __init__(self, bed, stack):
        super().__init__(bed, stack)
        for key in ("credential", "priority"):
            del self.entry[key]
        self.policy["frontend"]["interval"] = "1s"
        environment = {
            "TMPDIR": str(bed.root / "tmp"),
            "PATH": f"{bed.cluster.tools}:/usr/bin:/bin",
        }
        self.backend = {"type": "slurm", "partition": "hep", "environment": environment}
        # The unpacked HTCondor has its libraries above its release folder.
        binds = ["/usr:/usr:ro", str(self.gates), str(bed.installation.release_dir.parent)]
        self.container = {"image": str(bed.cluster.image), "binds": binds}
        self.entry.update(backend=self.backend, container=self.container, cpus=4, idle_timeout="1m")

    def install(self):
        self.append("submit/config.d/50-admin.conf", "SHADOW_LAZY_QUEUE_UPDATE = false")
        super().install("schedd", "central-manager")

    def queue(self, columns="%T", states="all"):
        said = self.bed.run("squeue", "-h", "--array", f"--states={states}", "-o", columns)
        return said.stdout.splitlines()

    def wait_for_slurm(self, *states):
        wait_for(f"Slurm to say {states}", lambda: self.queue() == list(states))

    def files(self):
        return list(self.bed.accounts.home("frontend").glob(".poolgate/pilots/*/*/*/*"))

    def use_ssh(self):
        """A real sshd, which ssh starts for each connection."""
        folder = self.bed.accounts.home("frontend") / ".ssh"
        folder.mkdir()
        subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", folder / "key"], check=True)
        (folder / "banner.sh").write_text('echo "Welcome | to | the | cluster"; eval "$1"\n')
        (folder / "sshd_config").write_text(
            f"HostKey {folder}/key\nAuthorizedKeysFile {folder}/key.pub\nStrictModes no\n"
            f'ForceCommand sh {folder}/banner.sh "$SSH_ORIGINAL_COMMAND"\n'
        )
        (folder / "known_hosts").write_text(f"login {(folder / 'key.pub').read_text()}")
        (folder / "config").write_text(
            f"IdentityFile {folder}/key\n"
            f"ProxyCommand {self.bed.cluster.tools}/sshd -i -f {folder}/sshd_config\n"
        )
        for path in (folder, *folder.iterdir()):
            self.bed.accounts.give(path, "frontend")
        self.backend["ssh"] = "frontend@login"
