"""What profiling cost, as `stats`, `hosts`, `query` and `record` show it."""

import re
import resource

import pytest

from support import paths, wire
from support.programs import answer
from support.wire import Sample

ELAPSED_NS = 120_345_432_522
COSTS = {"sampling_count": 2_247_030, "sampling_ns": 1_705_370_307,
         "multiplexing_count": 111_354, "multiplexing_ns": 3_111_550_168,
         "sideband_count": 1_237_358, "sideband_ns": 13_591_276_893}
REMEDY = "use fewer events (-e), a longer period (-c) or a lower frequency (-F)"


def costly_host():
    """Two batches, between which each of CPU 0's figures is split. CPU 3 does little."""
    end_ns = wire.batch("web1")["header"]["end_ns"]
    times = [end_ns - ELAPSED_NS, end_ns - 60 * wire.SECOND_NS, end_ns]
    for half in 0, 1:
        batch = wire.batch("web1", [Sample()], stats={"agent_cpu_ns": 505_470_324 // 2},
                           sequence=half, start_ns=times[half], end_ns=times[half + 1])
        yield batch | {"cpu_costs": {"cpu": [0, 3]} | {name: [(total + half) // 2, 1]
                                                       for name, total in COSTS.items()}}


def host_with(name, kernel_ns=0, agent_ns=0):
    """Ten seconds of it."""
    return wire.batch(name, [Sample()], stats={"agent_cpu_ns": agent_ns}) | {
        "cpu_costs": {"cpu": [2], "sampling_count": [1], "sampling_ns": [kernel_ns]}}


def test_the_table_has_a_row_for_each_cpu(ask):
    run = ask(*costly_host())
    for command in ["stats"], ["hosts", "--host", "web1"]:
        lines = [" ".join(line.split()) for line in run(*command).stdout.splitlines()]
        assert "# Elapsed time: 120345432522 ns" in lines
        assert "# Agent CPU time: 505470324 ns (0.42%)" in lines
        assert any("are estimates" in line for line in lines)
        assert lines[-2:] == [
            "0 2247030 1705370307 111354 3111550168 1237358 13591276893 0 0 15.30%",
            "3 2 2 2 2 2 2 0 0 0.00%"]
    assert "Elapsed time" not in run("hosts").stdout

    hosts = answer(run, "hosts", "--host", "web1")
    assert hosts["hosts"][0]["flags"] == ["kernel-overhead"]
    assert hosts["costs"][0]["cpus"][0]["sideband"] == {"count": 1237358, "time_ns": 13591276893}
    assert (f"web1: profiling took an estimated 15.30% of CPU 0 in the kernel; {REMEDY}"
            in run("query").stderr)


def test_only_a_rate_above_its_threshold_is_warned_of(ask):
    run = ask(host_with("at-limits", 10**9, 5 * 10**9), host_with("busy", agent_ns=51 * 10**8))
    assert answer(run, "query")["warnings"] == [f"busy: the agent took 51.00% of a CPU; {REMEDY}"]


def test_of_many_hosts_the_costliest_are_shown(ask):
    run = ask(*(host_with(f"web{n}", (n + 11) * 10**8) for n in range(12)))
    stats = answer(run, "stats")
    assert [cost["host"] for cost in stats["costs"]] == [f"web{n}" for n in range(11, 1, -1)]
    assert "Left out: 2 hosts" in run("stats").stdout
    assert stats["warnings"][0].startswith("web11: profiling took an estimated 22.00% of CPU 2")
    assert "on 12 hosts in all" in stats["warnings"][5]


def test_an_answer_with_thinned_data_says_so(ask):
    thinned = wire.batch("web1", [Sample(), Sample(event="major-faults")])
    thinned["events"]["thinning"] = [8, 0]
    run = ask(thinned, wire.batch("web2", [Sample()]))
    for command in "query", "script", "stats":
        document = answer(run, command)
        assert document["coverage"]["thinned"]
        assert "as few as 1 sample in 8" in document["warnings"][0]
    assert answer(run, "summary")["warnings"] == []  # Its counts do not come from samples.
    for selection in ["--host", "web2"], ["--event", "major-faults"]:
        document = answer(run, "query", *selection)
        assert (document["coverage"]["thinned"], document["warnings"]) == (False, [])


def test_an_answer_says_what_was_paused_and_for_how_much_of_the_time(ask):
    def paused_host(name, seconds):
        batch = wire.batch(name, [Sample(), Sample(event="off-cpu")], stats={
            f"{kind}_paused_ns": seconds * wire.SECOND_NS for kind in ("syscalls", "exits")})
        batch["events"]["paused_ns"] = [0, seconds * wire.SECOND_NS]
        return batch

    forks = wire.batch("web3", [Sample()], stats={"sideband_paused_ns": wire.SECOND_NS})
    run = ask(paused_host("web1", 9), paused_host("web2", 6), forks, wire.batch("web4", [Sample()]))
    document = answer(run, "query")
    both = {"hosts": 2, "paused_ns": 15 * wire.SECOND_NS, "share": 0.75}
    assert document["coverage"]["paused"] == [
        {"kind": "event", "event": "off-cpu"} | both,
        {"kind": "sideband", "event": None, "hosts": 1, "paused_ns": wire.SECOND_NS, "share": 0.1},
        {"kind": "syscalls", "event": None} | both, {"kind": "exits", "event": None} | both]
    names, waits = document["warnings"]
    assert "web3 paused fork, exec and mmap records for 10.0%" in names
    assert "web1, web2 paused off-cpu for 75.0%" in waits and "waits that were not seen" in waits

    calls, exits = answer(run, "summary", "--host", "web1")["warnings"]
    assert "web1 paused --syscalls for 90.0%" in calls and "brief threads" in exits
    assert answer(run, "query", "--host", "web1", "--event", "cpu-clock")["warnings"] == []
    assert {host["host"]: host["paused_ns"] / 1e9 for host in answer(run, "hosts")["hosts"]} == {
        "web1": 9, "web2": 6, "web3": 1, "web4": 0}


def test_an_answer_says_that_an_agent_filtered_cgroups_itself(ask):
    run = ask(wire.batch("web1", [Sample()], stats={"filter_paused_ns": 4 * wire.SECOND_NS}))
    document = answer(run, "query")
    assert [(each["kind"], each["share"]) for each in document["coverage"]["paused"]] == [
        ("filter", 0.4)]
    (warning,) = document["warnings"]
    assert "web1 paused the kernel's filter for --cgroup for 40.0%" in warning
    assert answer(run, "hosts")["hosts"][0]["paused_ns"] == 0  # No sample was missed.


def test_an_event_that_hardly_ran_is_said_to_have_no_total(ask):
    batch = wire.batch("web1", [Sample()])
    batch["events"]["paused_ns"] = [10 * wire.SECOND_NS - 1000]
    (warning,) = answer(ask(batch), "query")["warnings"]
    assert "too little of it ran" in warning


def test_record_warns_as_query_does(root, cli, tmp_path):
    """Whether this load passes 10% depends on the machine, so the recording's figure decides."""
    path = tmp_path / "hot.fprof"
    log = cli.run("record", "-F", 50000, "-o", path, "--", paths.WORKLOAD, "alpha", 1200).stderr
    batches = wire.read_recording(path)
    elapsed_ns = sum(batch["header"]["end_ns"] - batch["header"]["start_ns"] for batch in batches)
    spent_ns = {}
    for batch in batches:
        for cpu, *times_ns in zip(*(wire.column(batch, "cpu_costs", name) for name in (
                "cpu", "sampling_ns", "multiplexing_ns", "sideband_ns", "probe_ns"))):
            spent_ns[cpu] = spent_ns.get(cpu, 0) + sum(times_ns)
    cpu = max(spent_ns, key=spent_ns.get)
    rate = spent_ns[cpu] / elapsed_ns
    expected = [(f"{100 * rate:.2f}", str(cpu))] if rate > 0.1 else []

    for text in log, cli.run("query", "-i", path).stderr:
        assert re.findall(r"estimated ([0-9.]+)% of CPU (\d+) in the kernel", text) == expected


@pytest.mark.alone
def test_a_copy_of_the_stack_makes_a_sample_dearer(root, cli, tmp_path):
    def price_ns(walk):
        cli.run("record", "-o", tmp_path / "faults.fprof", "-e", "page-faults", "-c", 100,
                "--call-graph", walk, "--", paths.WORKLOAD, "minor", 2000)
        batch, = wire.read_recording(tmp_path / "faults.fprof")
        return (sum(wire.column(batch, "cpu_costs", "sampling_ns"))
                / sum(wire.column(batch, "cpu_costs", "sampling_count")))

    whole, least = (min(price_ns(walk) for _ in range(5)) for walk in ("dwarf,16384", "dwarf,8"))
    assert whole > 1.15 * least


def test_copies_of_stacks_wake_the_recorder_for_many_at_a_time(root, cli, tmp_path):
    before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_nvcsw
    cli.run("record", "-o", tmp_path / "copies.fprof", "-F", 1000, "--call-graph", "dwarf", "--",
            paths.WORKLOAD, "alpha", 2000)
    assert resource.getrusage(resource.RUSAGE_CHILDREN).ru_nvcsw - before < 2000 / 8
