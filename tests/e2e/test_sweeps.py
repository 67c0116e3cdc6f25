"""Sweeps with real agents: docs/sweeps.md. test_sweep_rollout.py has the collector's side."""

import json
import platform
import signal
import time
from datetime import datetime

import pytest

from support import paths
from support.process import run, wait_for
from support.receiver import Receiver

GETSID = ("-e", "syscalls:sys_enter_getsid")


def states(sweep):
    return {host["host"]: host["state"] for host in sweep["hosts"]}


def reasons(sweep):
    return {host["host"]: host["reason"] for host in sweep["hosts"]}


def until_known(collector, count):
    def known():
        dry = collector.cli.run("sweep", "run", "--dry-run", "--format", "json", status=None)
        return dry.returncode == 0 and len(json.loads(dry.stdout)["hosts"]) == count
    wait_for(known, "the agents' polls")


@pytest.mark.threads
def test_only_chosen_hosts_capture_and_the_continuous_profile_goes_on(
        start_collector, start_agent, start_workload, cgroup):
    collector = start_collector("--tidy-every", "50ms")
    agents = [start_agent(collector, host, "--label", f"tier={host[:-1]}", "-F", 199,
                          "--interval", "200ms") for host in ("web1", "db1")]
    until_known(collector, 2)
    ordered = time.time()
    collector.cli.run("sweep", "run", "--label", "tier=web", "-F", 999, "--duration", "5m")
    agents[0].wait_for_log("sweep 1 takes cpu-clock at 999 Hz")
    for load in [start_workload("alpha", 500, cgroup=cgroup.child(host))
                 for host in ("web1", "db1")]:
        load.wait()
    assert collector.cli.json("sweep", "cancel", 1)["state"] == "cancelled"
    sweep = collector.cli.json("sweep", "show", 1, "--wait", status=1)
    assert states(sweep) == {"web1": "done"} and "cancelled" in reasons(sweep)["web1"]
    assert sweep["started_by"] == sweep["cancelled_by"] == "127.0.0.1"
    assert "sweep 1" not in agents[1].log

    for agent in agents:
        agent.stop()
    collector.settle()
    used_s = cgroup.child("web1").cpu_time_us() / 1e6
    swept = collector.cli.rows("host", "--sweep", 1)
    assert list(swept) == ["web1"]
    assert swept["web1"]["samples"] == pytest.approx(999 * used_s, rel=0.2)
    assert collector.cli.rows("host")["web1"]["period"] == pytest.approx(1e9 * used_s, rel=0.2)
    coverage = collector.api("query")["coverage"]
    assert not coverage["gaps"] and not coverage["shared_names"]
    coverage = collector.api("query?sweep=1")["coverage"]
    assert coverage["hosts_matched"] == 1
    since, until = (datetime.fromisoformat(coverage[end]).timestamp() for end in ("since", "until"))
    assert ordered - 1 <= since <= until <= time.time() + 1
    for command in "script", "stats", "summary", "hosts":
        collector.cli.run(command, "--sweep", 1)


def test_an_agent_that_insists_on_ebpf_takes_a_sweep_of_tracepoints(collector, start_agent):
    if platform.machine() != "x86_64":
        pytest.skip("needs x86-64")
    start_agent(collector, "web1", "--call-graph", "ebpf")
    until_known(collector, 1)
    sweep = collector.cli.json("sweep", "run", *GETSID, "--duration", "100ms", "--wait")
    assert states(sweep) == {"web1": "done"}


def test_each_host_has_the_last_word(collector, start_agent):
    policies = {"willing": [], "off": ["--sweeps", "off"], "slow": ["--sweep-max-freq", 100],
                "brief": ["--sweep-max-duration", "100ms"], "picky": ["--sweep-events", "sched:*"],
                "small": ["--sweep-max-rings", "64K"]}
    for host, policy in policies.items():
        start_agent(collector, host, *policy)
    until_known(collector, len(policies))
    sweep = collector.cli.json("sweep", "run", "-e", "cpu-clock/period=1000000,name=sched:x/",
                               "-m", "128K", "--duration", "200ms", "--wait", status=1)
    assert states(sweep) == dict.fromkeys(policies, "failed") | {"willing": "done"}
    for host, policy in list(policies.items())[1:]:
        assert "refused by policy" in reasons(sweep)[host] and policy[0] in reasons(sweep)[host]
    table = collector.cli.table("sweep", "run", "--host", "willing", "-e", "no:such", "--wait",
                                status=1)
    assert "no such event" in table


