"""The agent's estimate of its cost beside the slowdown measured, its budget, and --syscalls."""

import contextlib
import itertools
import json
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from measure import judge, print_table
from support import cgroups, paths, uprobes, wire
from support.budgets import probe_count
from support.process import run

STALLS = paths.BUILD / "tests/workloads/stalls"
READS = paths.BUILD / "tests/workloads/reads"
ROUNDS = 5


class Bench:
    def __init__(self, folder, cgroup):
        self.recording, self.cgroup = folder / "bench.fprof", cgroup

    def alone(self, *command):
        return float(run("taskset", "-c", 0, *command).stdout)

    def recorded(self, options, *command, in_scope=True):
        """Returns the command's output. `record -a` runs the same session as the agent."""
        command = ["taskset", "-c", 0, *command]
        return run(paths.CLI, "record", "-a", "--cgroup", self.cgroup, "-o", self.recording,
                   *options, "--", *(self.cgroup.command(*command) if in_scope else command)).stdout

    def ask(self, *arguments):
        return json.loads(run(paths.CLI, *arguments, "-i", self.recording, "--format=json").stdout)


def estimates(bench):
    rows, targets = [], []
    for hz in 1000, 5000, 20000:
        rounds = []
        for _ in range(ROUNDS):
            stalled = float(bench.recorded(["-F", hz], STALLS, 1000)) - bench.alone(STALLS, 1000)
            (host,) = bench.ask("hosts")["hosts"]
            rounds.append((host["kernel_overhead"], stalled, "kernel-overhead" in host["flags"]))
        estimate, slowdown, flagged = map(statistics.median, zip(*rounds))
        rows.append((f"{hz} Hz", f"{estimate:.2%}", f"{slowdown:.2%}"))
        targets.append((f"estimate / slowdown at {hz} Hz", f"{estimate / slowdown:.2f}", "0.5 to 2",
                        0.5 <= estimate / slowdown <= 2))
    print_table(("rate", "kernel_overhead", "slowdown"), rows)
    return [*targets, ("flagged at 20 kHz", "yes" if flagged else "no", "yes", flagged)]


def stolen_ns():
    """What a hypervisor has taken from CPU 0. A clock's samples count it, and cpu.stat does not."""
    return int(Path("/proc/stat").read_text().splitlines()[1].split()[8]) * 10_000_000


def governed(bench):
    """The slowdown is that of the seconds after the fifth."""
    before_us, stolen_before_ns = bench.cgroup.cpu_time_us(), stolen_ns()
    output = bench.recorded(["-F", 20000, "--budget", "1%", "--interval", "1s"],
                            "sh", "-c", f"for i in $(seq 12); do {STALLS} 1000; done")
    used_ns = 1000 * (bench.cgroup.cpu_time_us() - before_us)
    print(f"stolen by the hypervisor: {(stolen_ns() - stolen_before_ns) / used_ns:.1%}")
    slowdown = (statistics.median(map(float, output.split()[5:]))
                - statistics.median(bench.alone(STALLS, 1000) for _ in range(ROUNDS)))
    factors = [wire.column(batch, "events", "thinning")[0]
               for batch in wire.read_recording(bench.recording)]
    print("thinning in each interval:", *factors, "\n")
    settled = 1 + min(i for i in range(len(factors)) if max(factors[i:]) <= 2 * min(factors[i:]))
    error = bench.ask("query", "--sort", "host")["events"][0]["period"] / used_ns - 1
    return [("intervals to settle, within a factor of 2", str(settled), "5 or fewer", settled <= 5),
            ("slowdown at 20 kHz with a 1% budget", f"{slowdown:.2%}", "under 2%", slowdown < 0.02),
            ("period against cpu.stat", f"{error:+.1%}", "within 10%", abs(error) <= 0.1)]


@dataclass
class Loop:
    """A program that does one thing `count` times, and prints the nanoseconds for each."""
    program: list
    count: int
    in_scope: bool = True
    more: tuple = ()

    def command(self, count=None):
        return [*self.program, count or self.count, *self.more]


