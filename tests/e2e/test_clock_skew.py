"""A clock on the whole host must not interrupt the CPUs in step."""

import itertools
import math
import os
import statistics

import pytest

from support import paths, wire
from support.budgets import FOR_EVER, on_one_cpu, thinning

CPUS = sorted(os.sched_getaffinity(0))

pytestmark = [pytest.mark.alone, pytest.mark.unsanitized,
              pytest.mark.skipif(len(CPUS) < 2, reason="needs two CPUs")]


def assert_drifting(batches):
    """Two CPUs' timers have periods a little to either side of the one that their samples give."""
    samples = [sample for batch in batches for sample in wire.samples_of(batch)]
    period_ns = samples[-1].period
    skews = []
    for cpu in CPUS[:2]:
        times_ns = [each.time_ns for each in samples if (each.cpu, each.period) == (cpu, period_ns)]
        spans = [(late - early) / period_ns for early, late in itertools.combinations(times_ns, 2)]
        skews.append(statistics.median(span / round(span) - 1 for span in spans if 2 < span < 100))
    assert max(skews) - min(skews) > 0.0002 and max(map(abs, skews)) < 0.0012


@pytest.fixture
def record_two_cpus(cli, cgroup, tmp_path, start_workload):
    def record(scope, *arguments):
        for nth in 0, 1:
            program, *rest = on_one_cpu(paths.WORKLOAD, "alpha", 60000, nth=nth)
            start_workload(*rest, program=program, cgroup=cgroup.child("web"))
        cli.run("record", "-a", "--cgroup", scope, "-o", tmp_path / "f", "--interval", "1s",
                *arguments)
        return wire.read_recording(tmp_path / "f")
    return record


def test_cpus_drift_from_the_start(cgroup, record_two_cpus):
    assert_drifting(record_two_cpus(cgroup.as_glob(), "-F", 49, "--duration", "1s"))


def test_cpus_drift_after_thinning(cgroup, record_two_cpus):
    batches = record_two_cpus(cgroup.as_glob(), "-F", 10000, "--budget", "0.3%", "--duration", "3s")
    assert thinning(batches[-1]) > 10
    assert_drifting(batches[-2:])


def test_cpus_drift_after_a_move(cgroup, record_two_cpus, start_workload):
    program, *rest = on_one_cpu(paths.STORMS, "exchanges", FOR_EVER,
                                cgroup.child("cache").folder / "cgroup.procs")
    start_workload(*rest, program=program, cgroup=cgroup.child("db"))
    batches = record_two_cpus(cgroup.child("web"), "-F", 49, "--budget", "1%", "--duration", "6s")
    moved = [batch for batch in batches if batch["stats"].get("filter_paused_ns")][1:]
    assert_drifting(moved)


@pytest.mark.parametrize("hz", [999, 4999])
def test_threads_that_wait_for_each_other_are_counted_in_full(cli, cgroup, tmp_path, hz):
    worked_ns = int(cli.run("record", "-a", "--cgroup", cgroup.as_glob(), "-F", hz, "-o",
                            tmp_path / "f", "--",
                            *cgroup.command(paths.RELAY, 2000, *CPUS[:2])).stdout)
    period_ns = sum(row["period"] for dso, row in cli.rows("dso", "-i", tmp_path / "f").items()
                    if "kernel" not in dso)
    chance_ns = 3 * math.sqrt(worked_ns * 1e9 / hz)
    assert period_ns == pytest.approx(worked_ns, abs=0.15 * worked_ns + chance_ns)