def test_a_sweep_that_pauses_to_keep_to_its_budget_says_so(
        collector, start_agent, start_workload, cgroup):
    agent = start_agent(collector, "web1", "--sweep-budget", "0.1%", "--interval", "200ms")
    start_workload("forever", "getsid", 100000, cgroup=cgroup.child("web1"))
    until_known(collector, 1)
    sweep = collector.cli.json("sweep", "run", "--syscalls", "-F", 2000, "--duration", "2s",
                               "--wait")
    assert states(sweep) == {"web1": "done"}
    assert reasons(sweep)["web1"].startswith("over budget: part of the capture was paused")
    assert ", and it took as few as one sample in" in reasons(sweep)["web1"]
    assert "sweep 1: pausing --syscalls" in agent.log
    summary = collector.cli.run("summary", "--sweep", 1)
    assert "getsid" in summary.stdout and "web1 paused --syscalls" in summary.stderr


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")
def test_stacks_that_a_narrow_sweep_skips_are_skipped_by_it_alone(
        collector, start_agent, start_container, start_workload, cgroup):
    agent = start_agent(collector, "web1", "--call-graph", "ebpf", "-F", 199, "--budget", "off",
                        "--sweep-budget", "100%", "--interval", "200ms")
    api = start_container("web1/api", "alpha", 100, "wait", 1, "nested", 500, "wait", 2).wait_at(1)
    until_known(collector, 1)
    wait_for(lambda: any(event["samples"] for event in collector.api("query")["events"]),
             "the container's samples")
    collector.cli.run("sweep", "run", "-F", 499, "--duration", "5m", "--cid",
                      *collector.cli.rows("cid").keys() - {"host"})
    agent.wait_for_log("sweep 1 takes")
    start_workload("beta", 1000, cgroup=cgroup.child("web1/other")).wait()
    api.release().wait_at(2)
    collector.cli.run("sweep", "cancel", 1)
    collector.cli.run("sweep", "show", 1, "--wait", status=1)
    agent.stop()

    swept = collector.cli.rows("sym", "--children", "--sweep", 1)
    assert "spin_beta" not in swept
    assert swept["call_outer"]["children_period"] == pytest.approx(0.5e9, rel=0.2)
    always = collector.cli.rows("sym", "--children", "--cid", "host")
    assert always["main"]["children_period"] == pytest.approx(1e9, rel=0.2)


def test_an_offline_host_is_missed(collector, start_agent):
    start_agent(collector, "web1")
    start_agent(collector, "web2").stop()
    until_known(collector, 2)
    sweep = collector.cli.json("sweep", "run", "--duration", "100ms", "--patience", "2s", "--wait")
    assert states(sweep) == {"web1": "done", "web2": "missed"}
    assert reasons(sweep)["web2"].startswith("offline")


@pytest.mark.parametrize("narrowing", ["cgroup", "cid"])
def test_a_sweep_narrows_the_agents_scope_and_never_widens_it(
        collector, start_agent, start_workload, start_container, cgroup, narrowing):
    by_cid = narrowing == "cid"
    agent = start_agent(collector, "web1", "--interval", "100ms",
                        *(GETSID if by_cid else ["--sweeps", "only"]))
    api = start_container("web1/api", "getsid", 5, "wait", 1, "getsid", 70, "wait", 2)
    api.wait_at(1)
    until_known(collector, 1)
    choice = ["--cgroup", api.cgroup, "--cgroup", cgroup.child("outside")]
    if by_cid:
        wait_for(lambda: any(event["samples"] for event in collector.api("query")["events"]),
                 "the container's samples")
        choice = ["--cid", *collector.cli.rows("cid")]
    collector.cli.run("sweep", "run", *GETSID, *choice, "--duration", "5m")
    agent.wait_for_log("sweep 1 takes")
    api.release().wait_at(2)
    start_workload("getsid", 900, "alpha", 50, cgroup=cgroup.child("web1/other")).wait()
    start_workload("getsid", 8000, cgroup=cgroup.child("outside")).wait()
    collector.cli.run("sweep", "cancel", 1)
    collector.cli.run("sweep", "show", 1, "--wait", status=1)
    assert collector.cli.rows("host", "--sweep", 1)["web1"]["samples"] == 70
    agent.stop()
    assert collector.cli.hosts()["web1"]["samples"] == (975 if by_cid else 0)