def taken_from(bench, loop, options):
    """The share of its time that the loop loses, and the estimate of the probes' share."""
    rounds = []
    for _ in range(ROUNDS):
        each_ns = float(bench.recorded(options, *loop.command(), in_scope=loop.in_scope))
        (cost,) = bench.ask("stats")["costs"]
        probes_ns = sum(cpu["probes"]["time_ns"] for cpu in cost["cpus"]) / loop.count
        rounds.append((1 - bench.alone(*loop.command()) / each_ns, probes_ns / each_ns))
    return map(statistics.median, zip(*rounds))


def paused_share(batches, elapsed_ns):
    return sum(max(batch["stats"].get("syscalls_paused_ns", 0),
                   batch["stats"].get("sideband_paused_ns", 0),
                   wire.column(batch, "events", "paused_ns")[0]) for batch in batches) / elapsed_ns


def judge_storm(name, taken, estimate, running, agent):
    print(f"{name} takes {taken:.1%} and is on for {running:.2%}; the agent takes {agent:.2%}\n")
    ratio, total = estimate / taken, running * taken + agent
    return [(f"estimate / slowdown of {name}", f"{ratio:.2f}", "0.5 to 2", 0.5 <= ratio <= 2),
            (f"cost of a storm on {name}", f"{total:.2%}", "1% or less", total <= 0.01)]


def span_ns(batches):
    return batches[-1]["header"]["end_ns"] - batches[0]["header"]["start_ns"]


def agent_share(batches):
    return sum(batch["stats"]["agent_cpu_ns"] for batch in batches) / span_ns(batches)


def storm(bench, name, loop, options, period=()):
    """A loop's speed varies by more than 1%, so the cost is what it loses while the source is on,
    times the share of the time that it is on, plus the agent's CPU time."""
    # With a budget, passes are counted, which has its own cost.
    taken, estimate = taken_from(bench, loop, [*options, *period, "--budget", "100%"])
    bench.recorded(["--budget", "1%", "--interval", "5s", "--duration", "26s", *options],
                   *loop.command(10 ** 12), in_scope=loop.in_scope)
    settled = wire.read_recording(bench.recording)[-5:-1]
    return judge_storm(name, taken, estimate, 1 - paused_share(settled, span_ns(settled)),
                       agent_share(settled))


def storms(bench):
    reads = Loop([READS], 1_000_000)
    faults, mappings, files = (Loop([paths.STORMS, kind], 300_000, in_scope=False)
                               for kind in ("faults", "mappings", "files"))
    return (storm(bench, "a tracepoint", reads, ["-e", "syscalls:sys_enter_pread64"], ["-c", 10000])
            + storm(bench, "another call's tracepoint", reads, ["-e", "syscalls:sys_enter_getsid"])
            + storm(bench, "--syscalls", reads, ["--syscalls"])
            + storm(bench, "faults outside the scope", faults, ["-e", "page-faults"])
            + storm(bench, "mappings of memory", mappings, [])
            + storm(bench, "mappings of a file", files, []))


def uprobe_storms(bench):
    with contextlib.closing(uprobes.Uprobes(bench.recording.parent)) as probes:
        inside, outside = (Loop([probes.program, "labels"], 100_000, in_scope)
                           for in_scope in (True, False))
        stepped, emulated = ["-e", probes.add("at_load")], ["-e", probes.add("at_nop")]
        returning = ["-e", probes.add("pass_labels", at_return=True)]
        return (storm(bench, "a stepped uprobe", inside, stepped, ["-c", 10000])
                + storm(bench, "that outside the scope", outside, stepped)
                + storm(bench, "an emulated one outside", outside, emulated)
                + storm(bench, "one for a return outside", outside, returning))


def switch_storms(bench):
    """Switches are counted only while they cost, so the count gives the time for which they do."""
    loop = Loop([paths.STORMS, "exchanges"], 100_000, False, [bench.cgroup.folder / "cgroup.procs"])
    targets = []
    for hz in 49, 999:
        taken, estimate = taken_from(bench, loop, ["-F", hz, "--budget", "100%"])
        bench.recorded(["-F", hz, "--budget", "1%", "--duration", "55s"], *loop.command(10 ** 12),
                       in_scope=False)
        batches = wire.read_recording(bench.recording)
        switches = probe_count(batches)
        running_ns = switches / 2 * bench.alone(*loop.command()) / (1 - taken)
        targets += judge_storm(f"switches into the scope at {hz} Hz", taken, estimate,
                               running_ns / span_ns(batches), agent_share(batches))
    return targets


