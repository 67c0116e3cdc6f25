"""The fixtures of the end-to-end tests. Whatever one starts or makes, it ends or removes."""

import contextlib
import fcntl
import itertools
import os
import pwd
import shutil
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from support import cgroups, clickhouse, paths, wire
from support.programs import Agent, Cli, Collector, Port, Workload

pytest.register_assert_rewrite("support.budgets")


@pytest.fixture(autouse=True)
def turn(request, tmp_path_factory):
    """Waits until the test may run: with others, or with none if it is marked `alone`."""
    folder = tmp_path_factory.getbasetemp().parent  # All the workers have the same.
    with open(folder / "running.lock", "w") as running:
        with open(folder / "queue.lock", "w") as queue:  # Or others would keep overtaking.
            fcntl.flock(queue, fcntl.LOCK_EX)
            is_alone = request.node.get_closest_marker("alone")
            fcntl.flock(running, fcntl.LOCK_EX if is_alone else fcntl.LOCK_SH)
        yield


@pytest.fixture
def root():
    if os.geteuid() != 0:
        pytest.skip("needs root")


@pytest.fixture
def shared():
    """The folder of outside data beside the checkout."""
    if not paths.SHARED.is_dir():
        pytest.skip("needs the folder ../shared")
    return paths.SHARED


@pytest.fixture
def own():
    """own(thing) closes the thing when the test ends, the newest first, and returns it."""
    with contextlib.ExitStack() as stack:
        yield lambda thing: stack.enter_context(contextlib.closing(thing))


@pytest.fixture
def new_path(tmp_path):
    """new_path("agent.log") is a path in the test's folder that has not been given out before."""
    numbers = itertools.count(1)
    return lambda name: tmp_path / f"{next(numbers)}-{name}"


@pytest.fixture
def new_port(own):
    return lambda: own(Port())


@pytest.fixture
def cli(new_port):
    """The CLI with no collector: its default server refuses connections. See `collector.cli`."""
    return Cli(f"http://{new_port().address}")


@pytest.fixture
def start_collector(own, new_path, new_port):
    """start_collector(*arguments) returns once the collector is ready, unless wait=False.

    `replacing` is a stopped collector, whose data folder and ports the new one takes.
    """
    def start(*arguments, replacing=None, data=None, ingest_port=None, wait=True, **options):
        if replacing:
            place = replacing.data, replacing.ingest_port, replacing.http_port
        else:
            place = data or new_path("data"), ingest_port or new_port(), new_port()
        collector = own(Collector(arguments, new_path("collector.log"), *place, **options))
        if wait:
            collector.wait_until(collector.is_ready, "/readyz")
        return collector
    return start


@pytest.fixture
def collector(start_collector):
    return start_collector()


@pytest.fixture
def connect(own):
    """connect(collector) is a wire.Client: `connect(collector).store(wire.batch("web1", ...))`."""
    return lambda collector: own(wire.Client(collector.ingest_url))


@pytest.fixture
def cgroup(root, own):
    """The test's own cgroup. `cgroup.child("web1")` makes one below it."""
    if not cgroups.mount_point():
        pytest.skip("needs cgroup2")
    private = cgroups.Cgroup.create_private()
    own(SimpleNamespace(close=private.remove))
    # One level down no controller is on offer, so runc has none to switch on.
    return private.child("tree")


@pytest.fixture
def start_agent(own, new_path, cgroup):
    """start_agent(collector, "web1", *arguments) returns once it is sampling, unless wait=False.

    `collector` may be a URL. The agent watches `scope`, by default `cgroup.child(host)`. Its
    stop() returns when it has shipped what it held.
    """
    def start(collector, host, *arguments, scope=None, state=None, wait=True, **options):
        url = collector if isinstance(collector, str) else collector.ingest_url
        agent = own(Agent(arguments, new_path("agent.log"), url, host, scope or cgroup.child(host),
                          state or new_path("state"), **options))
        return agent.wait_for_log("sampling") if wait else agent
    return start


@pytest.fixture
def start_workload(own, new_path, tmp_path):
    """start_workload("alpha", 300, cgroup=...) runs tests/workloads/workload.c on the host."""
    def start(*steps, cgroup=None, program=paths.WORKLOAD):
        command = cgroup.command(program, *steps) if cgroup else [program, *steps]
        return own(Workload(command, new_path("workload.log"), stdin=subprocess.PIPE, cwd=tmp_path))
    return start


@pytest.fixture
def start_container(own, new_path, cgroup):
    """start_container("web1/api", "alpha", 300) runs the workload in a runc container.

    The path is that of its cgroup, below `cgroup`. The result also has `cgroup` and `bundle`.
    """
    def start(path, *steps, program=paths.WORKLOAD, bundle=None):
        bundle = bundle or new_path("bundle")
        command = [paths.SOURCE / "packaging/run-container", cgroup.folder, path, bundle, program]
        container = own(Workload([*command, *steps], new_path("runc.log"), stdin=subprocess.PIPE))
        container.cgroup, container.bundle = cgroups.Cgroup(cgroup.folder / path), bundle
        return container
    return start


@pytest.fixture
def unprivileged():
    """A user without privileges, and a `folder` of theirs that holds copies of the programs.

    Has `cli`, `agent` and `workload`, and `options` for process.run() to run as that user.
    """
    with tempfile.TemporaryDirectory(prefix="fleetprof-test-") as name:
        folder = Path(name)
        cli, agent, workload = (Path(shutil.copy(program, folder))
                                for program in (paths.CLI, paths.AGENT, paths.WORKLOAD))
        options = {"cwd": folder}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        yield SimpleNamespace(folder=folder, options=options, cli=Cli(program=cli, **options),
                              agent=agent, workload=workload)


@pytest.fixture
def database(own, tmp_path_factory):
    """A clickhouse.Database of the test's own, which does not exist yet."""
    if not clickhouse.PROGRAM:
        pytest.skip("needs clickhouse-server; run packaging/install-deps test")
    folder, session_pid = tmp_path_factory.getbasetemp(), os.getpid()
    if "PYTEST_XDIST_WORKER" in os.environ:
        folder, session_pid = folder.parent, os.getppid()
    return own(clickhouse.Database(clickhouse.shared_server(folder / "clickhouse", session_pid)))


@pytest.fixture(params=["collector", "blocks", "file",
                        pytest.param("clickhouse", marks=pytest.mark.unsanitized)])
def ask(request, cli, new_path):
    """ask(*documents) is a function that runs the CLI on those batches, stored or recorded."""
    def load(*documents):
        if request.param == "file":
            source = ["-i", wire.write_recording(new_path("fleet.fprof"), *documents)]
        else:
            rolls_up = request.param == "blocks"
            settings = ["--tidy-every", "10ms" if rolls_up else "1h"]
            if request.param == "clickhouse":
                settings = ["--clickhouse", request.getfixturevalue("database").url]
            collector = request.getfixturevalue("start_collector")(*settings)
            request.getfixturevalue("connect")(collector).store(*documents)
            if rolls_up:
                collector.settle()
            source = ["--server", collector.url]
        return lambda *arguments, **options: cli.run(*arguments, *source, **options)
    return load
