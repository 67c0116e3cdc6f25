"""What schema/golden holds reads the same in every release."""

import contextlib
import json
import shutil
import sqlite3

import pytest

from support import paths, wire
from support.process import run

GOLDEN = paths.SOURCE / "schema/golden"
SINCE = ("--since", "2026-03-01T14:30:00Z")


def check_figures(cli, *source):
    rows = cli.rows("cid,sym,cpu,tid", *source, *SINCE)
    assert {key: (row["samples"], row["period"]) for key, row in rows.items()} == {
        ("3f2a9c1b7d4e", "parse", "0", "200"): (1980, 1_980_000),
        ("api", "read", "1", "201"): (77, 77_000),
        ("cache", "log", "0", "202"): (58, 58_000),
        ("host", "log", "1", "203"): (56, 56_000)}
    host = cli.hosts(*source, *SINCE)["web1"]
    assert (host["labels"], host["drop_rate"], host["major_faults"], host["flags"]) == (
        {"tier": "web"}, 329 / 2500, 256, ["drop"])


def test_the_recording_is_what_its_json_says(cli):
    recording = GOLDEN / "format-1.fprof"
    assert wire.read_recording(recording) == json.loads((GOLDEN / "format-1.json").read_text())
    check_figures(cli, "-i", recording)


def test_the_request_is_stored(collector, connect):
    reply = connect(collector).request((GOLDEN / "request-1.msgpack").read_bytes())
    assert reply["status"] == "stored"
    check_figures(collector.cli)


@pytest.mark.parametrize("store", sorted(GOLDEN.glob("store-*")), ids=lambda path: path.name)
def test_the_store_opens(start_collector, connect, tmp_path, store):
    collector = start_collector("--keep-raw", "forever",
                                data=shutil.copytree(store, tmp_path / "data"))
    check_figures(collector.cli)
    reply = connect(collector).request((GOLDEN / "request-1.msgpack").read_bytes())
    assert reply["status"] == "duplicate"
    assert "2171 samples" in run(paths.COLLECTOR, "check", collector.data).stdout


@pytest.mark.parametrize("spool", sorted(GOLDEN.glob("spool-*")), ids=lambda path: path.name)
def test_the_spool_is_sent(collector, start_agent, tmp_path, spool):
    state = shutil.copytree(spool, tmp_path / "state")
    start_agent(collector, "other", state=state).stop()
    check_figures(collector.cli, "--host", "web1", "--until", "2026-03-02")
    assert collector.cli.hosts()["other"]["dropped_batches"] == 3
    assert "killed" in collector.cli.hosts("--since", "2026-01-01")


def contents(folder):
    """SQLite's index of its log holds no data, and any reader may build it again."""
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.suffix != ".db-shm"}


def test_a_newer_spool_is_refused_untouched(collector, start_agent, tmp_path):
    state = shutil.copytree(GOLDEN / "spool-1", tmp_path / "state")
    (state / "spool.ini").write_text("[spool]\nformat=999\n")
    before = contents(state)
    agent = start_agent(collector, "web1", state=state, wait=False).wait(status=1)
    assert "format 999" in agent.log and "upgrade the agent" in agent.log
    assert contents(state) == before


def test_a_newer_store_is_refused_with_its_log_untouched(tmp_path):
    live = shutil.copytree(GOLDEN / "store-1", tmp_path / "live")
    with contextlib.closing(sqlite3.connect(live / "store.db")) as database:
        database.executescript("PRAGMA journal_mode = WAL; PRAGMA user_version = 999")
        crashed = shutil.copytree(live, tmp_path / "crashed")
    before = contents(crashed)
    for command in (["--listen", "tcp://127.0.0.1:0", "--http", "127.0.0.1:0"], ["check"],
                    ["backup", tmp_path / "copy"]):
        assert "version 999" in run(paths.COLLECTOR, *command, "--data", crashed, status=1).stderr
    assert contents(crashed) == before and before["store.db-wal"]


def test_a_newer_recording_is_refused(cli, tmp_path):
    (tmp_path / "new.fprof").write_bytes(wire.pack(wire.batch("web1"), version=999))
    assert "format 999" in cli.run("query", "-i", tmp_path / "new.fprof", status=1).stderr
