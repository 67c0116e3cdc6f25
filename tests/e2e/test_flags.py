"""The flags of `fleetprof hosts`, from batches whose figures are known."""

import time
from datetime import datetime

import pytest

from support import wire
from support.process import wait_for
from support.programs import answer
from support.wire import SECOND_NS, Sample

MS_NS = 10**6
YEAR_NS = 365 * 86400 * SECOND_NS


def series(stats, samples=1000, step_s=10, **header):
    """A batch of web1 for each item of `stats`, up to now. None leaves a gap."""
    first_s = int(time.time()) - len(stats) * step_s
    return [wire.batch("web1", [Sample(count=samples)], stats=item, sequence=i,
                       start_ns=(first_s + i * step_s) * SECOND_NS, interval_ns=step_s * SECOND_NS,
                       end_ns=(first_s + (i + 1) * step_s) * SECOND_NS, **header)
            for i, item in enumerate(stats) if item is not None]


def losses(*counts):
    return [{"lost_records": count} for count in counts]


def details(host):
    assert host["flags"] == [detail["flag"] for detail in host["flag_details"]]
    return {detail["flag"]: detail for detail in host["flag_details"]}


def to_ns(text):
    return int(datetime.fromisoformat(text).timestamp()) * SECOND_NS


@pytest.fixture
def flags_of(collector, connect):
    def store(documents):
        connect(collector).store(*documents)
        return details(collector.cli.hosts()["web1"])
    return store


def test_a_burst_is_not_averaged_away(ask):
    batches = series(losses(*[0] * 20, 250, 1000, *[0] * 40, 250, 0, 0, 0))
    run = ask(*batches)
    (host,) = answer(run, "hosts")["hosts"]
    drop = details(host)["drop"]
    assert host["drop_rate"] < 0.05 and (drop["value"], drop["active"]) == (0.5, False)
    assert [(to_ns(one["since"]), to_ns(one["until"]), one["peak"])
            for one in drop["episodes"]] == [
        (batches[first]["header"]["start_ns"], batches[last]["header"]["end_ns"], peak)
        for first, last, peak in [(20, 21, 0.5), (62, 62, 0.2)]]
    assert "peak 20.00%" in run("hosts", "--host", "web1", "--check", status=3).stdout
    run("hosts", "--since", "25s", "--check")


def test_a_figure_that_hovers_makes_one_episode(flags_of):
    drop = flags_of(series(losses(*[60, 45, 45, 45, 45, 60, 0, 0] * 3)))["drop"]
    assert drop["active"] and [one["until"] for one in drop["episodes"]] == [None]


def test_a_few_samples_are_no_evidence(flags_of):
    assert flags_of(series(losses(0, 0, 2, *[0] * 20), samples=5)) == {}


@pytest.mark.parametrize("stats, flag", [
    ({"throttles": 500}, "throttled"), ({"dropped_batches": 1}, "spool-loss"),
    ({"agent_cpu_ns": 6 * SECOND_NS}, "agent-overhead")])
@pytest.mark.parametrize("calm_batches, active", [(2, True), (3, False)])
def test_a_flag_clears_after_half_a_minute(flags_of, stats, flag, calm_batches, active):
    flags = flags_of(series([{}, stats, *[{}] * calm_batches]))
    assert {name: detail["active"] for name, detail in flags.items()} == {flag: active}


@pytest.mark.parametrize("agent_ms, flags", [
    ([300], []), ([190, *[4] * 20], []), ([220, *[4] * 20], ["over-budget"]), ([4] * 30, []),
    ([15] * 30, ["over-budget"])])
def test_a_budget_allows_a_burst(flags_of, agent_ms, flags):
    batches = series([{"agent_cpu_ns": ms * MS_NS} for ms in agent_ms], step_s=1, budget_ppm=10_000)
    costs = {"cpu_costs": {"cpu": [0, 1], "sampling_ns": [5 * MS_NS, 4 * MS_NS]}}
    assert list(flags_of([batch | costs for batch in batches])) == flags


def test_only_a_running_agent_falls_silent(collector, connect):
    client = connect(collector)
    client.store(wire.batch("stopped", interval_ns=SECOND_NS, final=1),
                 wire.batch("recorded", interval_ns=SECOND_NS, origin=1),
                 wire.batch("web1", interval_ns=SECOND_NS))
    assert collector.cli.hosts()["web1"]["flags"] == []
    wait_for(lambda: collector.cli.hosts()["web1"]["flags"], "web1 to fall silent")
    hosts = collector.cli.hosts()
    assert details(hosts["web1"])["silent"]["active"]
    assert hosts["stopped"]["flags"] == hosts["recorded"]["flags"] == []
    client.store(wire.batch("web1", sequence=1))
    assert collector.cli.hosts()["web1"]["flags"] == []


def test_a_gap_is_a_past_silence(flags_of):
    silent = flags_of(series([{}, *[None] * 6, {}]))["silent"]
    assert (silent["active"], silent["value"]) == (False, 60)


@pytest.mark.parametrize("written, sent, flags, age_s", [
    ("1970", "1970", ["clock-skew"], 600), ("future", "future", ["clock-skew"], 600),
    ("right", "right", [], 600), ("right", "1970", ["clock-skew"], 600),
    ("1970", "right", [], 0), ("future", "right", [], 0)])
def test_samples_are_found_whatever_the_clock(collector, connect, written, sent, flags, age_s):
    """The batch is ten minutes in the spool, and the clock may be set in that time."""
    now_ns = time.time_ns()
    clocks = {"1970": 1000 * SECOND_NS, "right": now_ns, "future": now_ns + 10 * YEAR_NS}
    batch = wire.batch("web1", [Sample(count=7)], end_ns=clocks[written] - 600 * SECOND_NS)
    assert connect(collector).send(batch, sent_ns=clocks[sent])["status"] == "stored"
    assert collector.cli.hosts()["web1"]["flags"] == flags
    (event,) = collector.api(f"query?since={age_s + 60}s&until={age_s}s")["events"]
    assert event["samples"] == 7


def test_the_skew_allowed_is_a_setting(start_collector, connect):
    for arguments, flags in ([], ["clock-skew"]), (["--max-clock-skew", "2m"], []):
        collector = start_collector(*arguments)
        connect(collector).send(wire.batch("web1"), sent_ns=time.time_ns() + 50 * SECOND_NS)
        assert collector.cli.hosts()["web1"]["flags"] == flags
