"""The governor, on real events."""

import pytest

from support import paths, process, wire
from support.budgets import (after, assert_within_one_percent, on_one_cpu, paused, probe_count,
                             record, share_of_a_cpu, thinning)


@pytest.mark.parametrize("walk", ["ebpf", "fp"])
def test_a_thinned_clock_still_sums_to_the_cpu_time(cli, cgroup, tmp_path, walk):
    batches, period_ns = record(cli, cgroup, tmp_path, "-F", 20000, "--budget", "1%", "--interval",
                                "1s", "--call-graph", walk, command=[paths.WORKLOAD, "alpha", 3000])

    assert period_ns / 1000 == pytest.approx(cgroup.cpu_time_us(), rel=0.15)
    assert thinning(batches[-1]) > 1  # By how much depends on what a sample costs here.
    assert sum(batch.get("samples", {}).get("rows", 0) for batch in batches) < 3 * 20000 / 2
    assert batches[-1]["header"]["budget_ppm"] == 10000


@pytest.mark.unsanitized
@pytest.mark.alone
def test_a_hot_event_is_thinned_and_its_total_stays_right(cli, cgroup, tmp_path):
    """Its hits alone are within the budget, so it is never paused."""
    batches, period = record(cli, cgroup, tmp_path, "-e", "timer:itimer_state", "--budget", "1%",
                             "--call-graph", "dwarf", "-m", "32M",
                             command=[paths.WORKLOAD, *["alarms", 50, "sleep", 5] * 1200])

    assert thinning(batches[-1]) > 1
    document = cli.json("query", "-i", tmp_path / "governed.fprof")
    assert "timer:itimer_state" not in paused(document)
    lost = sum(batch["stats"].get("lost_records", 0) for batch in batches)
    assert period + lost == pytest.approx(60_000, rel=0.03)


@pytest.mark.alone
def test_a_rare_event_is_not_thinned_with_a_costly_one(cli, cgroup, tmp_path):
    batches, hits = record(cli, cgroup, tmp_path, "-e", "cpu-clock/freq=20000/", "-e",
                           "timer:itimer_state", "--budget", "0.2%", "--interval", "1s",
                           command=[paths.WORKLOAD, *["alpha", 300, "alarms", 1] * 10])
    assert thinning(batches[-1]) > 10 and hits == 10
    assert {wire.column(batch, "events", "thinning")[-1] for batch in batches[2:]} == {0}


def test_a_backlog_is_thinned_for_once_and_keeps_its_period(cli, cgroup, tmp_path):
    """The command stops `record`, which then has several windows' worth of samples to read."""
    script = (f"kill -STOP $PPID; {paths.WORKLOAD} getsid 500000; kill -CONT $PPID; "
              f"{paths.WORKLOAD} sleep 2000")
    batches, period = record(cli, cgroup, tmp_path, "-e", "syscalls:sys_enter_getsid", "--budget",
                             "2%", "--no-raw-samples", "--call-graph", "fp", "-m", "128M",
                             command=["sh", "-c", script])
    assert period + sum(batch["stats"].get("lost_records", 0) for batch in batches) == 500000
    assert len({thinning(batch) for batch in batches} - {0}) == 1


@pytest.mark.unsanitized
@pytest.mark.alone
def test_a_storm_of_hits_is_paused_and_its_total_stays_right(cli, cgroup, tmp_path):
    batches, period = record(cli, cgroup, tmp_path, "-e", "syscalls:sys_enter_getsid", "--budget",
                             "1%", "--interval", "1s", "-m", "32M",
                             command=[paths.WORKLOAD, "steady", 18000])

    assert_within_one_percent(batches)
    assert max(batch["stats"]["agent_memory_bytes"] for batch in batches) < 100 << 20
    assert period == pytest.approx(18 * 300_000, rel=0.15)
    assert thinning(batches[-1]) < max(map(thinning, batches))  # Slices pay for their own samples.
    document = cli.json("query", "-i", tmp_path / "governed.fprof")
    assert paused(document)["syscalls:sys_enter_getsid"] > 0.6


@pytest.mark.unsanitized
@pytest.mark.alone
@pytest.mark.parametrize("hz", [2, 49])
def test_a_paused_event_with_a_frequency_keeps_its_total(cli, cgroup, tmp_path, hz):
    _, period = record(cli, cgroup, tmp_path, "-e", "syscalls:sys_enter_getsid", "-F", hz,
                       "--budget", "1%", command=[paths.WORKLOAD, "steady", 14000])
    document = cli.json("query", "-i", tmp_path / "governed.fprof")
    assert paused(document)["syscalls:sys_enter_getsid"] > 0.5
    assert period == pytest.approx(14 * 300_000, rel=0.3)


