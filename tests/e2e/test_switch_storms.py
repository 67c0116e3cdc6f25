"""What context switches cost under --cgroup, and how the budget answers a storm of them."""

import pytest

from support import paths, process, wire
from support.budgets import FOR_EVER, WITHOUT_EBPF, assert_counted_once, on_one_cpu, paused, record

pytestmark = [pytest.mark.alone, pytest.mark.unsanitized]


def exchanges(count, partner):
    return on_one_cpu(paths.STORMS, "exchanges", count, partner.folder / "cgroup.procs")


@pytest.fixture
def start_storm(cgroup, start_workload):
    """Between two of the scope's neighbours."""
    def start(delay_s=0):
        return start_workload("-c", f'sleep {delay_s}; exec "$@"', "sh",
                              *exchanges(FOR_EVER, cgroup.child("cache")), program="sh",
                              cgroup=cgroup.child("db"))
    return start


def test_a_switch_is_priced_by_the_cgroups_on_its_sides(cli, cgroup, tmp_path):
    def each_ns(partner):
        cli.run("record", "-a", "--cgroup", cgroup.child("web"), "-o", tmp_path / "f", "-F", 999,
                "--budget", "100%", "--", *cgroup.child("db").command(*exchanges(50000, partner)))
        batches = wire.read_recording(tmp_path / "f")
        assert_counted_once(batches, 100000)
        return sum(sum(wire.column(batch, "cpu_costs", "probe_ns")) for batch in batches) / 100000

    inside, between, into = (each_ns(cgroup.child(name)) for name in ("db", "cache", "web"))
    assert into > 1.5 * between and between > 1.5 * inside


def test_a_clock_is_moved_and_loses_nothing(cli, cgroup, tmp_path, start_storm):
    """Its interval is the default, so only the storm can wake it in time."""
    scope = cgroup.child("web")
    start_storm(delay_s=1)
    batches, period_ns = record(cli, scope, tmp_path, "--budget", "1%",
                                command=on_one_cpu(paths.WORKLOAD, "alpha", 5000, nth=-1))

    assert 0.03e9 < sum(max(wire.column(batch, "cpu_costs", "probe_ns"))
                        for batch in batches) < 0.01 * (5 + 20) * 1e9
    assert period_ns / 1000 == pytest.approx(scope.cpu_time_us(), rel=0.1)
    answer = cli.json("query", "-i", tmp_path / "governed.fprof")
    assert paused(answer).keys() - {"sideband", "exits"} == {"filter"}
    assert 0.3 < paused(answer)["filter"] < 0.9
    assert any("filter for --cgroup" in warning for warning in answer["warnings"])
    assert "storms" not in cli.rows("comm", "-i", tmp_path / "governed.fprof")


@pytest.mark.parametrize("event", ["sched:sched_switch", "context-switches"])
def test_an_event_that_follows_switches_is_paused_in_its_scope(
        cli, cgroup, tmp_path, start_storm, event):
    """Each of the command's milliseconds ends in a sleep."""
    start_storm()
    _, switches = record(cli, cgroup.child("web"), tmp_path, "-e", "cpu-clock/freq=49/", "-e",
                         event, "-c", 1, "--budget", "2%",
                         command=on_one_cpu(paths.WORKLOAD, "steady", 8000, nth=-1))
    shares = paused(cli.json("query", "-i", tmp_path / "governed.fprof"))
    assert shares.keys() - {"sideband", "exits", "filter"} == {event} and shares[event] > 0.6
    assert switches == pytest.approx(8000, rel=0.3)


def test_an_event_that_counts_time_is_not_throttled_in_slices(cli, cgroup, tmp_path, start_storm):
    start_storm()
    here, there = (" ".join(map(str, on_one_cpu(paths.WORKLOAD, "alpha", 100, nth=nth)))
                   for nth in (0, -1))
    batches, _ = record(cli, cgroup.child("web"), tmp_path, "-e", "sched:sched_stat_runtime", "-c",
                        1000000, "--budget", "2%", "--duration", "5s",
                        command=["sh", "-c", f"while true; do {here}; {there}; done"])
    assert any(wire.column(batch, "events", "paused_ns")[0] for batch in batches)
    assert not any(batch["stats"].get("throttles") for batch in batches)


def test_fault_counts_that_take_in_neighbours_say_so(cli, cgroup, tmp_path, start_storm):
    start_storm()
    process.run(*WITHOUT_EBPF, cli.program, "record", "-a", "--cgroup", cgroup.child("web"),
                "--budget", "1%", "--duration", "3s", "-o", tmp_path / "f")
    summary = cli.json("summary", "-i", tmp_path / "f")
    assert paused(summary)["scope"] > 0.4
    assert any("the faults of other cgroups" in warning for warning in summary["warnings"])


def test_the_kernel_filters_again_afterwards(
        collector, cgroup, start_agent, start_workload, start_storm):
    def hit():
        start_workload("alarms", 1000, cgroup=cgroup.child("web1")).wait()
        start_workload("alarms", 100, cgroup=cgroup.child("db")).wait()

    agent = start_agent(collector, "web1", "-e", "timer:itimer_state", "--budget", "5%")
    hit()
    storm = start_storm()
    agent.wait_for_log("filtering --cgroup in the agent")
    storm.kill()
    hit()
    agent.wait_for_log("filtering --cgroup in the kernel again")
    hit()
    agent.stop()
    assert collector.cli.rows("host")["web1"]["period"] == 3000
