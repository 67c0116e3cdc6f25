"""Writes schema/golden/store-N and spool-N, from the golden recording and the programs in build/.

Usage, in tests/: python3 -m support.make_golden
"""

import contextlib
import shutil
import sqlite3
import tempfile
from pathlib import Path

from support import paths, wire
from support.process import run
from support.programs import Collector, Port

GOLDEN = paths.SOURCE / "schema/golden"
SPOOL_FORMAT = 1


def make_store(batches, scratch):
    """All but the last batch are in a block."""
    for tidy_every, some in ("10ms", batches[:-1]), ("1h", batches[-1:]):
        with contextlib.closing(Collector(["--tidy-every", tidy_every], scratch / "log",
                                          scratch / "data", Port(), Port())) as collector:
            collector.wait_until(collector.is_ready, "/readyz")
            wire.Client(collector.ingest_url).store(*some)
            if tidy_every == "10ms":
                collector.settle()
    run(paths.COLLECTOR, "backup", "--data", scratch / "data", scratch / "copy")
    with contextlib.closing(sqlite3.connect(scratch / "copy/store.db")) as database:
        (version,) = database.execute("PRAGMA user_version").fetchone()
    shutil.copytree(scratch / "copy", GOLDEN / f"store-{version}", dirs_exist_ok=True)


def make_spool(batches):
    folder = GOLDEN / f"spool-{SPOOL_FORMAT}"
    folder.mkdir(exist_ok=True)
    (folder / "spool.ini").write_text(f"[spool]\nformat={SPOOL_FORMAT}\ndropped=3\n")
    header = batches[0]["header"]
    wire.write_recording(folder / "opening", {"header": header | {
        "host": "killed", "sequence": 0, "final": 0, "end_ns": header["start_ns"]}})
    for number, batch in enumerate(batches, 41):
        wire.write_recording(folder / f"{number:020}.batch", batch)


if __name__ == "__main__":
    recorded = wire.read_recording(GOLDEN / "format-1.fprof")
    with tempfile.TemporaryDirectory() as name:
        make_store(recorded, Path(name))
    make_spool(recorded)