@pytest.mark.unsanitized
def test_an_order_runs_once_and_ends_without_the_collector(start_collector, start_agent, new_path):
    collector = start_collector()
    agent = start_agent(collector, "web1")
    until_known(collector, 1)
    agent.pause()
    collector.cli.run("sweep", "run", "--duration", "1s", "--patience", "1m")
    before = new_path("backup")
    run(paths.COLLECTOR, "backup", "--data", collector.data, before)
    agent.resume()
    agent.wait_for_log("sweep 1 takes")
    collector.kill()
    agent.wait_for_log("sweep 1 has ended").kill()

    # The copy knows nothing of the order's having run.
    restored = start_collector(data=before)
    assert states(restored.api("sweeps/1")) == {"web1": "pending"}
    again = start_agent(restored, "web1", state=agent.state)
    restored.wait_until(lambda: states(restored.api("sweeps/1")) != {"web1": "pending"}, "a report")
    assert restored.api("sweeps/1")["hosts"][0]["batches"] >= 1
    assert "sweep 1" not in again.stop().log


def test_a_restart_or_a_reload_fails_the_sweep_that_it_cuts_short(collector, start_agent, new_path):
    config = new_path("agent.conf")
    config.write_text("[agent]\nsweeps = on\n[schedule nightly]\ncron = @daily\n")
    agent = start_agent(collector, "web1", "--config", config)
    until_known(collector, 1)
    collector.cli.run("sweep", "run", "--duration", "5m")
    agent.wait_for_log("sweep 1 takes").kill()
    agent = start_agent(collector, "web1", "--config", config, state=agent.state)
    assert "restarted" in collector.cli.table("sweep", "show", 1, "--wait", status=1)
    collector.cli.run("sweep", "run", "--duration", "5m")
    agent.wait_for_log("sweep 2 takes").send_signal(signal.SIGHUP)
    assert "reloaded" in collector.cli.table("sweep", "show", 2, "--wait", status=1)
    assert "sweep 1" not in agent.log


@pytest.mark.unsanitized
def test_a_slower_function_is_reported_and_equal_runs_are_not(
        start_collector, start_agent, start_workload, cgroup, own):
    receiver = own(Receiver())
    collector = start_collector("--webhook", receiver.url)
    agent = start_agent(collector, "web1")
    until_known(collector, 1)
    collector.cli.run("sweep", "schedule", "often", "--every", "1s", "-F", 999, "--duration", "2s")

    def next_run(number, beta_ms):
        load = start_workload("forever", "alpha", 10, "beta", beta_ms, cgroup=cgroup.child("web1"))
        collector.cli.run("sweep", "resume", "often")
        agent.wait_for_log(f"sweep {number} takes")
        collector.cli.run("sweep", "pause", "often")
        sweep = collector.cli.json("sweep", "show", "often", "--wait")
        load.kill()
        return sweep

    first, equal, slower = next_run(1, 3), next_run(2, 3), next_run(3, 30)
    assert (first["base"], equal["base"], slower["base"]) == (None, "1", "2")
    assert equal["regressions"] == []
    assert [row["keys"]["sym"] for row in slower["regressions"]] == ["spin_beta"]
    (post,) = receiver.wait_for(1)
    assert (post["sweep"], post["regressions"]) == ("3", slower["regressions"])
    assert "spin_beta" in collector.cli.table("sweep", "show", 3)
    assert (collector.cli.json("diff", "--sweep", "often")["events"]
            == collector.cli.json("diff", "--sweep", 3, "--base-sweep", 2)["events"])
