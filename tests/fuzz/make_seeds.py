"""Writes the inputs that fuzzing starts from, as FOLDER/TARGET/N. tests/ must be on the path."""

import gzip
import json
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import msgpack
import zstandard

from support import protobuf, wire
from support.wire import Sample

HERE = Path(__file__).resolve().parent
START_NS = 1_790_000_000 * wire.SECOND_NS


def words(*values):
    return struct.pack(f"<{len(values)}Q", *values)


def document():
    samples = [Sample("nginx", "api", "main;parse", 1000, 2, cgroup="/a", weight=5),
               Sample("db", stack=["main", ("[kernel.kallsyms]", "read")], tid=101, cpu=1),
               Sample(event="major-faults", root=wire.ROOT_TRUNCATED)]
    batch = wire.batch("web1", samples, {"tier": "web"}, {"lost_records": 2, "agent_cpu_ns": 9},
                       start_ns=START_NS, budget_ppm=10000)
    batch["events"] |= {"thinning": [4, 0], "group": ["cpu-clock"] * 2, "enabled_ns": [9, 9],
                        "running_ns": [3, 9]}
    batch["threads"]["labels"] = ["route=%2Fa", "", ""]
    batch["samples"]["trace"] = ["", "", "fd=3"]
    return batch | {"cpu_costs": {"cpu": [0, 1], "sampling_count": [2, 1], "sampling_ns": [7, 3]},
                    "sockets": {"cpu": [0, 1], "socket": [0, 1]},
                    "syscalls": {"thread": [0], "name": ["read"], "calls": [2], "total_ns": [9]},
                    "syscall_buckets": {"syscall": [0], "bucket": [3], "calls": [2]}}


def batch():
    yield msgpack.packb(wire.encode(document()))
    yield wire.pack(document()) + wire.pack(wire.batch("web1", start_ns=START_NS, sequence=1))


def message():
    yield wire.batch_request(b"FPRB", sent_ns=START_NS)
    yield msgpack.packb({"version": 1, "status": "later", "reason": "full", "more": [{"a": -1.5}]})
    yield from map(msgpack.packb, [
        {"version": 1, "type": "poll", "host": "web1", "labels": ["tier", "web"],
         "reports": [{"key": 7, "state": "failed", "reason": "no such event", "batches": 2}]},
        {"version": 1, "status": "start", "id": 1, "key": 7, "duration_ns": 10 ** 9, "period": 9,
         "frequency_hz": 99, "ring_pages": 8, "syscalls": 1, "off_cpu": 1, "events": ["cpu-clock"],
         "cgroups": ["/web/*"], "cids": ["3f2a"]},
        {"version": 1, "status": "admitted", "now_ns": START_NS, "checked_token": 1},
        {"version": 1, "type": "probe", "host": "web1", "token": "secret"},
    ])


def schedule():
    plan = {"host": ["web*"], "label": ["tier=web"], "cid": ["3f2a*"], "share": "10%", "seed": "7",
            "event": ["cpu-clock"], "freq": "999", "duration": "30s", "cgroup": ["/web/*"],
            "syscalls": True, "max-parallel": "50", "max-failures": "25%"}
    yield from (json.dumps(document).encode() for document in [
        plan, {"every": "1h", "jitter": "5m", "plan": {"hosts": "2"}},
        {"cron": "*/15 2-4,9 * jan-mar mon", "timezone": "Europe/Berlin", "plan": plan},
        {"cron": "@daily", "timezone": "+02:00", "plan": {}}])


def record(kind, body, misc=2):
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def spool():
    yield b"\0opening\0" + wire.pack(wire.batch("web1", start_ns=START_NS, end_ns=START_NS))
    for suffix in b"batch", b"aside":
        yield b"\0".join([b"[spool]\nformat=1\ndropped=3\n", b"%020d.%s" % (41, suffix),
                          wire.pack(wire.batch("web1", stats={"dropped_batches": 2}))])


