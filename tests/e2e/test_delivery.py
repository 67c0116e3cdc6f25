"""A workload fires exactly N events, something fails, and the store still counts exactly N."""

import itertools
import os
import random
import shutil
import time
from datetime import datetime

import pytest

from support import faults, paths, wire
from support.process import Process, run, wait_for
from support.programs import Cli

GETSID = ("-e", "syscalls:sys_enter_getsid")
QUICK = (*GETSID, "--interval", "40ms")


@pytest.fixture
def nowhere(new_port):
    return f"tcp://{new_port().address}"


@pytest.fixture
def fire(start_workload, cgroup):
    return lambda count: start_workload("getsid", count, cgroup=cgroup.child("web1")).wait()


@pytest.fixture
def new_disk(root, own, new_path):
    return lambda size: own(faults.Disk(new_path("disk"), size, new_path("disk.log")))


@pytest.fixture
def drain(start_agent):
    """drain(collector, stopped_agent) runs agents on its state folder until that is empty."""
    def send_rest(collector, agent):
        while waiting(agent.state):
            start_agent(collector, agent.host, *GETSID, state=agent.state).stop()
    return send_rest


def waiting(state):
    return sorted(state.glob("*.batch"))


def read_spool(state):
    return [batch for path in waiting(state) for batch in wire.read_recording(path)]


def wait_for_next_batches(state, count=3):
    """Once the third has been begun, the second is whole and holds all that came before."""
    def newest():
        return max((int(path.stem) for path in waiting(state)), default=0)
    goal = newest() + count
    wait_for(lambda: newest() >= goal, "batches in the spool")


def total(answer):
    return sum(event["samples"] for event in answer["events"])


def counted(collector):
    answer = collector.api("query?sort=host")
    return total(answer), answer["coverage"]


def assert_exactly(collector, fired):
    samples, coverage = counted(collector)
    assert (samples, coverage["lost_records"], coverage["gaps"]) == (fired, 0, [])


def replies(collector, status):
    return collector.api("status")["batches"][status]


@pytest.mark.unsanitized
def test_a_collector_killed_a_hundred_times(
        new_disk, start_collector, start_agent, start_workload, cgroup, drain):
    disk = new_disk("256m")  # In memory, as SIGKILL needs no real disk and syncing takes long.
    chance = random.Random(6)
    counts = [chance.randrange(1, 200) for _ in range(100)]
    steps = itertools.chain(*(("wait", turn, "getsid", count) for turn, count in enumerate(counts)))
    load = start_workload(*steps, cgroup=cgroup.child("web1"))
    collector = start_collector(data=disk.path / "data", **disk.options)
    # Each sees the same events. With several, a new collector soon has work in hand.
    agents = [start_agent(collector, f"web{number}", *QUICK, scope=cgroup.child("web1"),
                          state=disk.outside / f"state{number}")
              for number in range(3)]
    for _ in counts:
        load.release()
        collector.wait_until(lambda: replies(collector, "stored"), "a batch")
        time.sleep(chance.uniform(0, 0.03))
        collector = start_collector(replacing=collector.kill(), **disk.options)
    load.wait()
    for agent in agents:
        drain(collector, agent.stop())
    assert_exactly(collector, 3 * sum(counts))
    assert {row["samples"] for row in collector.cli.rows("host").values()} == {sum(counts)}
    disk.run(paths.COLLECTOR, "check", collector.data)


@pytest.mark.threads
def test_lost_acknowledgements(collector, own, start_agent, fire, drain):
    turns = itertools.cycle([True, False])
    thief = own(faults.AcknowledgementThief(collector, lambda: next(turns)))
    agent = start_agent(thief.url, "web1", *QUICK)
    for stolen in range(1, 7):
        fire(100)
        wait_for(lambda: thief.stolen >= stolen, "a reply to go missing")
    drain(collector, agent.stop())
    assert_exactly(collector, 600)
    assert replies(collector, "duplicate") >= 6


