"""Uprobes on a private copy of tests/workloads/storms.c, which no other program can hit."""

import secrets
import shutil
from pathlib import Path

from support import paths
from support.process import run


def are_supported():
    return Path("/sys/bus/event_source/devices/uprobe").exists()


def _tell_tracefs(line):
    """It appends: truncating the file would remove everyone's probes."""
    script = 'mount -t tracefs none "$0" 2>/dev/null; echo "$1" >>"$0/uprobe_events"'
    run("unshare", "--mount", "sh", "-c", script, "/sys/kernel/tracing", line)


class Uprobes:
    def __init__(self, folder):
        self.system = f"fleetprof_test_{secrets.token_hex(4)}"
        self.program = Path(shutil.copy(paths.STORMS, folder / self.system))
        self.names = []

    def add(self, symbol, name=None, at_return=False):
        """Returns the event's name."""
        rows = map(str.split, run("nm", self.program).stdout.splitlines())
        offset = next(row[0] for row in rows if row[-1] == symbol)
        name = name or symbol
        _tell_tracefs(f"{'r' if at_return else 'p'}:{self.system}/{name} {self.program}:0x{offset}")
        self.names.append(name)
        return f"{self.system}:{name}"

    def close(self):
        while self.names:
            _tell_tracefs(f"-:{self.system}/{self.names.pop()}")
