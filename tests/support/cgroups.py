"""A cgroup2 subtree that belongs to one test."""

import errno
import tempfile
from pathlib import Path

from support.process import wait_for


def mount_point():
    """None on a machine without cgroup2."""
    mounts = (line.split() for line in Path("/proc/mounts").read_text().splitlines())
    return next((Path(mount[1]) for mount in mounts if mount[2] == "cgroup2"), None)


class Cgroup:
    def __init__(self, folder):
        self.folder = folder
        self.path = f"/{folder.relative_to(mount_point())}"  # As --cgroup takes it.

    def __str__(self):
        return self.path

    @classmethod
    def create_private(cls):
        folder = Path(tempfile.mkdtemp(prefix="fleetprof-test-", dir=mount_point()))
        folder.chmod(0o755)
        return cls(folder)

    def child(self, relative_path):
        """Makes it if it is not there."""
        folder = self.folder / relative_path
        folder.mkdir(parents=True, exist_ok=True)
        return Cgroup(folder)

    def as_glob(self):
        """For this cgroup alone. The agent must then filter events that are on the whole host."""
        return f"/?{self.path[2:]}"

    def command(self, *command):
        """A command line that moves into this cgroup and then becomes `command`."""
        return ["sh", "-c", 'echo $$ >"$0" && exec "$@"', self.folder / "cgroup.procs", *command]

    def cpu_time_us(self):
        stat = dict(line.split() for line in (self.folder / "cpu.stat").read_text().splitlines())
        return int(stat["usage_usec"])

    def remove(self):
        """Kills what runs in the subtree, and removes it."""
        if self.folder.exists():
            (self.folder / "cgroup.kill").write_text("1")
            wait_for(self._try_remove, f"{self} to empty")

    def _try_remove(self):
        folders = [procs.parent for procs in self.folder.rglob("cgroup.procs")]
        try:
            for folder in sorted(folders, reverse=True):
                folder.rmdir()
        except OSError as error:
            if error.errno != errno.EBUSY:
                raise
        return not self.folder.exists()
