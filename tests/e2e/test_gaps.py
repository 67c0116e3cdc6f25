"""What an answer says of batches that are not there, and of two agents under one name."""

import itertools
import time
from datetime import datetime

import pytest

from support import wire
from support.process import wait_for
from support.programs import answer

START = int(time.time()) - 1000


def batches(sequences, run=1, offset=0, final=None, host="web1"):
    """Batch n covers the ten seconds from 10 n + offset."""
    return [wire.batch(host, [("app",)], run=run, sequence=number, final=int(number == final),
                       start_ns=(START + offset + 10 * number) * wire.SECOND_NS)
            for number in sequences]


def gaps(coverage):
    def second(text):
        return datetime.fromisoformat(text).timestamp() - START
    return [(gap["kind"], second(gap["since"]), second(gap["until"]), gap["batches"])
            for gap in coverage["gaps"]]


def test_a_hole_is_in_every_report(ask):
    run = ask(*batches([5, 0, 1, 4, 7], final=7), *batches([0, 1], host="web2"))
    for command in "query", "stats", "hosts", "script":
        document = answer(run, command)
        assert any("web1 has 2 gaps, of 30s in all" in text for text in document["warnings"])
    coverage = answer(run, "query")["coverage"]
    assert gaps(coverage) == [("missing", 20, 40, 2), ("missing", 60, 70, 1)]
    assert coverage["missing_batches"] == 3
    assert answer(run, "query", "--host", "web2")["coverage"]["gaps"] == []


def test_only_the_ranges_that_touch_a_gap_show_it(collector, connect):
    connect(collector).store(*batches([0, 1, 5, 6]), *batches([0, 1], run=2, offset=100, final=1),
                             *batches([2, 3], run=3, offset=200, final=3))
    for (since, until), expected in {
        (0, 20): [], (50, 70): [], (105, 190): [],
        (0, 35): [("missing", 20, 35, None)],
        (35, 70): [("missing", 35, 50, None)],
        (55, 150): [("unfinished", 70, 100, None)],
        (105, 300): [("missing", 200, 220, 2)],
    }.items():
        coverage = collector.api(f"query?since={START + since}&until={START + until}")["coverage"]
        assert (gaps(coverage), coverage["shared_names"]) == (expected, []), (since, until)


@pytest.fixture(params=["raw", "blocks", pytest.param("clickhouse", marks=pytest.mark.unsanitized)])
def store(request):
    return request.param


@pytest.fixture
def any_collector(request, start_collector, store):
    return start_collector(*(["--clickhouse", request.getfixturevalue("database").url]
                             if store == "clickhouse" else
                             ["--tidy-every", "10ms" if store == "blocks" else "1h"]))


def test_a_crash_loop_is_silent(any_collector, connect):
    client, runs = connect(any_collector), itertools.count(2, 2)
    client.store(wire.batch("web1", interval_ns=wire.SECOND_NS // 10))

    def crash():
        now_ns, run = time.time_ns(), next(runs)
        client.store(*({"header": wire.batch(host, run=run, start_ns=now_ns, end_ns=now_ns,
                                             interval_ns=wire.SECOND_NS // 10)["header"]}
                       for host in ("web1", "new")))
        time.sleep(0.2)
        text = any_collector.request("/metrics").body.decode()
        return all(f'flag{{host="{host}",flag="silent"}} 1' in text for host in ("web1", "new"))

    wait_for(crash, "the flag")
    assert crash()
    assert all("silent" in host["flags"] for host in any_collector.cli.hosts().values())


def test_runs_that_were_killed_at_once_are_gaps(any_collector, connect, store):
    collector = any_collector
    openings = [{"header": batch["header"] | {"end_ns": batch["header"]["start_ns"]}}
                for batch in batches([0], run=1) + batches([0], run=4, offset=130)]
    last = batches([0, 1], run=6, offset=260, final=1)
    for batch in openings[1], *last:
        batch["header"]["follows_kill"] = 1
    connect(collector).store(*last, *openings)
    if store == "blocks":
        collector.settle()
    for (since, until), expected in {
        (-70, 400): [(0, 130), (130, 260)], (65, 400): [(65, 130), (130, 260)],
        (200, 400): [(200, 260)], (-70, 130.5): [(0, 130)], (265, 400): [],
    }.items():
        coverage = collector.api(f"query?since={START + since}&until={START + until}")["coverage"]
        assert gaps(coverage) == [("unfinished", *gap, None) for gap in expected], (since, until)


def test_a_late_batch_closes_its_gap(collector, connect):
    connect(collector).store(*batches([0, 2]))
    assert collector.api("query")["coverage"]["missing_batches"] == 1
    connect(collector).store(*batches([1]))
    assert collector.api("query")["warnings"] == []


def test_a_clock_that_steps_back_is_no_gap(collector, connect):
    connect(collector).store(*batches(range(4)), *batches(range(4, 9), offset=-35, final=8))
    assert collector.api("query")["warnings"] == []


def test_the_list_is_cut_and_the_counts_are_not(cli, tmp_path):
    path = wire.write_recording(tmp_path / "holes.fprof", *batches(range(0, 303, 3), offset=-9000),
                                *batches([305], offset=-9000))
    coverage = cli.json("query", "-i", path)["coverage"]
    assert (len(coverage["gaps"]), coverage["gap_count"], coverage["missing_batches"]) == (
        100, 101, 204)


@pytest.mark.unsanitized
def test_an_agent_that_never_comes_back(collector, connect):
    connect(collector).store(*(wire.batch(host, interval_ns=wire.SECOND_NS, final=final)
                               for host, final in [("stopped", 1), ("killed", 0)]))
    found = wait_for(lambda: collector.api("query")["coverage"]["gaps"], "the silence")
    assert [(gap["host"], gap["kind"]) for gap in found] == [("killed", "silent")]


def test_two_agents_under_one_name(collector, start_agent):
    for _ in range(2):
        start_agent(collector, "web1", "--interval", "50ms")
    wait_for(lambda: collector.api("query")["coverage"]["shared_names"] == ["web1"], "the report")
    assert "two agents reported at once as web1" in collector.cli.run("hosts").stderr
    collector.wait_for_log("two agents report at once as web1")