def test_a_partition(root, own, new_path, start_collector, start_agent, fire, drain):
    if not shutil.which("ip"):
        pytest.skip("needs iproute2")
    near, far = (own(faults.Namespace("net", new_path("net.log"))) for _ in range(2))
    near.run("ip", "link", "add", "wire", "type", "veth", "peer", "wire", "netns", far.pid)
    for side, address in (near, "10.74.0.1/24"), (far, "10.74.0.2/24"):
        side.run("ip", "address", "add", address, "dev", "wire")
        for link in "lo", "wire":
            side.run("ip", "link", "set", link, "up")
    url, data = "tcp://10.74.0.2:7410", new_path("data")
    remote = own(Process([paths.COLLECTOR, "--data", data, "--listen", url, "--insecure"],
                         new_path("collector.log"), **far.options)).wait_for_log("ready")

    def has_stored(count):
        return total(Cli(**far.options).json("query", "--sort", "host")) == count

    agent = start_agent(url, "web1", *QUICK, **near.options)
    fire(58)
    wait_for(lambda: has_stored(58), "the first events")
    # Packets now vanish, with no reset to tell either side.
    far.run("ip", "address", "flush", "dev", "wire")
    fire(1980)
    wait_for_next_batches(agent.state, 8)
    assert has_stored(58)
    far.run("ip", "address", "add", "10.74.0.2/24", "dev", "wire")
    wait_for(lambda: has_stored(2038), "the backlog")
    agent.stop()
    remote.stop()
    collector = start_collector(data=data)
    drain(collector, agent)
    assert_exactly(collector, 2038)


@pytest.mark.threads
def test_an_agent_restarted_during_an_outage(collector, start_collector, start_agent, fire):
    agent = start_agent(collector, "web1", *QUICK)
    fire(58)
    collector.kill()
    fire(56)
    agent = start_agent(collector, "web1", *QUICK, state=agent.stop().state)
    fire(77)
    collector = start_collector(replacing=collector)
    wait_for(lambda: counted(collector)[0] >= 191, "the backlog")
    assert not waiting(agent.stop().state)
    assert_exactly(collector, 191)


def test_the_collectors_disk_fills_and_is_freed(
        new_disk, start_collector, start_agent, fire, drain):
    disk = new_disk("32m")
    collector = start_collector(data=disk.path / "data", **disk.options)
    agent = start_agent(collector, "web1", *QUICK)
    fire(58)
    wait_for(lambda: counted(collector)[0] == 58, "the first events")
    disk.fill()
    agent.wait_for_log("free some space")
    fire(1980)
    wait_for_next_batches(agent.state)
    assert counted(collector)[0] == 58 and replies(collector, "later") > 0
    disk.free()
    agent.wait_for_log("takes batches again")
    drain(collector, agent.stop())
    assert_exactly(collector, 2038)


def test_a_killed_agent_loses_only_its_open_interval(nowhere, collector, start_agent, fire, drain):
    agent = start_agent(nowhere, "web1", *QUICK)
    fire(77)
    wait_for_next_batches(agent.state)
    agent.pause()
    fire(1000)
    drain(collector, agent.kill())
    samples, coverage = counted(collector)
    assert samples == 77
    assert [(gap["host"], gap["kind"]) for gap in coverage["gaps"]] == [("web1", "unfinished")]
    assert "an agent was killed" in collector.cli.run("query").stderr


def test_an_agent_killed_before_its_first_batch_leaves_a_gap(collector, start_agent, fire):
    before = time.time()
    agent = start_agent(collector, "web1", *GETSID, "--interval", "60s")
    wait_for(lambda: any(path.stat().st_size for path in agent.state.glob("opening")), "a mark")
    fire(1000)
    killed = time.time()
    agent = start_agent(collector, "web1", *QUICK, state=agent.kill().state)
    fire(77)
    assert not waiting(agent.stop().state) and not (agent.state / "opening").exists()

    samples, coverage = counted(collector)
    assert samples == 77
    (gap,) = coverage["gaps"]
    since, until = (datetime.fromisoformat(gap[end]).timestamp() for end in ("since", "until"))
    # The gap's times are whole seconds.
    assert gap["kind"] == "unfinished" and before - 1 <= since <= killed <= until + 1
    assert "web1" in collector.cli.run("hosts").stdout


@pytest.mark.parametrize("ending, kinds", [("kill", ["unfinished"]), ("stop", [])])
def test_a_range_that_starts_while_the_agent_is_down_shows_a_kill(
        collector, start_agent, ending, kinds):
    agent = start_agent(collector, "web1", *QUICK)
    wait_for(lambda: replies(collector, "stored") >= 2, "two batches")
    state = getattr(agent, ending)().state
    down = time.time()
    start_agent(collector, "web1", *QUICK, state=state).stop()
    gaps = collector.api(f"query?since={down:.6f}")["coverage"]["gaps"]
    assert [gap["kind"] for gap in gaps] == kinds


