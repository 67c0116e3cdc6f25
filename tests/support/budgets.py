"""Recordings under a budget, and what they cost."""

import os

from support import wire

FOR_EVER = 10 ** 12
WITHOUT_EBPF = ["unshare", "--mount", "sh", "-c", 'mount -t tracefs none /sys/kernel/tracing; '
                'exec setpriv --bounding-set -bpf,-sys_admin "$0" "$@"']


def on_one_cpu(*command, nth=0):
    return ["taskset", "-c", sorted(os.sched_getaffinity(0))[nth], *command]


def record(cli, cgroup, tmp_path, *arguments, command):
    """Returns the batches, and the summed period of the last event."""
    path = tmp_path / "governed.fprof"
    cli.run("record", "-a", "--cgroup", cgroup, "-o", path, *arguments, "--",
            *cgroup.command(*command))
    event = cli.json("query", "-i", path, "--sort", "host")["events"][-1]
    return wire.read_recording(path), event["period"]


def thinning(batch):
    return max(wire.column(batch, "events", "thinning"))


def share_of_a_cpu(batches, kinds=("sampling_ns", "sideband_ns", "probe_ns")):
    """What the agent took, and the kernel for these kinds of work."""
    spent_ns = sum(batch["stats"]["agent_cpu_ns"] for batch in batches)
    spent_ns += sum(max(wire.column(batch, "cpu_costs", kind))
                    for batch in batches for kind in kinds)
    return spent_ns / 1e9 / seconds_of(batches)


def seconds_of(batches):
    return (batches[-1]["header"]["end_ns"] - batches[0]["header"]["start_ns"]) / 1e9


def after(batches, seconds):
    """By time, as the first burst may fill several batches before it has used up the credit."""
    return [batch for batch in batches
            if batch["header"]["start_ns"] > batches[0]["header"]["start_ns"] + seconds * 1e9]


def assert_within_one_percent(batches):
    """Ten seconds' budget may go at once, and as much again before that is seen. What the host's
    other processes cost the agent may draw on that later, so only the kernel's part must settle."""
    assert share_of_a_cpu(batches) * seconds_of(batches) < 0.01 * (seconds_of(batches) + 20)
    settled = after(batches, 1.9)
    assert share_of_a_cpu(settled) - share_of_a_cpu(settled, []) < 0.008


def paused(document):
    return {each["event"] or each["kind"]: each["share"] for each in document["coverage"]["paused"]}


def probe_count(batches):
    return sum(sum(wire.column(batch, "cpu_costs", "probe_count")) for batch in batches)


def assert_counted_once(batches, count):
    """For what is counted on the whole host, where other work adds to it."""
    assert 0.95 * count < probe_count(batches) < 1.9 * count