def totals(bench):
    """Scaled totals beside the calls made, for loads of about 20 s that are mostly paused."""
    reads = round(20e9 / bench.alone(READS, 1_000_000))
    loads = [("a loop of reads", "pread64", reads, [READS, reads]),
             ("100 calls among 10,000 others", "getsid", 2_000_000,
              [paths.WORKLOAD, *["getsid", 100, "getppid", 10000] * 20000]),
             ("300 calls each ms", "getsid", 6_000_000, [paths.WORKLOAD, "steady", 20000]),
             ("4,000 calls each ms", "getsid", 80_000_000, [paths.WORKLOAD, "brisk", 20000]),
             ("4,000 calls, then five brief sleeps", "getsid", 100_000_000,
              [paths.WORKLOAD, *["getsid", 4000, "naps", 5] * 25000]),
             ("10,000 calls, then a sleep of 5 ms", "getsid", 30_000_000,
              [paths.WORKLOAD, *["getsid", 10000, "sleep", 5] * 3000])]
    rows = []
    for name, call, made, command in loads:
        ratios = []
        for _ in range(3):
            bench.recorded(["--budget", "1%", "-e", f"syscalls:sys_enter_{call}"], *command)
            ratios.append(bench.ask("query", "--sort", "host")["events"][0]["period"] / made)
        rows.append((name, *(f"{ratio:.2f}" for ratio in sorted(ratios))))
    print_table(("total / calls made", "least", "median", "most"), rows)


def relays(bench):
    """Periods outside the kernel beside the work done, for two processes that take turns."""
    rows = []
    scopes = {"the whole host": bench.cgroup.as_glob(), "their cgroup": bench.cgroup}
    for (name, scope), hz in itertools.product(scopes.items(), (999, 9999)):
        ratios = []
        for _ in range(ROUNDS):
            worked_ns = int(run(paths.CLI, "record", "-a", "--cgroup", scope, "-F", hz, "-o",
                                bench.recording, "--",
                                *bench.cgroup.command(paths.RELAY, 3000, 0, 1)).stdout)
            (event,) = bench.ask("query", "--sort", "dso")["events"]
            ratios.append(sum(row["period"] for row in event["rows"]
                              if "kernel" not in row["keys"]["dso"]) / worked_ns)
        rows.append((f"{name}, at {hz} Hz",
                     *(f"{of(ratios):.2f}" for of in (min, statistics.median, max))))
    print_table(("period / work, with a clock on", "least", "median", "most"), rows)


def system_calls(bench):
    rounds = [(bench.alone(READS, 1_000_000),
               float(bench.recorded(["--syscalls"], READS, 1_000_000)),
               float(run("unshare", "--mount", "perf", "trace", "-s", "-o", "/dev/null",
                         READS, 100_000).stdout)) for _ in range(ROUNDS)]
    alone, ours, perfs = map(statistics.median, zip(*rounds))
    print_table(("a cached 4 KB read", "alone", "--syscalls", "perf trace -s"),
                [("nanoseconds", *(f"{ns:.0f}" for ns in (alone, ours, perfs)))])
    added = (ours - alone) / (perfs - alone)
    return [("--syscalls slows a read", f"{ours / alone:.2f}", "2 or less", ours <= 2 * alone),
            ("of what perf trace -s adds", f"{added:.3f}", "0.025 or less", added <= 1 / 40)]


def main():
    cgroup = cgroups.Cgroup.create_private()
    try:
        with tempfile.TemporaryDirectory(prefix="fleetprof-bench-") as name:
            bench = Bench(Path(name), cgroup)
            totals(bench)
            relays(bench)
            return judge(estimates(bench) + governed(bench) + storms(bench) + uprobe_storms(bench)
                         + switch_storms(bench) + system_calls(bench))
    finally:
        cgroup.remove()


if __name__ == "__main__":
    sys.exit(main())