@pytest.mark.alone
def test_bursts_keep_their_total_with_a_frequency(cli, cgroup, tmp_path):
    batches, period = record(cli, cgroup, tmp_path, "-e", "timer:itimer_state", "-F", 49,
                             "--budget", "50%",
                             command=[paths.WORKLOAD, *["alarms", 200_000, "sleep", 2200] * 2])
    assert period == pytest.approx(400_000, rel=0.1)
    assert sum(len(wire.column(batch, "samples", "period")) for batch in batches) < 100_000


@pytest.mark.alone
@pytest.mark.parametrize("events", ["{},{}", "{{{},{}}}"])
def test_steering_one_event_leaves_another_whole(cli, cgroup, tmp_path, events):
    events = events.format("syscalls:sys_enter_getppid/freq=49/",
                           "syscalls:sys_enter_getsid/period=100/")
    steps = ["getppid", 20000, *["getsid", 10, "sleep", 250] * 9]
    _, period = record(cli, cgroup, tmp_path, "-e", events, "--budget", "100%",
                       command=on_one_cpu(paths.WORKLOAD, *steps, *steps, "getsid", 20))
    assert period == 200


@pytest.mark.unsanitized
@pytest.mark.alone
def test_an_event_with_a_frequency_sees_a_light_load_soon_after_a_storm(cli, cgroup, tmp_path):
    """The limit lasts for half a minute more, though nothing is paused."""
    quiet = tmp_path / "quiet"
    quiet.symlink_to(paths.WORKLOAD)
    script = (f"timeout 3 {paths.WORKLOAD} forever alarms 100000; sleep 7; "
              f"{quiet} {'alarms 5 sleep 25 ' * 80}")
    record(cli, cgroup, tmp_path, "-e", "timer:itimer_state", "-F", 49, "--budget", "1%",
           command=on_one_cpu("sh", "-c", script))
    document = cli.json("query", "-i", tmp_path / "governed.fprof")
    assert paused(document)["timer:itimer_state"] > 0.1
    rows = cli.rows("comm", "-i", tmp_path / "governed.fprof")
    assert rows["quiet"]["period"] == pytest.approx(400, rel=0.1)


@pytest.mark.unsanitized
@pytest.mark.alone
def test_a_paced_load_whose_rests_tracing_fills_is_not_doubled(cli, cgroup, tmp_path):
    _, period = record(cli, cgroup, tmp_path, "-e", "syscalls:sys_enter_getsid", "--budget", "2%",
                       command=[paths.WORKLOAD, "brisk", 8000])
    # If other work fills the CPUs it cannot keep up in a slice, and reads low.
    assert 0.4 < period / (8000 * 4000) < 1.5


@pytest.mark.unsanitized
@pytest.mark.alone
def test_a_quiet_thread_keeps_its_total_beside_a_storm_on_another_cpu(cli, cgroup, tmp_path):
    quiet = tmp_path / "quiet"
    quiet.symlink_to(paths.WORKLOAD)
    storm, calls = (" ".join(map(str, command)) for command in (
        on_one_cpu(paths.WORKLOAD, "forever", "getsid", 100000),
        on_one_cpu(quiet, *["getsid", 2, "naps", 1] * 2000, nth=-1)))
    script = f"{storm} & sleep 1; for i in $(seq 50); do {calls}; done; kill $!"
    record(cli, cgroup, tmp_path, "-e", "syscalls:sys_enter_getsid", "--budget", "2%",
           command=["sh", "-c", script])
    rows = cli.rows("comm", "-i", tmp_path / "governed.fprof")
    assert rows["quiet"]["period"] == pytest.approx(50 * 4000, rel=0.4)


@pytest.mark.unsanitized
@pytest.mark.alone
def test_a_storm_that_changes_cpu_keeps_its_total(cli, cgroup, tmp_path):
    """It works between its calls: a bare loop's total would rest on the price of a hit."""
    steps = ["getsid", 1000, "alpha", 1] * 100
    here, there = (" ".join(map(str, on_one_cpu(paths.WORKLOAD, *steps, nth=nth)))
                   for nth in (0, -1))
    script = f"while ((SECONDS < 12)); do {here}; {there}; echo >>{tmp_path}/rounds; done"
    _, calls = record(cli, cgroup, tmp_path, "-e", "syscalls:sys_enter_getsid", "--budget", "5%",
                      command=["bash", "-c", script])
    assert calls == pytest.approx((tmp_path / "rounds").stat().st_size * 2e5, rel=0.25)