def test_a_copy_of_the_state_folder_does_not_displace_the_first_batch(
        collector, start_agent, fire, new_path):
    agent = start_agent(collector, "web1", *GETSID, "--interval", "60s")
    wait_for(lambda: any(path.stat().st_size for path in agent.state.glob("opening")), "a mark")
    copy = shutil.copytree(agent.state, new_path("state"))
    start_agent(collector, "clone", *GETSID, state=copy).stop()
    fire(1000)
    agent.stop()
    assert replies(collector, "stored") == 3
    assert_exactly(collector, 1000)


def test_a_kill_after_the_final_batch_is_spooled_is_no_gap(nowhere, collector, start_agent):
    collector.pause()
    agent = start_agent(collector, "web1", *GETSID, "--interval", "60s")
    wait_for((agent.state / "opening").exists, "a mark")
    agent.popen.terminate()
    wait_for(lambda: not (agent.state / "opening").exists(), "the mark to go")
    assert read_spool(agent.kill().state)[-1]["header"]["final"]
    collector.resume()
    again = start_agent(nowhere, "web1", *GETSID, state=agent.state).stop()
    assert not any(batch["header"].get("follows_kill") for batch in read_spool(again.state))


@pytest.mark.parametrize("trouble", ["full", "torn"])
def test_a_killed_run_that_could_keep_nothing_is_a_gap(
        new_disk, nowhere, collector, start_agent, trouble):
    disk = new_disk("1m")
    options = {"state": disk.path / "state"} | disk.options
    start_agent(collector, "web1", *QUICK, **options).stop()
    if trouble == "full":
        disk.fill()
    agent = start_agent(nowhere, "web1", *GETSID, "--interval",
                        "40ms" if trouble == "full" else "60s", **options)
    mark = disk.outside / "state/opening"
    wait_for(lambda: mark.exists() and (trouble == "full" or mark.stat().st_size), "a mark")
    agent.kill()
    disk.free() if trouble == "full" else os.truncate(mark, 30)
    start_agent(collector, "web1", *QUICK, **options).stop()
    assert [gap["kind"] for gap in counted(collector)[1]["gaps"]] == ["unfinished"]
    assert collector.cli.hosts()["web1"]["dropped_batches"] == 0


def test_an_agent_opens_no_port(collector, start_agent):
    agent = start_agent(collector, "web1", *QUICK)
    wait_for(lambda: replies(collector, "stored"), "a batch")
    sockets = [line.split() for line in run("ss", "-Hanptux").stdout.splitlines()
               if f"pid={agent.pid}," in line]
    assert "tcp" in [fields[0] for fields in sockets]
    assert {fields[1] for fields in sockets} == {"ESTAB"}


