"""Whole stacks of programs that keep no frame pointer, walked in the kernel and from copies."""

import functools
import os
import platform
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest

from support import paths, wire
from support.process import Process, run
from support.real_programs import PROGRAMS

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")

SOURCES = paths.SOURCE / "tests/workloads"
# Every call in the source stays a call, to a function of that name.
FLAGS = ("-O1", "-fomit-frame-pointer", "-fno-optimize-sibling-calls", "-fno-builtin")
SPIN = "repeat;count"
STUB = "pthread_getconcurrency@plt"
MAX_FRAMES = 512


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    @functools.cache
    def compile_once(*flags, source="chains.c"):
        program = tmp_path_factory.mktemp("build") / Path(source).stem
        run("gcc", *FLAGS, *flags, "-o", program, SOURCES / source)
        return program
    return compile_once


@pytest.fixture
def library(build):
    return lambda name, room_bytes: build("-shared", "-fPIC", f"-DNAME={name}",
                                          f"-DROOM_BYTES={room_bytes}", source="chains_library.c")


@pytest.fixture(params=["ebpf", "dwarf"])
def walk(request):
    return request.param


@pytest.fixture
def output(root, tmp_path):
    return tmp_path / "out.fprof"


def recorder(walk, output, *arguments):
    return [paths.AGENT, "record", "-F", 999, "--call-graph", walk, "-o", output, *arguments]


def read(path):
    return [sample for batch in wire.read_recording(path) for sample in wire.samples_of(batch)]


@pytest.fixture
def record(walk, output):
    def samples(*command):
        run(*recorder(walk, output, "--", *command), cwd=output.parent)
        return read(output)
    return samples


@pytest.fixture
def attach(walk, output, own, new_path):
    """attach(workload) samples it from its `wait 1` to its end."""
    def samples(workload):
        process = own(Process(recorder(walk, output, "-p", workload.wait_at(1).pid),
                              new_path("record.log"))).wait_for_log("sampling")
        workload.release().wait()
        process.wait()
        return read(output)
    return samples


def chain(sample):
    """Its user frames. Those of libc, whose names depend on what is installed, are all "libc"."""
    names = ["libc" if "/libc.so" in path else "vdso" if path == "[vdso]" else name or "?"
             for path, name in sample.stack if not path.startswith("[kernel")]
    text = re.sub(r"\b(libc|vdso)(;\1\b)+", r"\1", ";".join(names))
    return text if sample.root == wire.ROOT_COMPLETE else f"...;{text}"


def chains(samples, leaf="count"):
    found = Counter(text for text in map(chain, samples) if text.endswith(f";{leaf}"))
    assert found.total() >= 10, Counter(map(chain, samples))
    return found


def settled(found):
    """Until the agent reads of a mapping that replaced another, the kernel walks by old rules."""
    complete = Counter({text: count for text, count in found.items() if not text.startswith("...")})
    assert complete.total() >= 0.8 * found.total(), found
    return set(complete)


def from_main(*names):
    return ";".join(["_start;libc;main", *names])


@pytest.mark.parametrize("name", ["xz", "sqlite3", "python3", "redis", "go", "node"])
def test_programs_as_they_ship_have_complete_stacks(walk, output, tmp_path_factory, name):
    folder = tmp_path_factory.getbasetemp() / f"job-{name}"  # Shared, for Go's build cache.
    folder.mkdir(exist_ok=True)
    # Some have frames too large for the usual copy.
    run(*recorder("dwarf,65528" if walk == "dwarf" else walk, output, "--",
                  *PROGRAMS[name](folder, 0.5)), cwd=folder)
    samples = read(output)
    broken = Counter(chain(sample) for sample in samples if sample.root != wire.ROOT_COMPLETE)
    assert len(samples) >= 100 and broken.total() <= len(samples) / 100, broken


def test_first_samples_on_the_system_stack_reach_their_goroutine(output, tmp_path_factory):
    folder = tmp_path_factory.getbasetemp() / "job-go"
    folder.mkdir(exist_ok=True)
    run(*recorder("ebpf", output, "-F", 4999, "--", *PROGRAMS["go"](folder, 0.05)))
    found = [text for text in map(chain, read(output)) if "runtime.systemstack;" in text]
    # A sample in the midst of the switch has no frame pointer to follow.
    assert found and sum(text.startswith("...") for text in found) <= 2, found