@pytest.mark.unsanitized
@pytest.mark.alone
def test_system_calls_outside_the_scope_pause_every_system_calls_tracepoint(
        cli, cgroup, tmp_path, start_workload):
    """They hit neither event, but take the slow path while either is open."""
    start_workload("forever", "getppid", 100000)
    events = ["syscalls:sys_enter_getsid", "syscalls:sys_exit_getpgid"]
    batches, _ = record(cli, cgroup, tmp_path, "-e", ",".join(events), "-e", "cpu-clock",
                        "--budget", "1%", "--interval", "1s",
                        command=[paths.WORKLOAD, "alpha", 100, "sleep", 3000])

    shares = paused(cli.json("query", "-i", tmp_path / "governed.fprof"))
    assert shares.keys() == set(events) and min(shares.values()) > 0.6
    assert probe_count(batches) > 100000


@pytest.mark.unsanitized
@pytest.mark.alone
@pytest.mark.parametrize("group", ["{syscalls:sys_enter_getsid,cpu-clock}",
                                   "{cpu-clock,syscalls:sys_enter_getsid}"])
def test_a_clock_runs_on_while_its_group_is_paused(cli, cgroup, tmp_path, group):
    record(cli, cgroup, tmp_path, "-e", group, "-F", 99, "--budget", "2%", "--duration", "4s",
           command=[paths.WORKLOAD, "forever", "getsid", 100000])
    path = tmp_path / "governed.fprof"
    assert paused(cli.json("query", "-i", path)).keys() == {"syscalls:sys_enter_getsid"}
    clock, = cli.json("query", "-i", path, "--event", "cpu-clock")["events"]
    assert clock["period"] / 1000 == pytest.approx(cgroup.cpu_time_us(), rel=0.15)


@pytest.mark.alone
@pytest.mark.parametrize("budget", ["off", "100%"])
def test_each_hit_of_a_tracepoint_is_priced_once(cli, cgroup, tmp_path, budget):
    batches, _ = record(cli, cgroup, tmp_path, "-e", "syscalls:sys_enter_getsid", "-c", 1000,
                        "--budget", budget, command=[paths.WORKLOAD, "getsid", 500000])
    assert probe_count(batches) == pytest.approx(500000, rel=0.1)


def test_a_throttled_tracepoint_runs_again_in_the_next_interval(cli, cgroup, tmp_path):
    batches, _ = record(cli, cgroup, tmp_path, "-e", "sched:sched_stat_runtime", "--interval",
                        "300ms", command=[paths.WORKLOAD, *["sleep", 1] * 1500])
    assert batches[0]["stats"]["throttles"] > 0
    assert all(batch["samples"]["rows"] > 0 for batch in batches[1:4])


def test_restarting_a_throttled_group_leaves_other_events_whole(cli, cgroup, tmp_path):
    batches, calls = record(
        cli, cgroup, tmp_path, "-e", "{syscalls:sys_enter_getpgid,sched:sched_stat_runtime}", "-e",
        "syscalls:sys_enter_getsid", "--interval", "300ms",
        command=[paths.WORKLOAD, *["getsid", 2, "sleep", 1] * 1000])
    assert batches[0]["stats"]["throttles"] > 0 and calls == 2000


def test_a_period_in_nanoseconds_is_not_priced_as_so_many_hits(cli, cgroup, tmp_path):
    batches, period = record(cli, cgroup, tmp_path, "-e", "sched:sched_stat_runtime", "-c", 1000000,
                             command=[paths.WORKLOAD, "alpha", 200])
    assert period > 100e6 and share_of_a_cpu(batches) < 1


@pytest.mark.alone
def test_a_storm_of_system_calls_is_counted_for_part_of_the_time(
        cli, cgroup, tmp_path, start_workload):
    start_workload("forever", "getppid", 100000)  # Outside the scope, but slowed all the same.
    batches, _ = record(cli, cgroup, tmp_path, "--syscalls", "--budget", "2%", "--interval", "1s",
                        command=[paths.WORKLOAD, *["getsid", 10, "sleep", 1] * 5000])

    settled = after(batches, 0.9)
    assert share_of_a_cpu(settled) - share_of_a_cpu(settled, []) < 0.02  # The kernel's part.
    summary = cli.json("summary", "-i", tmp_path / "governed.fprof", "--comm", "workload")
    assert 0.5 < paused(summary)["syscalls"] < 1
    assert any("paused --syscalls" in warning for warning in summary["warnings"])
    calls = {call["name"]: call for call in summary["rows"][0]["syscalls"]}
    assert 0 < calls["getsid"]["calls"] < 50000 / 2
    assert any(batch.get("syscalls", {}).get("rows") for batch in after(batches, 1.9))
    # A call that began before a pause is not matched with a return after it.
    assert max(call["max_ns"] for call in calls.values()) < 0.5e9