def test_a_torn_file_costs_only_its_batch(nowhere, collector, start_agent, fire, drain):
    tears = [lambda data: data[:len(data) // 2], lambda data: b"", lambda data: bytes(len(data)),
             lambda data: data[:-1] + bytes([data[-1] ^ 1])]
    agent = start_agent(nowhere, "web1", *QUICK)
    for count in 58, 56, 77, 9, 100, 200:
        fire(count)
        wait_for_next_batches(agent.state, 2)
    sizes = [len(list(wire.samples_of(batch))) for batch in read_spool(agent.stop().state)]
    filled = [(path, size) for path, size in zip(waiting(agent.state), sizes) if size]
    torn = {path: tear(path.read_bytes()) for (path, _), tear in zip(filled[1:], tears)}
    for path, data in torn.items():
        path.write_bytes(data)
    drain(collector, agent)
    samples, coverage = counted(collector)
    assert (samples, coverage["missing_batches"]) == (500 - sum(size for _, size in filled[1:5]), 4)
    assert {path: path.with_suffix(".aside").read_bytes() for path in torn} == torn


def test_past_the_cap_the_oldest_go_and_are_counted(nowhere, collector, start_agent, drain):
    agent = start_agent(nowhere, "web1", *GETSID, "--interval", "10ms", "--spool-size", "32K")
    wait_for_next_batches(agent.state, 40)
    sequences = [batch["header"]["sequence"] for batch in read_spool(agent.stop().state)]
    assert sequences == list(range(sequences[0], sequences[0] + 32 // 4))
    assert "raise --spool-size" in agent.log
    drain(collector, agent)
    host = collector.cli.hosts()["web1"]
    assert "spool-loss" in host["flags"]
    assert host["dropped_batches"] == counted(collector)[1]["missing_batches"] == sequences[0]


@pytest.mark.parametrize("trouble", ["full", "read-only"])
def test_the_hosts_disk_does_not_stop_delivery(new_disk, collector, start_agent, fire, trouble):
    disk = new_disk("1m")
    (disk.outside / "state").mkdir()
    wire.write_recording(disk.outside / f"state/{1:020}.batch", wire.batch(
        "web1", [wire.Sample(event=GETSID[1], count=56)], final=1))
    (disk.outside / "state/spool.ini").write_text("[spool]\nformat=1\n")
    disk.fill() if trouble == "full" else disk.run("mount", "-o", "remount,ro", disk.path)
    agent = start_agent(collector, "web1", *QUICK, state=disk.path / "state", **disk.options)
    fire(58)
    wait_for(lambda: counted(collector)[0] == 114, "the events")
    assert agent.stop().log.count("wait in memory alone") in (1, 2)  # Once for each cause.
    assert replies(collector, "duplicate") == 0


def test_the_spool_leaves_the_disk_some_room(new_disk, nowhere, start_agent):
    disk = new_disk("160k")
    agent = start_agent(nowhere, "web1", *GETSID, "--interval", "10ms", state=disk.path,
                        **disk.options).wait_for_log("nearly full")
    assert os.statvfs(disk.outside).f_bavail * 4096 >= 160 * 1024 / 20
    disk.run("mount", "-o", "remount,size=64m", disk.path)
    agent.wait_for_log("the spool takes batches again").stop()
    sequences = sorted(batch["header"].get("sequence", 0) for batch in read_spool(disk.outside))
    assert sequences == list(range(len(sequences)))


def test_a_state_folder_that_is_removed_is_made_again(nowhere, start_agent):
    agent = start_agent(nowhere, "web1", *QUICK)
    wait_for_next_batches(agent.state, 1)
    agent.pause()
    shutil.rmtree(agent.state)
    agent.resume()
    wait_for_next_batches(agent.state, 1)
    wait_for((agent.state / "opening").exists, "the mark of a run")
    assert read_spool(agent.stop().state)[-1]["header"]["final"]


def test_fresh_batches_pass_a_long_backlog(collector, start_agent, fire, tmp_path):
    for number in range(1, 3001):
        wire.write_recording(tmp_path / f"{number:020}.batch", wire.batch("old", sequence=number))
    agent = start_agent(collector, "web1", *QUICK, state=tmp_path)
    fire(77)
    wait_for(lambda: counted(collector)[0] == 77, "the fresh events")
    left = [int(path.stem) for path in waiting(agent.kill().state) if int(path.stem) <= 3000]
    assert 1000 < len(left) < 3000 and left == list(range(left[0], 3001))


def test_a_refused_batch_is_set_aside(collector, start_agent, tmp_path):
    """Only the collector reads as far as the stacks."""
    bad = wire.batch("web1", [("app", "api", "main")])
    bad["nodes"]["parent_distance"] = [0]
    wire.write_recording(tmp_path / f"{1:020}.batch", bad)
    wire.write_recording(tmp_path / f"{2:020}.batch", wire.batch("web1", [("app",)], sequence=1))
    agent = start_agent(collector, "web1", *GETSID, state=tmp_path).stop()
    assert "no parent" in agent.log and f"set aside as {tmp_path}/{1:020}.aside" in agent.log
    assert (replies(collector, "refused"), counted(collector)[0], waiting(tmp_path)) == (1, 1, [])


def test_a_second_agent_on_a_state_folder_is_refused(nowhere, start_agent):
    first = start_agent(nowhere, "web1")
    second = start_agent(nowhere, "web2", state=first.state, wait=False).wait(status=1)
    assert "in use by another agent" in second.log


@pytest.mark.parametrize("size", ["0", "256", "lots", "-1M", "1e30", "5 MBs"])
def test_a_bad_spool_size_is_refused(size):
    assert "--spool-size cannot be" in run(paths.AGENT, "--check-config", f"--spool-size={size}",
                                           status=2).stderr