def perf_records():
    """Returns an event's attributes, and records of each kind that has a layout of its own."""
    def text(name):
        return name + bytes(8 - len(name) % 8)

    # IP, TID, TIME, CALLCHAIN, CPU, PERIOD, REGS_USER and STACK_USER; the flag is sample_id_all.
    attr = struct.pack("<IIQQQQQ32xQI36x", 1, 128, 0, 1000, 0x31a7, 0, 1 << 18, 0x1c0, 64)
    task = struct.pack("<II", 100, 100)
    sample_id, kernel = task + words(5000, 0), 0xffffffff80000000
    stack = words(0x7010, 0x401100, 0, 0x401200)
    return attr, b"".join([
        record(1, struct.pack("<ii", -1, 0) + words(kernel, 1 << 24, kernel)
               + text(b"[kernel.kallsyms]_text") + sample_id, misc=1),
        record(3, task + text(b"app") + sample_id),
        record(10, task + words(0x400000, 0x2000, 0, 8, 9, 0, 5) + text(b"/bin/app") + sample_id),
        record(1, task + words(0x500000, 0x1000, 0) + text(b"//anon") + sample_id),
        record(7, struct.pack("<4I", 101, 100, 101, 100) + words(5000) + sample_id),
        record(19, words(3) + text(b"/system.slice/a.service") + sample_id),
        record(9, words(0x401000) + task + words(6000, 1, 1000, 3, 2**64 - 512, 0x401000, 0x500010)
               + words(2, 0x7000, 0x7000, 0x401000, len(stack)) + stack + words(len(stack))),
        record(9, words(kernel + 0x100) + task + words(6500, 0, 1000)
               + words(2, 2**64 - 128, kernel + 0x100, 0, 0), misc=1),
        record(2, words(1, 3) + sample_id),
        record(13, words(2) + sample_id),
        record(4, struct.pack("<4I", 101, 100, 101, 100) + words(7000) + sample_id),
        record(68, b""),
    ])


def perf_data():
    def string(name):
        return struct.pack("<I8s", 8, name)

    def counts(*values):
        return struct.pack(f"<{len(values)}I", *values)

    attr, data = perf_records()
    features = {2: record(0, counts(0) + b"\xab" * 24 + b"/bin/app" + bytes(8)),
                3: string(b"web1"), 4: string(b"6.1"), 6: string(b"x86_64"), 7: counts(1, 1),
                12: counts(1, len(attr)) + attr + counts(1) + string(b"clock") + words(1),
                13: counts(1) + string(b"0") + counts(1) + string(b"0") + counts(0, 0),
                17: counts(1) + string(b"g") + counts(0, 1), 29: counts(1, 1) + words(START_NS, 1)}

    pipe = b"PERFILE2" + words(16) + record(64, attr + words(1)) + b"".join(
        record(80, words(number) + body) for number, body in features.items())
    yield pipe + data
    yield pipe + record(81, zstandard.compress(data))

    header_bytes, events = 104, words(1) + attr + words(104, 8)
    data_offset = header_bytes + len(events)
    offset, table = data_offset + len(data) + 16 * len(features), b""
    for body in features.values():
        table += words(offset, len(body))
        offset += len(body)
    yield (b"PERFILE2" + words(header_bytes, len(attr) + 16, header_bytes + 8, len(attr) + 16,
                               data_offset, len(data), 0, 0, sum(1 << n for n in features), 0, 0, 0)
           + events + data + table + b"".join(features.values()))


def pprof():
    yield protobuf.small_pprof()
    yield gzip.compress(protobuf.small_pprof(), mtime=0)


def folded():
    yield "app;main;parse file 40\r\napp;main;read_[k] 2\n\nidle;é 7.5\n".encode()


def host_text():
    yield b"\0" + b"".join(b"%x 0x90 JS:*f%d a.js:1\n" % (0x100 * (n % 19), n) for n in range(24))
    yield (b"\1ffffffff81000000 T _text\nffffffff81000100 t read\nffffffff81000800 T _etext\n"
           b"ffffffff81001000 t ext4_map\t[ext4]\n")
    yield (b"\2/kubepods.slice/kubepods-pod0a1b2c3d_0000_1111_2222_333344445555.slice/"
           b"cri-containerd-" + b"3f" * 32 + b".scope")
    yield b"\2/user.slice/user-1.slice/user@1.service/app.slice/a\\x2db.service"
    yield b"\3" b"00400000-00402000 r-xp 00001000 08:01 42 /bin/app (deleted)\n0::/lxc.payload.a\n"
    yield b"\3" b"1 (a) b) S" + b" 1" * 30 + b"\nUid:\t1\t1\t1\t1\nNSpid:\t10\t1\nNStgid:\t10\t1\n"


