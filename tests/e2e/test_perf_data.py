"""perf.data files give the figures that perf gives for them."""

import functools
import json
import random
import re
import shutil
import signal
import struct

import pytest
import zstandard

from support import paths
from support.process import run
from support.programs import rows_by_key

EXPECTED = paths.SHARED / "data/expected.json"
PUBLIC = {name: figures for name, figures
          in (json.loads(EXPECTED.read_text()) if EXPECTED.exists() else {}).items()
          if name.startswith("perf/")}


def tables(cli, path, sort, *arguments, **options):
    """{event: {key: (samples, period)}}"""
    events = cli.json("query", "-i", path, "--sort", sort, *arguments, **options)["events"]
    return {event["event"]: {key: (row["samples"], row["period"])
                             for key, row in rows_by_key(event, sort).items()}
            for event in events if event["samples"]}


@pytest.mark.parametrize("name", PUBLIC or ["none"])
def test_a_public_file_gives_perfs_figures(cli, shared, name):
    path, expected = shared / "data" / name, PUBLIC[name]

    document = cli.json("query", "-i", path)

    assert [(event["event"], event["samples"], event["period"]) for event in document["events"]] \
        == [(event["event"], event["samples"], event["period"]) for event in expected["events"]]
    for loss in "lost_samples", "lost_records":
        assert document["coverage"][loss] == expected[loss]
    assert cli.json("stats", "-i", path)["records"] == expected["records"]
    for sort in "comm", "dso":
        found = tables(cli, path, sort)
        for event in expected["events"]:
            top = event[f"by_{sort}"]
            if sort == "dso" and "interpreter_frames" in name:
                # The kernel's addresses were hidden, and perf calls its samples unknown.
                top = top | {"[unknown]": top["[unknown]"] - 1000}
            assert {key: found[event["event"]].get(key, [0])[0] for key in top} == top


class Perf:
    """perf, with a build-id cache of the test's own."""

    def __init__(self, home):
        self.home, self.env = home, {"HOME": str(home)}

    def run(self, *arguments, **options):
        # perf mounts tracefs if it finds none, so it gets a mount table of its own.
        return run("unshare", "--mount", "perf", *arguments, env=self.env, **options)

    def record(self, options, *command):
        path = self.home / "perf.data"
        with open(path, "wb") as output:
            is_piped = "-" in options
            self.run("record", "--no-bpf-event", *options, *([] if is_piped else ["-o", path]),
                     "--", *command, **({"stdout": output} if is_piped else {}))
        return path

    def record_readable(self, options, *command):
        """perf 6.1's report crashes on one in some hundreds of its own compressed pipes."""
        for _ in range(3):
            path = self.record(options, *command)
            if self.report(path, "comm", status=None).returncode != -signal.SIGSEGV:
                return path
        pytest.fail("perf report crashed on three recordings in a row")

    def report(self, path, sort, **options):
        return self.run("report", "-i", path, "--stdio", "--no-children", "-g", "none",
                        "--no-group", "-t", "\t", "-F", f"sample,period,{sort}", **options)

    def tables(self, path, sort):
        """As tables(), with what has no name under None."""
        events = {}
        for line in self.report(path, sort).stdout.splitlines():
            if heading := re.match(r"# Samples: [1-9].* of events? '(.*)'", line):
                rows = events[heading[1]] = []
            elif line.strip() and line[0] != "#":
                samples, period, key = (field.strip() for field in line.split("\t")[:3])
                rows.append((re.sub(r"^\[.\] ", "", key), (int(samples), int(period))))
        return {event: merge_unnamed(rows) for event, rows in events.items()}


@functools.cache
def libc_stubs():
    """(its path, {a PLT stub's name: its offset in the file}), as binutils gives them."""
    libc = re.search(r"libc\.so\.6 => (\S+)", run("ldd", paths.DYNAMIC_WORKLOAD).stdout)[1]
    stubs = re.findall(r"<(\w+@plt)> \(File Offset: (0x\w+)\):",
                       run("objdump", "-dF", "--section=.plt", libc).stdout)
    return libc, {name: int(offset, 16) for name, offset in stubs}


def merge_unnamed(rows):
    """perf shows unnamed code as an address, and we as an offset in its file.

    libc's PLT stubs go with it: perf 6.1 takes their names in the order of the relocations, which
    there is not that of the stubs.
    """
    sums = {}
    for key, (samples, period) in rows:
        if re.search(r"0x[0-9a-f]+$|^0{16}$|^\[unknown\]$|^@plt$", key) or key in libc_stubs()[1]:
            key = None
        before = sums.get(key, (0, 0))
        sums[key] = (before[0] + samples, before[1] + period)
    return sums


@pytest.fixture
def perf(root, tmp_path):
    if not shutil.which("perf"):
        pytest.skip("needs perf")
    return Perf(tmp_path)


CLOCK = ["-e", "cpu-clock", "-F", 2000]
STEPS = ["nested", 40, "beta", 20, "getppid", 50000, "minor", 2000]