@pytest.mark.parametrize("steps, leaf, expected", [
    ("recurse 300", "count", from_main(*["recurse"] * 300, SPIN)),
    ("realigned 100", "count", from_main("realigned", SPIN)),
    ("scratch 0", "count_on", from_main("repeat;framed_by_r11;count_on")),
    ("bare 100", "bare_assembly", from_main("framed_by_rbp;repeat;bare_assembly")),
    ("coroutine 0", "count", f"libc;coroutine;{SPIN}"),
    ("signal 0", "count", from_main("interrupted;trap;libc;handler", SPIN)),
    ("ms 2000 call stub", STUB, from_main("repeat;call_stub", STUB)),
    ("call vdso", "call_vdso;libc;vdso", from_main("repeat;call_vdso;libc;vdso")),
    ("thread 0", "count", f"libc;outlive_main;{SPIN}"),
], ids=["deep", "realigned", "scratch", "no-cfi", "coroutine", "signal", "plt", "vdso",
        "main-exits-first"])
def test_a_chain_is_exactly_that_of_the_source(record, build, steps, leaf, expected):
    assert set(chains(record(build(), "ms", 300, *steps.split()), leaf)) == {expected}


@pytest.mark.parametrize("steps, expected", [
    ("wide 0", from_main("wide", SPIN)),
    ("signal 1", from_main("interrupted;trap;libc;handler", SPIN)),
], ids=["wide-frame", "signal-stack"])
def test_the_kernel_walks_where_no_copy_reaches(walk, record, build, steps, expected):
    found = chains(record(build(), "ms", 500, *steps.split()))
    assert {text for text in found if not text.startswith("...")} == (
        {expected} if walk == "ebpf" else set())
    assert all(expected.endswith(text.removeprefix("...")) for text in found)


def test_very_deep_recursion_is_cut_and_says_so(record, build, cli, output):
    assert set(chains(record(build(), "recurse", 20000))) == {
        ";".join(["...", *["recurse"] * (MAX_FRAMES - 2), SPIN])}
    assert cli.json("query", "-i", output)["coverage"]["complete_stacks"] < 0.5


@pytest.mark.parametrize("flags", [
    "-no-pie -Wl,-Ttext-segment=0x7654000",
    "-fuse-ld=lld",
    "-fuse-ld=lld -no-pie -Wl,--image-base=0x12340000",
    "-g -fno-asynchronous-unwind-tables",
    "-g -gz -fno-asynchronous-unwind-tables",
    "-Wl,--no-eh-frame-hdr,--build-id=none",
])
def test_any_way_of_linking_gives_the_same_chain(record, build, flags):
    samples = record(build(*flags.split()), "recurse", 2, "call", "stub")
    assert set(chains(samples)) == {from_main("recurse;recurse", SPIN)}
    assert {text.partition(";call_stub")[0] for text in map(chain, samples)
            if "call_stub" in text or STUB in text} == {from_main("repeat")}


def test_code_that_runs_as_a_library_loads(walk, output, build, library):
    # It has no call frame information, and is the first to touch each page.
    run(paths.AGENT, "record", "-e", "page-faults", "-c", 1, "-m", "8M", "--call-graph", walk,
        "-o", output, "--", build(), *["load", library("old", 200)] * 3)
    inside = [sample for sample in read(output) if "chains_library" in sample.stack[-1][0]]
    assert inside and all(chain(sample).startswith(from_main("load")) for sample in inside)


def test_a_first_sample_is_walked_past_pages_that_were_never_touched(output, build):
    run(paths.AGENT, "record", "-e", "page-faults", "-c", 1, "-m", "8M", "--call-graph", "ebpf",
        "-o", output, "--", build(), "hollow", 30)
    assert set(chains(read(output), "touch")) == {from_main("hollow;touch")}


def test_a_static_program(record, build):
    (found,) = chains(record(build("-static"), "recurse", 2))
    assert re.fullmatch(rf"_start;(__libc_start\w+;)+main;recurse;recurse;{SPIN}", found)


def test_a_program_of_several_hundred_megabytes(record, build, tmp_path):
    # The linker leaves a hole in the file, between the headers and the code.
    program = build("-Wl,-z,max-page-size=0x8000000")
    assert program.stat().st_size > 300 << 20
    assert set(chains(record(program, "recurse", 1))) == {from_main("recurse", SPIN)}


def test_a_program_that_was_deleted(attach, start_workload, build, tmp_path):
    program = Path(shutil.copy(build(), tmp_path))
    workload = start_workload("wait", 1, "recurse", 1, program=program).wait_at(1)
    program.unlink()
    assert set(chains(attach(workload))) == {from_main("recurse", SPIN)}


