"""Functions' names in programs as they ship: stripped, mangled, and in hostile containers."""

import contextlib
import lzma
import os
import re
import shutil
import sys

import pytest

from support import paths
from support.process import Process, run, wait_for

STEPS = ("alpha", 150)
CLOCK = ("-e", "cpu-clock", "-F", 999)


def hottest(cli, recording, dso):
    rows = cli.rows("dso,sym", "-i", recording)
    return next(symbol for name, symbol in rows if name == dso)


def holds_open(process, path):
    folder = f"/proc/{process.pid}/fd"
    with contextlib.suppress(FileNotFoundError):  # It closed another file meanwhile.
        return any(path.samefile(f"{folder}/{fd}") for fd in os.listdir(folder))
    return False


def unnamed_alpha(dso):
    """Where binutils says that spin_alpha starts in the workload's file."""
    listing = run("objdump", "-F", "--disassemble=spin_alpha", paths.WORKLOAD).stdout
    return dso + "+" + re.search(r"<spin_alpha> \(File Offset: (0x\w+)\):", listing)[1]


@pytest.fixture(params=["live", "perf.data"])
def profile(request, root, cli, new_path):
    """profile(program, *arguments) is the name of the program's hottest function."""
    def record(program, *arguments):
        output = new_path("recording")
        recorder = [paths.AGENT, "record"] if request.param == "live" else ["perf", "record", "-N"]
        run(*recorder, *CLOCK, "-o", output, "--", program, *arguments)
        return hottest(cli, output, program.name)
    return record


@pytest.fixture
def app(tmp_path):
    """The workload, stripped, with a link to app.debug. That is in another folder, `debug`."""
    (tmp_path / "debug").mkdir()
    run("objcopy", "--only-keep-debug", paths.WORKLOAD, tmp_path / "debug/app.debug")
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={tmp_path}/debug/app.debug",
        paths.WORKLOAD, tmp_path / "app")
    return tmp_path / "app"


@pytest.fixture
def debug(app):
    return app.parent / "debug/app.debug"


@pytest.fixture
def profile_container(cli, cgroup, own, new_path, start_container):
    """profile_container(program, bundle) names its hottest function after the container is gone."""
    def record(program, bundle):
        output = new_path("out.fprof")
        recorder = own(Process([paths.AGENT, "record", "--cgroup", cgroup, *CLOCK, "-o", output],
                               new_path("record.log")))
        recorder.wait_for_log("sampling")
        # First, or it might come and go during a long read of the program's symbols.
        neighbour = start_container("good", "wait", 1, *STEPS).wait_at(1)
        container = start_container("app", "wait", 1, *STEPS, program=program, bundle=bundle)
        container.wait_at(1)
        # A program that has come and gone before its exec is read cannot be opened any more.
        wait_for(lambda: holds_open(recorder, place(bundle, "app")), "the program to be opened")
        container.release()
        neighbour.release().wait()
        container.wait()
        shutil.rmtree(bundle)
        recorder.stop()
        assert hottest(cli, output, "workload") == "spin_alpha"
        return hottest(cli, output, program.name)
    return record


def place(bundle, path):
    (bundle / "rootfs" / path).parent.mkdir(parents=True, exist_ok=True)
    return bundle / "rootfs" / path


def build_id_path(program):
    build_id = re.search(r"Build ID: (\w+)", run("readelf", "-n", program).stdout)[1]
    return f"usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug"


def add_mini_debug(program, packed):
    (program.parent / "mini.xz").write_bytes(packed)
    run("objcopy", f"--add-section=.gnu_debugdata={program.parent}/mini.xz", program)


def test_unnamed_code_is_grouped_by_function(profile, app):
    assert profile(app, *STEPS) == unnamed_alpha("app")


def test_a_stripped_go_program_has_names(profile, tmp_path):
    (tmp_path / "main.go").write_text(
        "package main\nvar sum int\n//go:noinline\n"
        "func spin() { for i := 0; i < 2e8; i++ { sum += i } }\nfunc main() { spin() }\n")
    run("go", "build", "-ldflags=-s -w", "-o", tmp_path / "app", tmp_path / "main.go")
    assert profile(tmp_path / "app") == "main.spin"


@pytest.mark.parametrize("symbol, name", [
    ("_ZNK4shop4CartIiE5totalEPKcm", "shop::Cart<int>::total"),
    ("_ZN4shop4cart5total17h0123456789abcdefE", "shop::cart::total"),
    ("_RNvNtCs1234_4shop4cart5total", "shop::cart::total"),
], ids=["c++", "rust-legacy", "rust-v0"])
def test_names_are_demangled(profile, tmp_path, symbol, name):
    run("objcopy", f"--redefine-sym=spin_alpha={symbol}", paths.WORKLOAD, tmp_path / "app")
    assert profile(tmp_path / "app", *STEPS) == name