@pytest.mark.unsanitized
@pytest.mark.alone
def test_a_storm_of_switches_is_followed_for_part_of_the_time(cli, cgroup, tmp_path):
    batches, waited_ns = record(cli, cgroup, tmp_path, "--off-cpu", "--budget", "1%", "--interval",
                                "1s", "--duration", "10s",
                                command=[paths.WORKLOAD, "forever", "naps", 1000])

    assert_within_one_percent(batches)
    # The one thread waits whenever it does not run. A wait left open at a pause would add to that.
    assert 0.7 < waited_ns / (10e9 - 1000 * cgroup.cpu_time_us()) < 1.05
    document = cli.json("query", "-i", tmp_path / "governed.fprof", "--event", "off-cpu")
    assert paused(document)["off-cpu"] > 0.5


@pytest.mark.unsanitized
@pytest.mark.alone
def test_long_waits_keep_their_time_and_stack_in_a_storm_of_switches(cli, cgroup, tmp_path):
    sleeper = tmp_path / "sleeper"
    sleeper.symlink_to(paths.WORKLOAD)
    script = (f"(sleep 0.5; exec timeout 4.5 {paths.WORKLOAD} forever naps 1000) & "
              f"exec {sleeper} {'alpha 30 sleep 70 ' * 50}")
    record(cli, cgroup, tmp_path, "--off-cpu", "--budget", "0.5%", "--interval", "1s",
           command=["sh", "-c", script])

    path = tmp_path / "governed.fprof"
    assert paused(cli.json("query", "-i", path, "--event", "off-cpu"))["off-cpu"] > 0.4
    rows = cli.rows("sym", "-i", path, "--event", "off-cpu", "--comm", "sleeper", "--children")
    assert rows["sleep_ms"]["children_period"] == pytest.approx(3.5e9, rel=0.1)


@pytest.mark.unsanitized
@pytest.mark.alone
def test_a_wait_outlasts_a_pause_and_none_is_older_than_its_batch(
        cli, cgroup, tmp_path, start_workload):
    start_workload("sleep", 2800, "alpha", 10, cgroup=cgroup)  # It wakes in the storm.
    sleeper = tmp_path / "sleeper"
    sleeper.symlink_to(paths.WORKLOAD)
    script = (f"(sleep 0.3; exec timeout 3 {paths.WORKLOAD} forever naps 1000) & "
              f"exec {sleeper} sleep 9000")
    batches, _ = record(cli, cgroup, tmp_path, "--off-cpu", "--budget", "0.5%", "--interval", "1s",
                        command=["sh", "-c", script])

    pauses_ns = [wire.column(batch, "events", "paused_ns")[-1] for batch in batches]
    assert pauses_ns[2] > 0 and pauses_ns[-2] == 0
    assert max(max(wire.column(batch, "samples", "period")) for batch in batches[1:4]) < 2e9
    rows = cli.rows("sym", "-i", tmp_path / "governed.fprof", "--event", "off-cpu", "--comm",
                    "sleeper", "--children")
    assert rows["sleep_ms"]["children_period"] == pytest.approx(9e9, rel=0.05)


@pytest.mark.unsanitized
@pytest.mark.alone
def test_a_storm_of_threads_in_brief_cgroups_loses_no_fault(cli, cgroup, tmp_path):
    script = f"""{paths.WORKLOAD} threads 30000
        for i in $(seq 20); do
            mkdir $0/$i
            sh -c 'echo $$ >$0/cgroup.procs; exec {paths.WORKLOAD} threads 1000' $0/$i
            rmdir $0/$i
        done"""
    record(cli, cgroup, tmp_path, "--budget", "0.2%", command=["sh", "-c", script, cgroup.folder])
    summary = cli.json("summary", "-i", tmp_path / "governed.fprof")
    assert "exits" in paused(summary)
    assert summary["run_ns"] / 1000 == pytest.approx(cgroup.cpu_time_us(), rel=0.02)


