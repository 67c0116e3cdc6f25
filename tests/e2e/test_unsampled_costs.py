"""Costs that no sample in the scope shows: uprobes, neighbours' hits and mappings."""

import os
import platform

import pytest

from support import paths, process, uprobes, wire
from support.budgets import (FOR_EVER, WITHOUT_EBPF, assert_counted_once, assert_within_one_percent,
                             on_one_cpu, paused, probe_count, record, share_of_a_cpu)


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


def answer(cli, tmp_path):
    return cli.json("query", "-i", tmp_path / "governed.fprof")


@pytest.mark.alone
def test_faults_outside_the_scope_are_counted(record_beside):
    batches = record_beside("-e", "page-faults", "--budget", "100%",
                            command=[paths.STORMS, "faults", 200000])
    assert_counted_once(batches, 200000)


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
    assert_counted_once(batches, 200000)


@pytest.mark.unsanitized
@pytest.mark.alone
def test_a_storm_of_mappings_pauses_side_band_records(cli, tmp_path, record_beside):
    """It writes no record and the interval is long, so only its count can wake the agent."""
    batches = record_beside("--budget", "1%", "--duration", "6s",
                            command=[paths.STORMS, "files", FOR_EVER])
    assert paused(answer(cli, tmp_path))["sideband"] > 0.4
    assert share_of_a_cpu(batches) * 6 < 0.01 * (6 + 20)


@pytest.mark.unsanitized
@pytest.mark.alone
def test_samples_that_are_filtered_out_take_no_memory(record_beside):
    def memory_bytes(calls):
        batches = record_beside("-e", "syscalls:sys_enter_getsid", "--call-graph", "fp",
                                "--interval", "1h", is_exact=False,
                                command=[paths.WORKLOAD, "getsid", calls])
        return batches[-1]["stats"]["agent_memory_bytes"]

    assert memory_bytes(3_000_000) - memory_bytes(300_000) < 10 << 20


@pytest.mark.alone
@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs the eBPF unwinder")
def test_the_stacks_of_a_neighbour_are_not_copied(cgroup, tmp_path, cli):
    """Stopped, `record` reads nothing, and its ring has room for these samples only if bare."""
    db = " ".join(map(str, cgroup.child("db").command(paths.WORKLOAD, "alpha", 500)[3:]))
    spin = f"""sh -c 'echo $$ >"$0" && exec "$@"' {db}"""
    cli.run("record", "-a", "--cgroup", f"{cgroup}/web*", "-o", tmp_path / "f", "-F", 999, "-m",
            "128K", "--call-graph", "ebpf", "--", "sh", "-c",
            f"{spin}; kill -STOP $PPID; {spin}; kill -CONT $PPID")
    samples = sum(sum(wire.column(batch, "cpu_costs", "sampling_count"))
                  for batch in wire.read_recording(tmp_path / "f"))
    assert samples > 900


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
    batches = record_beside("-e", event, "--budget", "100%", command=on_one_cpu(*command),
                            launcher=WITHOUT_EBPF)
    switches = 200000 if "exchanges" in command else 0  # They count for --cgroup's sake too.
    assert_counted_once(batches, 200000 + switches)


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
    assert_counted_once(batches, 50000)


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