def test_a_library_that_was_replaced(attach, start_workload, build, library, tmp_path):
    path = shutil.copy(library("old", 200), tmp_path / "library.so")
    workload = start_workload("load", path, "wait", 1, "enter", 0, "load", path, "enter", 0,
                              program=build()).wait_at(1)
    os.replace(shutil.copy(library("new", 600), tmp_path / "next.so"), path)
    assert settled(chains(attach(workload))) == {
        from_main("enter", name, SPIN) for name in ("old", "new")}


def test_a_late_library_and_another_in_its_place(attach, start_workload, build, library):
    workload = start_workload("wait", 1, "ms", 300, "recurse", 1, "load", library("old", 200),
                              "enter", 0, "load", library("new", 600), "enter", 0, program=build())
    found = chains(attach(workload))
    first, second = re.findall(r"loaded at (\w+)", workload.log)
    assert first == second
    assert settled(found) == {from_main(calls, SPIN)
                              for calls in ("recurse", "enter;old", "enter;new")}


def test_processes_that_live_20_ms(record, build):
    samples = record("sh", "-c", 'for i in $(seq 15); do "$0" ms 20 recurse 1; done', build())
    assert set(chains(samples)) == {from_main("recurse", SPIN)}
    assert len({sample.pid for sample in samples if chain(sample).endswith(SPIN)}) == 15


def test_another_program_at_the_same_pid_and_addresses(walk, output, build):
    # The pid namespace is the test's own, and so is the counter that is set back.
    script = ('for program; do echo 99 >/proc/sys/kernel/ns_last_pid; '
              '"$program" ms 300 recurse 1; done')
    programs = build("-no-pie"), build("-no-pie", "-O0", "-Drecurse=descend")
    run("unshare", "--pid", "--fork", "--mount-proc",
        *recorder(walk, output, "--", "sh", "-c", script, "sh", *programs))
    samples = read(output)
    assert set(chains(samples)) == {from_main(name, SPIN) for name in ("recurse", "descend")}
    assert {sample.pid for sample in samples if chain(sample).endswith(SPIN)} == {100}


def test_the_kernel_walks_for_an_agent_in_a_pid_namespace(output, build):
    run("unshare", "--pid", "--fork", "--mount-proc",
        *recorder("ebpf", output, "--", build(), "ms", 500, "wide", 0))
    assert from_main("wide", SPIN) in chains(read(output))


def test_it_needs_no_root(unprivileged, build):
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2:
        pytest.skip("this machine keeps perf events from ordinary users")
    program = shutil.copy(build(), unprivileged.folder)
    unprivileged.cli.run("record", "-F", 999, "-o", "out.fprof", "--", program, "recurse", 2)
    assert set(chains(read(unprivileged.folder / "out.fprof"))) == {
        from_main("recurse;recurse", SPIN)}


def test_the_copies_in_a_file_of_perf_are_walked(root, cli, build, tmp_path):
    data, home = tmp_path / "perf.data", {"HOME": str(tmp_path)}
    # perf mounts tracefs if it finds none, so it gets a mount table of its own.
    run("unshare", "--mount", "perf", "record", "--no-bpf-event", "-N", "-e", "cpu-clock:u", "-F",
        999, "--call-graph", "dwarf", "-o", data, "--", build(), "recurse", 3, env=home)
    folded = cli.table("query", "-i", data, "--format", "folded", env=home)
    (line,) = [line for line in folded.splitlines() if f"{SPIN} " in line]
    assert re.search(rf"\b_start;[^;]+;[^;]+;main;recurse;recurse;recurse;{SPIN} ", line)


@pytest.mark.parametrize("is_paused", [False, True])
def test_samples_and_losses_add_up_to_the_faults(output, own, new_path, start_workload, build,
                                                 is_paused):
    def faults():
        fields = Path(f"/proc/{workload.pid}/stat").read_text().split()
        return int(fields[9]) + int(fields[11])

    # The first round brings in all the code, as the kernel may count a file's fault twice.
    workload = start_workload("touch", 1, "wait", 1, "touch", 30000, "wait", 2,
                              program=build()).wait_at(1)
    process = own(Process([paths.AGENT, "record", "-e", "page-faults", "-c", 1, "-m", 16, "-o",
                           output, "--call-graph", "ebpf", "-p", workload.pid],
                          new_path("record.log"))).wait_for_log("sampling")
    before = faults()
    if is_paused:
        process.pause()
    workload.release().wait_at(2)
    fired = faults() - before
    process.stop()
    lost = sum(batch["stats"].get("lost_records", 0)
               for batch in wire.read_recording(output))
    assert sum(sample.count for sample in read(output)) + lost == fired >= 30000
    assert lost > 0 or not is_paused