def tracepoint():
    def sized(text):
        return words(len(text)) + text

    fields = [("unsigned short common_type", 0, 2), ("__data_loc char[] name", 4, 4),
              ("long value", 8, 8), ("char comm[8]", 16, 8)]
    start = "name: probe\nID: 7\nformat:\n" + "".join(
        f"\tfield:{name};\toffset:{offset};\tsize:{size};\tsigned:0;\n" + "\n" * (offset == 0)
        for name, offset, size in fields) + "\nprint fmt: "
    for printed in ['"%s %s 0x%lx %pS", __get_str(name), REC->comm, REC->value / 10, REC->value',
                    '"%s", REC->value & 3 ? __print_flags(REC->value, "|", { 1, "A" }) : "-"',
                    '"%s", __print_symbolic((int)REC->value, { (1 << 2), "B" })']:
        yield (b"\x17\x08\x44tracing0.6\0\0\x08" + struct.pack("<I", 4096)
               + b"header_page\0" + sized(b"") + b"header_event\0" + sized(b"")
               + struct.pack("<II", 0, 1) + b"test\0" + struct.pack("<I", 1)
               + sized(f"{start}{printed}\n".encode())
               + struct.pack("<IHHq8s40s", 7, 24, 4, 5, b"app", b"abc"))


def elf():
    """Each file ends with a sample, whose registers and stack point into its code."""
    load_address, stack_address = 0x10000, 0x7000
    for options in [[], ["-DDEBUG_FRAME"], ["-DGO_TABLE", "-s"]]:
        with tempfile.NamedTemporaryFile() as output:
            subprocess.run(["clang", "--target=x86_64-linux-gnu", "-fuse-ld=lld", "-nostdlib",
                            "-shared", "-Wl,--build-id,--eh-frame-hdr,-z,max-page-size=16",
                            *options, "-o", output.name, HERE / "frames.S"], check=True)
            binary = Path(output.name).read_bytes()
        code = load_address + struct.unpack_from("<Q", binary, 24)[0]
        registers = [0, stack_address + 16, 0, 0, 0, 0, stack_address + 32, stack_address, code + 2]
        yield binary + words(*registers, *[stack_address + 64] * 8,
                             *(code + 3 + 16 * (n // 2 % 5) for n in range(47)))


def options():
    yield from (text.encode() for text in [
        "query&sort=host,cid,comm,dso,sym,label:tier&children&call-graph=graph,0.5,caller&limit=3",
        "query&host=web*&label=tier=web&event=cpu-clock&cpu=0-3,8&sym=pa*&percentage=absolute",
        "query&since=2026-03-01T00:00:00Z&until=15m&sort=time,parent&parent=^ma&exclude-other",
        "query&format=csv&group&percent-limit=0.5%&order=samples&sort=pid,srcline,weight",
        "query&format=folded&cid=api", "query&format=pprof&comm=nginx&since=1772375400.5",
        "script&format=table&fields=+addr,-cpu&max-stack=2&ns&limit=9", "script&limit=9",
        "stats&event=cpu*", "hosts&host=web1", "tally&sort=sym", "outliers&by=cid&sort=sym",
        "diff&cid=api&base-cid=cache&base-since=2026-03-01 00:00&sort=sym",
        "{cycles:u,cpu/event=0x3c,period=1000,name=a/pp}:k,sched:sched_*,cpu-clock/freq=99/",
    ])


def main(folder):
    for make in (batch, message, spool, perf_data, pprof, folded, host_text, tracepoint, elf,
                 options, schedule):
        (folder / make.__name__).mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(make()):
            (folder / make.__name__ / str(number)).write_bytes(seed)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