@pytest.mark.unsanitized
@pytest.mark.alone
def test_a_storm_of_threads_loses_their_names_and_none_of_their_faults(cli, cgroup, tmp_path):
    threads = 100_000
    batches, _ = record(cli, cgroup, tmp_path, "--budget", "0.4%", "--interval", "1s",
                        command=[paths.WORKLOAD, "threads", threads, "major", 256, "sleep", 100])

    assert max(batch["stats"]["agent_memory_bytes"] for batch in batches) < 100 << 20
    summary = cli.json("summary", "-i", tmp_path / "governed.fprof", "--sort", "comm")
    assert paused(summary).keys() - {"filter"} == {"sideband", "exits"}
    assert summary["lost_activity"] == 0
    assert 0 < summary["minor_faults"] - threads < 1000  # The rest are those of starting.
    assert 0 <= summary["major_faults"] - 256 < 10
    assert summary["run_ns"] / 1000 == pytest.approx(cgroup.cpu_time_us(), rel=0.05)


@pytest.mark.unsanitized
def test_a_fork_storm_is_not_followed_and_its_run_time_is_kept(cli, cgroup, tmp_path):
    children = 4000
    batches, _ = record(cli, cgroup, tmp_path, "--budget", "0.1%",
                        command=[paths.WORKLOAD, "fork", children])

    assert sum(batch["threads"]["rows"] for batch in batches) < children / 2
    summary = cli.json("summary", "-i", tmp_path / "governed.fprof", "--sort", "comm")
    assert "[others]" in [row["keys"]["comm"] for row in summary["rows"]]
    assert summary["run_ns"] / 1000 == pytest.approx(cgroup.cpu_time_us(), rel=0.25)


@pytest.mark.unsanitized
@pytest.mark.alone
def test_an_exec_is_noticed_while_side_band_records_are_paused(
        cli, cgroup, tmp_path, start_workload):
    start_workload("forever", "fork", 20, "sleep", 1)
    wrapper = f"sleep 2; for i in $(seq 50000); do :; done; exec {paths.WORKLOAD} alpha 1000"
    record(cli, cgroup, tmp_path, "--budget", "0.5%", command=["bash", "-c", wrapper])

    assert paused(cli.json("query", "-i", tmp_path / "governed.fprof"))["sideband"] > 0.3
    rows = cli.rows("comm,sym", "-i", tmp_path / "governed.fprof")
    assert rows["workload", "spin_alpha"]["period"] == pytest.approx(1e9, rel=0.15)


def test_switch_records_are_side_band_and_not_samples(root, cli, tmp_path):
    path = tmp_path / "waits.fprof"
    cli.run("record", "--off-cpu", "-o", path, "--", paths.WORKLOAD, *["sleep", 1] * 200)
    (cost,) = cli.json("stats", "-i", path)["costs"]
    assert sum(cpu["sideband"]["count"] for cpu in cost["cpus"]) >= 2 * 200  # Out, and in again.


def test_record_is_not_thinned_unless_asked(cli, cgroup, tmp_path):
    batches, _ = record(cli, cgroup, tmp_path, "-F", 20000, command=[paths.WORKLOAD, "alpha", 1000])
    assert max(map(thinning, batches)) == 0


def test_record_pauses_nothing_unless_asked(cli, cgroup, tmp_path):
    record(cli, cgroup, tmp_path, "--syscalls", command=[paths.WORKLOAD, "getsid", 2_000_000])
    summary = cli.json("summary", "-i", tmp_path / "governed.fprof", "--comm", "workload")
    assert not paused(summary)
    assert {call["name"]: call["calls"] for call in summary["rows"][0]["syscalls"]}[
        "getsid"] == 2_000_000


def test_the_agent_has_a_budget_by_default(collector, cgroup, own, new_path, start_workload):
    agent = own(process.Process(
        [paths.AGENT, "--collector", collector.ingest_url, "--cgroup", cgroup, "--state",
         new_path("state"), "-F", 20000], new_path("agent.log"))).wait_for_log("sampling")
    start_workload("forever", "alpha", 100, cgroup=cgroup)
    agent.wait_for_log("thinning")


@pytest.mark.parametrize("arguments, words", [
    (["-a", "--budget", "0.01"], "% sign"),
    (["-a", "--budget", "150%"], "to 100%"),
    (["--budget", "1%", "--", "true"], "needs -a"),
])
def test_a_bad_budget_is_refused(cli, tmp_path, arguments, words):
    assert words in cli.run("record", "-o", tmp_path / "f", *arguments, status=2).stderr
