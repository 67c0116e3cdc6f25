"""Costs that no sample in the scope shows: uprobes, neighbours' hits, switches and mappings."""

import os
import platform

import pytest

from support import paths, process, uprobes, wire
from support.budgets import assert_within_one_percent, paused, probe_count, record, share_of_a_cpu

FOR_EVER = 10 ** 12


@pytest.fixture
def probes(root, own, tmp_path):
    if not uprobes.are_supported():
        pytest.skip("needs a kernel with uprobes")
    return own(uprobes.Uprobes(tmp_path))


@pytest.fixture
def record_beside(cli, cgroup, tmp_path):
    """Records `web*`, or `web` if is_exact, while the command runs in its neighbour `db`."""
    def run(*arguments, command, is_exact=True, launcher=()):
        scope = cgroup.child("web") if is_exact else f"{cgroup}/web*"
        process.run(*launcher, cli.program, "record", "-a", "--cgroup", scope, "-o",
                    tmp_path / "governed.fprof", *arguments, "--",
                    *cgroup.child("db").command(*command))
        return wire.read_recording(tmp_path / "governed.fprof")
    return run


def on_one_cpu(*command, nth=0):
    return ["taskset", "-c", sorted(os.sched_getaffinity(0))[nth], *command]


def answer(cli, tmp_path):
    return cli.json("query", "-i", tmp_path / "governed.fprof")


@pytest.mark.alone
def test_faults_outside_the_scope_are_counted(record_beside):
    batches = record_beside("-e", "page-faults", "--budget", "100%",
                            command=[paths.STORMS, "faults", 200000])
    assert probe_count(batches) == pytest.approx(200000, rel=0.1)


@pytest.mark.unsanitized
@pytest.mark.alone
def test_faults_outside_the_scope_pause_their_event(cli, tmp_path, record_beside):
    record_beside("-e", "page-faults,cpu-clock", "--budget", "0.3%", "--duration", "4s",
                  command=[paths.STORMS, "faults", FOR_EVER])
    assert paused(answer(cli, tmp_path)).get("page-faults", 0) > 0.4
    assert "cpu-clock" not in paused(answer(cli, tmp_path))


@pytest.mark.alone
def test_mappings_of_data_are_counted(record_beside):
    batches = record_beside("--budget", "100%", command=[paths.STORMS, "mappings", 200000])
    assert probe_count(batches) == pytest.approx(200000, rel=0.1)


@pytest.mark.unsanitized
@pytest.mark.alone
def test_a_storm_of_mappings_pauses_side_band_records(cli, tmp_path, record_beside):
    """It writes no record and the interval is long, so only its count can wake the agent."""
    batches = record_beside("--budget", "1%", "--duration", "6s",
                            command=[paths.STORMS, "files", FOR_EVER])
    assert paused(answer(cli, tmp_path))["sideband"] > 0.4
    assert share_of_a_cpu(batches) * 6 < 0.01 * (6 + 20)


def test_the_hits_of_a_neighbour_that_the_agent_filters_out_are_priced(record_beside):
    batches = record_beside("-e", "syscalls:sys_enter_getsid", "-c", 1000, is_exact=False,
                            command=[paths.WORKLOAD, "getsid", 500000])
    assert not any(batch.get("samples", {}).get("rows") for batch in batches)
    assert probe_count(batches) == pytest.approx(500000, rel=0.1)


@pytest.mark.alone
@pytest.mark.parametrize("event, command", [
    ("syscalls:sys_enter_getsid", [paths.WORKLOAD, "getppid", 200000]),
    ("sched:sched_switch", [paths.STORMS, "exchanges", 100000]),
    ("sched:sched_stat_runtime", [paths.STORMS, "exchanges", 100000]),
])
def test_passes_are_counted_without_ebpf(record_beside, event, command):
    script = ('mount -t tracefs none /sys/kernel/tracing; '
              'exec setpriv --bounding-set -bpf,-sys_admin "$0" "$@"')
    batches = record_beside("-e", event, "--budget", "100%", command=on_one_cpu(*command),
                            launcher=["unshare", "--mount", "sh", "-c", script])
    switches = 200000 if "exchanges" in command else 0  # They count for --cgroup's sake too.
    assert probe_count(batches) - switches == pytest.approx(200000, rel=0.1)


@pytest.mark.unsanitized
@pytest.mark.alone
@pytest.mark.parametrize("in_scope", [True, False])
def test_a_storm_on_a_uprobe_is_paused(cli, cgroup, tmp_path, probes, start_workload, in_scope):
    """It has the name of a tracepoint of the kernel's, whose passes are not its own."""
    event = probes.add("at_load", name="sched_process_exec")
    storm = [probes.program, "labels", FOR_EVER]
    if not in_scope:
        start_workload(*storm[1:], program=storm[0])
    batches, _ = record(cli, cgroup, tmp_path, "-e", f"{event},cpu-clock", "--budget", "1%",
                        "--interval", "1s", "--duration", "6s",
                        command=storm if in_scope else [paths.WORKLOAD, "forever", "alpha", 1])
    assert_within_one_percent(batches)
    assert paused(answer(cli, tmp_path))[event] > 0.8