@pytest.mark.parametrize("options", [
    CLOCK,
    [*CLOCK, "-g"],
    [*CLOCK, "-g", "-z", "-m", 16],
    [*CLOCK, "-g", "-o", "-"],
    [*CLOCK, "-z", "-o", "-"],
    [*CLOCK, "--call-graph", "dwarf,1024", "-d", "-W", "--intr-regs", "--all-cgroups"],
    [*CLOCK, "--buildid-mmap", "--namespaces", "--switch-events"],
    ["-e", "{cpu-clock,page-faults}", "-F", 2000],
    ["-e", "{cpu-clock,page-faults}:S", "-F", 2000],
    ["-e", "syscalls:sys_enter_getppid", "-e", "cpu-clock", "-c", 20000],
], ids=lambda options: " ".join(map(str, options)))
def test_a_fresh_recording_agrees_with_perf_report(cli, perf, options):
    path = perf.record_readable(options, paths.DYNAMIC_WORKLOAD, *STEPS)

    for sort in "comm", "dso", "symbol":
        ours = tables(cli, path, sort, env=perf.env)
        assert {event: merge_unnamed(rows.items()) for event, rows in ours.items()} \
            == perf.tables(path, sort)
    assert any("spin_alpha" in rows for rows in ours.values())


def test_call_chains_and_cgroups_come_from_the_file(cli, perf, cgroup):
    path = perf.record([*CLOCK, "-g", "--all-cgroups"],
                       *cgroup.command(paths.WORKLOAD, "nested", 50))
    cgroup.remove()

    assert "main;call_outer;call_inner;spin_alpha " \
        in cli.table("query", "-i", path, "--format", "folded", env=perf.env)
    assert set(cli.rows("cgroup", "-i", path, "--sym", "spin_alpha", env=perf.env)) == {cgroup.path}


def test_only_the_recorded_build_gives_names(cli, perf, tmp_path):
    program = shutil.copy(paths.WORKLOAD, tmp_path / "program")
    path = perf.record(CLOCK, program, "alpha", 30)
    copy = tmp_path / "symfs" / program.relative_to("/")
    copy.parent.mkdir(parents=True)
    program.rename(copy)
    shutil.copy(paths.DYNAMIC_WORKLOAD, program)
    no_cache = {"HOME": str(tmp_path / "elsewhere")}

    result = cli.run("query", "-i", path, "--sort", "sym", env=no_cache)
    assert "spin_alpha" not in result.stdout
    assert f"no symbols for {program}" in result.stderr
    assert "spin_alpha" in cli.rows("sym", "-i", path, env=perf.env)
    assert "spin_alpha" in cli.rows("sym", "-i", path, "--symfs", tmp_path / "symfs", env=no_cache)
    assert "not a folder" in cli.run("query", "-i", path, "--symfs", path, status=2).stderr


class Writer:
    """Makes perf.data of one event, `cycles:pp`, by the layouts in perf_event.h."""

    FIELDS = 1 | 2 | 4 | 32 | 256  # IP, TID, TIME, CALLCHAIN and PERIOD.

    def __init__(self, order="<"):
        self.order = order

    def pack(self, layout, *values):
        return struct.pack(self.order + layout, *values)

    def record(self, kind, body=b"", misc=0):
        return self.pack("IHH", kind, misc, 8 + len(body)) + body

    def side(self, kind, body, time, misc=2):
        return self.record(kind, body + self.pack("IIQ", 7, 7, time), misc)

    def sample(self, time, period=10):
        return self.record(9, self.pack("QIIQQ4Q", 0x1100, 7, 7, time, period,
                                        3, 2**64 - 512, 0x1100, 0x1200), misc=2)

    def comm(self, name, time):
        return self.side(3, self.pack("II8s", 7, 7, name), time)

    def start(self):
        mapping = self.pack("IIQQQ16s", 7, 7, 0x1000, 0x1000, 0, b"/no/such/app")
        return self.comm(b"first", 1) + self.side(1, mapping, 2)

    def attr(self):
        # precise_ip is the two bits from 15, and sample_id_all is bit 18.
        flags = 2 << 15 | 1 << 18 if self.order == "<" else 2 << (63 - 16) | 1 << (63 - 18)
        return self.pack("IIQQQQQ16x", 0, 64, 0, 10, self.FIELDS, 16, flags)

    def pipe(self, records):
        return self.pack("QQ", 0x32454c4946524550, 16) + self.record(64, self.attr()) + records

    def file(self, records, size=None):
        host = self.pack("I8s", 8, b"web1")
        header = self.pack("9Q4Q", 0x32454c4946524550, 104, 80, 104, 80, 184,
                           len(records) if size is None else size, 0, 0, 1 << 3, 0, 0, 0)
        features = self.pack("QQ", 184 + len(records) + 16, len(host)) + host
        return header + self.attr() + bytes(16) + records + (features if size is None else b"")


@pytest.fixture
def save(new_path):
    def write(content):
        path = new_path("perf.data")
        path.write_bytes(content)
        return path
    return write


