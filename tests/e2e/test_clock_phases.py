"""A clock on the whole host must not interrupt the CPUs together."""

import cmath
import itertools
import math
import os

import pytest

from support import paths, wire
from support.budgets import FOR_EVER, on_one_cpu, thinning

CPUS = sorted(os.sched_getaffinity(0))

pytestmark = [pytest.mark.alone, pytest.mark.unsanitized,
              pytest.mark.skipif(len(CPUS) < 2, reason="needs two CPUs")]


def least_gap_us(batches):
    """Between the moments in the period at which two CPUs' timers fire."""
    samples = [sample for batch in batches for sample in wire.samples_of(batch)]
    period_ns = samples[-1].period
    turns = {}
    for sample in samples:
        if sample.period == period_ns:
            turn = cmath.rect(1, math.tau * (sample.time_ns % period_ns) / period_ns)
            turns[sample.cpu] = turns.get(sample.cpu, 0) + turn
    return min(abs(cmath.phase(one / other)) / math.tau * period_ns / 1000
               for one, other in itertools.combinations(turns.values(), 2))


@pytest.fixture
def record_two_cpus(cli, cgroup, tmp_path, start_workload):
    def record(scope, *arguments):
        for nth in 0, len(CPUS) // 2:
            program, *rest = on_one_cpu(paths.WORKLOAD, "alpha", 60000, nth=nth)
            start_workload(*rest, program=program, cgroup=cgroup.child("web"))
        cli.run("record", "-a", "--cgroup", scope, "-o", tmp_path / "f", "--interval", "1s",
                *arguments)
        return wire.read_recording(tmp_path / "f")
    return record


def test_cpus_are_out_of_step_from_the_start(cgroup, record_two_cpus):
    assert least_gap_us(record_two_cpus(cgroup.as_glob(), "-F", 49, "--duration", "1s")) > 200


def test_cpus_are_out_of_step_after_thinning(cgroup, record_two_cpus):
    batches = record_two_cpus(cgroup.as_glob(), "-F", 10000, "--budget", "0.3%", "--duration", "3s")
    assert thinning(batches[-1]) > 10
    assert least_gap_us(batches[-2:]) > 200


def test_cpus_are_out_of_step_after_a_move(cgroup, record_two_cpus, start_workload):
    program, *rest = on_one_cpu(paths.STORMS, "exchanges", FOR_EVER,
                                cgroup.child("cache").folder / "cgroup.procs")
    start_workload(*rest, program=program, cgroup=cgroup.child("db"))
    batches = record_two_cpus(cgroup.child("web"), "-F", 49, "--budget", "1%", "--duration", "6s")
    moved = [batch for batch in batches if batch["stats"].get("filter_paused_ns")][1:]
    assert least_gap_us(moved) > 200


def test_threads_that_wait_for_each_other_are_counted_in_full(cli, cgroup, tmp_path):
    worked_ns = int(cli.run("record", "-a", "--cgroup", cgroup.as_glob(), "-F", 999, "-o",
                            tmp_path / "f", "--",
                            *cgroup.command(paths.RELAY, 3000, *CPUS[:2])).stdout)
    period_ns = sum(row["period"] for dso, row in cli.rows("dso", "-i", tmp_path / "f").items()
                    if "kernel" not in dso)
    chance_ns = 3 * math.sqrt(worked_ns * 1e6)
    assert period_ns == pytest.approx(worked_ns, abs=0.1 * worked_ns + chance_ns)