@pytest.mark.parametrize("flags", [(), ("-s",)], ids=["symtab", "dynsym"])
def test_a_versioned_function_has_its_current_name(root, cli, tmp_path, flags):
    (tmp_path / "app.c").write_text(
        '__attribute__((symver("_ZN4shop4spinEv@@V2"), symver("obsolete_and_longer@V1")))\n'
        "void inner(void) { for (volatile int i = 0; i < 1e8; i++); }\n"
        "int main(void) { inner(); }\n")
    (tmp_path / "versions").write_text("V1 { local: inner; }; V2 {} V1;")
    run("gcc", *flags, "-rdynamic", "-Wl,--version-script=versions", "-o", "app", "app.c",
        cwd=tmp_path)
    run(paths.AGENT, "record", *CLOCK, "-o", tmp_path / "out", "--", tmp_path / "app")
    assert hottest(cli, tmp_path / "out", "app") == "shop::spin"


def test_a_program_that_runs_from_a_memfd_has_names(root, cli, tmp_path):
    script = ("import os, sys; fd = os.memfd_create('app');"
              "os.write(fd, open(sys.argv[1], 'rb').read()); os.execve(fd, sys.argv[1:], {})")
    run(paths.AGENT, "record", *CLOCK, "-o", tmp_path / "out", "--", sys.executable, "-c", script,
        paths.WORKLOAD, "alpha", 500)
    assert hottest(cli, tmp_path / "out", "memfd:app") == "spin_alpha"


def test_mini_debug_info_gives_names(profile, app, debug):
    run("objcopy", "--strip-all", "--keep-symbol=spin_alpha", debug)
    add_mini_debug(app, lzma.compress(debug.read_bytes()))
    assert profile(app, *STEPS) == "spin_alpha"


@pytest.mark.parametrize("is_changed", [False, True])
def test_without_a_build_id_the_checksum_decides(profile, tmp_path, is_changed):
    app, debug = tmp_path / "app", tmp_path / "symbols"
    run("objcopy", "--remove-section=.note.gnu.build-id", paths.WORKLOAD, debug)
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", debug, app)
    debug.write_bytes(debug.read_bytes() + b"x" * is_changed)
    assert profile(app, *STEPS) == (unnamed_alpha("app") if is_changed else "spin_alpha")


@pytest.mark.parametrize("path", [None, "app.debug", ".debug/app.debug", "usr/lib/debug/app.debug"])
def test_a_debug_file_is_found_in_a_container(profile_container, app, debug, tmp_path, path):
    shutil.copy(debug, place(tmp_path / "bundle", path or build_id_path(app)))
    assert profile_container(app, tmp_path / "bundle") == "spin_alpha"


def test_an_absolute_link_is_followed_inside_the_container(profile_container, app, debug, tmp_path):
    shutil.copy(debug, place(tmp_path / "bundle", "store/symbols"))
    place(tmp_path / "bundle", "app.debug").symlink_to("/store/symbols")
    assert profile_container(app, tmp_path / "bundle") == "spin_alpha"


BAD_DEBUG_FILES = {
    "fifo": lambda path, debug: os.mkfifo(path),
    "link-to-host": lambda path, debug: path.symlink_to(debug),
    "link-upward": lambda path, debug: path.symlink_to(os.path.relpath(debug, path.parent)),
    "link-loop": lambda path, debug: path.symlink_to(path.name),
    "cut": lambda path, debug: path.write_bytes(debug.read_bytes()[:4096]),
    "other-build": lambda path, debug: shutil.copy(paths.DYNAMIC_WORKLOAD, path),
}


@pytest.mark.parametrize("make", BAD_DEBUG_FILES.values(), ids=BAD_DEBUG_FILES)
def test_a_bad_debug_file_costs_only_its_names(profile_container, app, debug, tmp_path, make):
    for path in "app.debug", build_id_path(app):
        make(place(tmp_path / "bundle", path), debug)
    assert profile_container(app, tmp_path / "bundle") == unnamed_alpha("app")


def test_mini_debug_info_past_its_limit_is_left_out(profile_container, app, debug, tmp_path):
    add_mini_debug(app, lzma.compress(debug.read_bytes() + bytes(12 << 20), preset=0))
    assert profile_container(app, tmp_path / "bundle") == unnamed_alpha("app")


def test_a_corrupt_binary_costs_only_its_names(profile_container, app, tmp_path):
    image = bytearray(paths.WORKLOAD.read_bytes())
    image[0x3c:0x3e] = b"\xff\xfe"  # The count of sections, which the kernel does not read.
    app.write_bytes(image)
    assert profile_container(app, tmp_path / "bundle").startswith("app+0x")


@pytest.mark.parametrize("kind", ["fifo", "link-to-host"])
def test_what_replaces_a_running_binary_is_not_read(
        cli, cgroup, own, new_path, start_container, app, kind):
    container = start_container("app", "wait", 1, *STEPS, program=app)
    container.wait_at(1)
    place(container.bundle, "app").unlink()
    for path in "app", "app (deleted)":
        BAD_DEBUG_FILES[kind](place(container.bundle, path), paths.WORKLOAD)
    output = new_path("out.fprof")
    recorder = own(Process([paths.AGENT, "record", "--cgroup", cgroup, *CLOCK, "-o", output],
                           new_path("record.log")))
    recorder.wait_for_log("sampling")
    container.release().wait()
    recorder.stop()
    assert hottest(cli, output, "app") == unnamed_alpha("app")