@pytest.mark.parametrize("order", "<>")
def test_either_byte_order_is_read(cli, save, order):
    writer = Writer(order)
    records = writer.start() + writer.sample(5, period=300)

    assert tables(cli, save(writer.file(records)), "host,pid,comm,dso") \
        == {"cycles:pp": {("web1", "7", "first", "app"): (1, 300)}}
    assert cli.table("query", "-i", save(writer.pipe(records)), "--format", "folded") \
        == "first;app+0x200;app+0x100 1\n"


def test_libcs_stubs_have_objdumps_names(cli, save):
    writer, (libc, stubs) = Writer(), libc_stubs()
    base = 0x7f0000000000
    mapping = writer.pack("IIQQQ256s", 7, 7, base, 1 << 24, 0, libc.encode())
    samples = [writer.record(9, writer.pack("QIIQQQ", base + offset, 7, 7, 5, offset, 0), misc=2)
               for offset in stubs.values()]
    path = save(writer.file(writer.side(1, mapping, 2) + b"".join(samples)))

    assert len(stubs) > 1
    assert tables(cli, path, "symbol") \
        == {"cycles:pp": {name: (1, offset) for name, offset in stubs.items()}}


def test_a_record_from_the_next_round_still_comes_first(cli, save):
    writer = Writer()
    end_of_round = writer.record(68)
    records = [writer.start(), writer.sample(10), writer.sample(30), end_of_round,
               writer.comm(b"second", 20), writer.sample(40), end_of_round]

    assert tables(cli, save(writer.file(b"".join(records))), "comm") \
        == {"cycles:pp": {"first": (1, 10), "second": (2, 20)}}


@pytest.mark.parametrize("kind", [81, 83], ids=["COMPRESSED", "COMPRESSED2"])
def test_records_may_span_compressed_records_and_batches(cli, save, kind):
    writer, count = Writer(), 70000
    packed = zstandard.compress(writer.start() + b"".join(map(writer.sample, range(3, 3 + count))))
    pieces = [packed[at:at + 1001] for at in range(0, len(packed), 1001)]
    if kind == 83:
        pieces = [writer.pack("Q", len(piece)) + piece + bytes(-len(piece) % 8) for piece in pieces]
    path = save(writer.pipe(b"".join(writer.record(kind, piece) for piece in pieces)))

    assert tables(cli, path, "dso") == {"cycles:pp": {"app": (count, 10 * count)}}


def test_unknown_records_and_payloads_are_counted_and_skipped(cli, save):
    writer = Writer()
    trace = writer.record(71, writer.pack("Q32x", 64)) + b"\xff" * 64
    path = save(writer.file(writer.record(50) + writer.record(999, bytes(8)) + trace
                            + writer.sample(5)))

    assert cli.json("stats", "-i", path)["records"] == {"UNKNOWN": 2, "AUXTRACE": 1, "SAMPLE": 1}


def test_a_loss_that_perf_wrote_twice_counts_once(cli, save):
    writer = Writer()
    lost = writer.side(2, writer.pack("QQ", 0, 3), 6)
    summary = writer.side(13, writer.pack("Q", 3), 0)

    stats = cli.json("stats", "-i", save(writer.file(writer.sample(5) + lost + summary)))

    assert (stats["lost_records"], stats["lost_samples"], stats["drop_rate"]) == (3, 3, 0.75)


@pytest.mark.parametrize("form", ["file", "pipe", "killed"])
def test_a_truncated_file_gives_what_is_whole(cli, save, form):
    writer = Writer()
    records = writer.start() + writer.sample(5) + writer.sample(6)
    content = {"file": writer.file(records, len(records)), "pipe": writer.pipe(records),
               "killed": writer.file(records, 0)}[form]

    document = cli.json("query", "-i", save(content[:-5]))

    assert [event["samples"] for event in document["events"]] == [1]
    (warning,) = document["warnings"]
    assert f"stopped at byte {len(content) - len(writer.sample(6))}" in warning
    assert "truncated" in warning


def test_a_file_cut_within_its_header_is_refused(cli, save):
    result = cli.run("query", "-i", save(Writer().file(b"")[:120]), status=1)

    assert "truncated at byte 120" in result.stderr


@pytest.mark.parametrize("name", ["perf.data.lost_samples-4.4",
                                  "perf.data.piped.header_features-4.16"])
def test_damage_anywhere_gives_an_answer_or_an_error(cli, shared, save, name):
    whole, chance = (shared / "data/perf" / name).read_bytes(), random.Random(1)
    for _ in range(25):
        content = bytearray(whole)
        for _ in range(20):
            content[chance.randrange(8, len(content))] = chance.choice([0, 1, 127, 255])

        assert cli.run("query", "-i", save(content), status=None).returncode in (0, 1)


def test_importing_a_file_twice_counts_it_once(collector, save):
    writer = Writer()
    path = save(writer.file(writer.start() + writer.sample(5) + writer.sample(6)))

    for _ in range(2):
        collector.cli.run("import", path)

    assert collector.cli.rows("host,dso")["web1", "app"]["samples"] == 2