@pytest.mark.alone
@pytest.mark.parametrize("budget, period", [("off", 1), ("off", 100), ("100%", 100)])
def test_each_hit_of_a_uprobe_is_priced_once(cli, cgroup, tmp_path, probes, budget, period):
    batches, hits = record(cli, cgroup, tmp_path, "-e", probes.add("at_load"), "-c", period,
                           "-m", "32M", "--budget", budget,
                           command=on_one_cpu(probes.program, "labels", 50000))
    assert hits == 50000
    assert probe_count(batches) == pytest.approx(50000, rel=0.1)


@pytest.mark.alone
@pytest.mark.skipif(platform.machine() != "x86_64" or len(os.sched_getaffinity(0)) < 2,
                    reason="needs two x86-64 CPUs")
@pytest.mark.parametrize("dearer", [{"symbol": "at_load"},
                                    {"symbol": "pass_labels", "at_return": True}])
def test_a_step_or_a_return_makes_a_uprobe_dearer(cli, cgroup, tmp_path, own, probes, dearer):
    """One recording has both, each on a CPU of its own, so the unit costs are the same."""
    others = own(uprobes.Uprobes(tmp_path))
    script = "; ".join(" ".join(map(str, on_one_cpu(each.program, "labels", 50000, nth=nth)))
                       for nth, each in enumerate([probes, others]))
    record(cli, cgroup, tmp_path, "-e", probes.add("at_nop"), "-e", others.add(**dearer), "-c", 100,
           command=["sh", "-c", script])
    (cost,) = cli.json("stats", "-i", tmp_path / "governed.fprof")["costs"]
    by_cpu = {cpu["cpu"]: cpu["probes"]["time_ns"] for cpu in cost["cpus"]}
    plain_ns, dearer_ns = (by_cpu[cpu] for cpu in sorted(os.sched_getaffinity(0))[:2])
    assert dearer_ns > 1.3 * plain_ns


@pytest.mark.alone
def test_a_switch_into_the_scope_is_priced_higher(record_beside, cgroup):
    def each_ns(partner):
        batches = record_beside("-F", 999, "--budget", "100%", command=on_one_cpu(
            paths.STORMS, "exchanges", 50000, cgroup.child(partner).folder / "cgroup.procs"))
        assert probe_count(batches) == pytest.approx(100000, rel=0.1)
        return sum(sum(wire.column(batch, "cpu_costs", "probe_ns")) for batch in batches) / 100000

    assert each_ns("web") > 1.5 * each_ns("other")


@pytest.mark.unsanitized
@pytest.mark.alone
def test_a_storm_of_switches_moves_the_filter_and_loses_nothing(
        cli, cgroup, tmp_path, start_workload):
    """Its interval is the default, so only the storm can wake it in time."""
    scope = cgroup.child("web")
    neighbour = ["sh", "-c", 'sleep 1; exec "$@"', "sh",
                 *on_one_cpu(paths.STORMS, "exchanges", FOR_EVER)]
    start_workload(*neighbour[1:], program=neighbour[0], cgroup=cgroup.child("db"))
    batches, period_ns = record(cli, scope, tmp_path, "--budget", "1%",
                                command=on_one_cpu(paths.WORKLOAD, "alpha", 5000, nth=-1))

    assert 0.03e9 < sum(max(wire.column(batch, "cpu_costs", "probe_ns"))
                        for batch in batches) < 0.2e9
    assert period_ns / 1000 == pytest.approx(scope.cpu_time_us(), rel=0.1)
    assert not paused(answer(cli, tmp_path))
    assert "storms" not in cli.rows("comm", "-i", tmp_path / "governed.fprof")


@pytest.mark.unsanitized
@pytest.mark.alone
def test_the_kernel_filters_again_after_a_storm_of_switches(
        collector, cgroup, start_agent, start_workload):
    def fault():
        start_workload("minor", 1000, cgroup=cgroup.child("web1")).wait()
        start_workload("minor", 100, cgroup=cgroup.child("db")).wait()

    agent = start_agent(collector, "web1", "-e", "minor-faults", "--call-graph", "fp", "--budget",
                        "3%")
    fault()
    naps = [start_workload("forever", "naps", 1000) for _ in range(8)]
    agent.wait_for_log("filtering --cgroup in the agent")
    for each in naps:
        each.kill()
    fault()
    agent.wait_for_log("filtering --cgroup in the kernel again")
    fault()
    agent.stop()
    assert collector.cli.rows("sym")["fault_minor"]["period"] == pytest.approx(3000, abs=6)
