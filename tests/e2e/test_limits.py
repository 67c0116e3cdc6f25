"""The limits on hosts, rates, connections and queries, and the table that states them."""

import contextlib
import random
import re
import signal
import socket
import sqlite3
import struct
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

import msgpack
import pytest
import zstandard

from support import paths, wire
from support.process import TIMEOUT_S, run, wait_for
from support.wire import Sample

MIB = 1 << 20
UNITS = {"": 1, "bytes": 1, "s": 1, "KiB": 1 << 10, "MiB": MIB, "GiB": 1 << 30,
         "K": 1 << 10, "M": MIB, "G": 1 << 30}
# As text, the one sum of endless_batch() is written a million times: 1 GiB, where it is cut.
ENDLESS_QUERY = "script?format=table"


def batch(host="web1", **header):
    return wire.batch(host, [Sample()], **header)


def endless_batch():
    return wire.batch("web1", [Sample(stack=";".join("f" * 1000), count=10**6, period=10**6)])


def amount(text):
    number, unit = re.fullmatch(r"([\d,]+) ?(\w*)", text).groups()
    return int(number.replace(",", "")) * UNITS[unit]


def figure(collector, file, name):
    text = Path(f"/proc/{collector.pid}/{file}").read_text()
    return int(re.search(rf"^{name}:\s*(\d+)", text, re.MULTILINE)[1])


def peak_bytes(collector):
    return figure(collector, "status", "VmHWM") << 10


def dial(port):
    host, number = port.address.split(":")
    return socket.create_connection((host, int(number)), timeout=TIMEOUT_S)


def assert_deferred(reply, *parts):
    assert reply["status"] == "later" and all(part in reply["reason"] for part in parts), reply


def test_the_table_agrees_with_the_header_and_the_help():
    values = {}
    for name, formula in re.findall(r"^ +(LIMIT_\w+) = ([^,]+),",
                                    (paths.SOURCE / "schema/limits.h").read_text(), re.MULTILINE):
        values[name] = eval(formula, {}, values) << (30 if name.endswith("_GIB") else 0)

    stated, help_text = {}, run(paths.COLLECTOR, "--help").stdout
    for limits, names, setting in re.findall(r"^\|[^|]+\| ([^|]+) \| (`[^|]+) \|([^|]+)\|$",
                                             (paths.SOURCE / "schema/limits.md").read_text(),
                                             re.MULTILINE):
        for limit, name in zip(limits.split("; "), names.split("; "), strict=True):
            stated["LIMIT_" + name.strip("`")] = amount(limit)
        if option := setting.strip(" `"):
            assert amount(re.search(rf"{option}=.*: (\w+)\)", help_text)[1]) == amount(limits)
    assert stated == values, "give each constant of schema/limits.h a row in schema/limits.md"


def test_a_new_host_waits_until_there_is_room(start_collector, connect, tmp_path):
    (config := tmp_path / "collector.ini").write_text("max-hosts = 2")
    first = start_collector("--config", config)
    connect(first).store(batch("a"), batch("b"))
    assert_deferred(connect(first).send(batch("c")), "limit of 2 hosts", "--max-hosts")

    collector = start_collector("--config", config, replacing=first.stop())
    client = connect(collector)
    assert_deferred(client.send(batch("c")), "--max-hosts")
    client.store(batch("a", sequence=1))
    file = wire.write_recording(tmp_path / "d.fprof", batch("d"))
    assert "--max-hosts" in collector.cli.run("import", file, status=1).stderr

    config.write_text("max-hosts = 3")
    collector.send_signal(signal.SIGHUP)
    collector.wait_for_log("reloaded")
    client.store(batch("c"))
    assert list(collector.cli.hosts()) == ["a", "b", "c"]


def test_a_host_past_its_batches_holds_up_no_other(start_collector, connect):
    client = connect(start_collector("--max-host-batches", 2))
    client.store(batch(sequence=0), batch(sequence=1))
    assert_deferred(client.send(batch(sequence=2)), "2 batches a minute", "--max-host-batches")
    client.store(batch("web2"))


def test_a_host_past_its_bytes_is_let_in_again(start_collector, connect):
    def noise(size_bytes):
        names = [random.randbytes(1000).hex() for _ in range(size_bytes // 1000)]
        return wire.batch("web1", [Sample(stack=name) for name in names])

    client = connect(start_collector("--max-host-bytes", "64K"))
    client.store(noise(200_000))
    assert_deferred(client.send(batch(sequence=1)), "--max-host-bytes")

    # 120 a minute is one in half a second.
    client = connect(start_collector("--max-host-batches", 120))
    wait_for(lambda: any(client.send(batch())["status"] == "later" for _ in range(200)), "later")
    wait_for(lambda: client.send(batch(sequence=1))["status"] == "stored", "the next batch")


@pytest.mark.threads
def test_agents_past_the_limit_are_told_and_then_closed(start_collector, connect):
    collector = start_collector("--max-agent-connections", 2)
    first, second, third = (connect(collector) for _ in range(3))
    first.store(batch("a"))
    second.store(batch("b"))
    assert_deferred(third.send(batch("c")), "limit of 2 agent", "--max-agent-connections")
    for _ in range(255):
        assert_deferred(connect(collector).request(b""), "--max-agent-connections")
    with pytest.raises(ConnectionError):
        connect(collector).request(b"")
    collector.wait_for_log("closed a connection: the limit of 2")

    first.close()
    wait_for(lambda: third.send(batch("c"))["status"] == "stored", "the freed place")


@pytest.mark.threads
def test_stalled_agents_hold_up_no_other(collector, connect, own):
    own(dial(collector.ingest_port))  # It never greets.
    for _ in range(300):
        connect(collector).socket.sendall(struct.pack(">Q", 1000) + b"half a message")

    deaf = connect(collector).socket
    while "limit of 16 open requests" not in collector.log:
        deaf.sendall(struct.pack(">QI", 4, 0x80000001) * 1000)
    connect(collector).store(batch())
    collector.stop()  # Even if nng hangs as it closes the connection that is still sending.


@pytest.mark.threads
def test_stalled_http_clients_give_way(collector, connect, own):
    stalled = [own(dial(collector.http_port)) for _ in range(256)]
    for client in stalled:
        client.sendall(b"GET /api/v1/hosts HTTP/1.1\r\nHo")
    connect(collector).store(batch())
    assert collector.api("query")["events"][0]["samples"] == 1
    with contextlib.suppress(ConnectionResetError):
        assert stalled[0].recv(1) == b""


def test_a_query_stops_at_its_time(start_collector, connect):
    collector = start_collector("--max-query-time", "20ms")
    connect(collector).store(endless_batch())
    error = collector.api(ENDLESS_QUERY, status=422)["error"]
    assert "limit of 0.02 s" in error and "--max-query-time" in error
    assert figure(collector, "io", "wchar") < 256 * MIB


@pytest.mark.threads
def test_a_query_holds_up_nothing_and_stops_when_its_client_goes(collector, connect, own):
    connect(collector).store(endless_batch())
    staying, leaving = own(dial(collector.http_port)), own(dial(collector.http_port))
    for client in staying, leaving:
        client.sendall(f"GET /api/v1/{ENDLESS_QUERY} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
    leaving.shutdown(socket.SHUT_WR)
    assert b"its connection was closed" in leaving.makefile("rb").read()
    connect(collector).store(batch("web2"))
    assert collector.api("query?host=web2")["events"][0]["samples"] == 1


@pytest.mark.unsanitized
def test_a_query_stops_at_its_memory(start_collector, connect):
    writer = start_collector()
    threads = wire.batch("", [Sample(tid=tid) for tid in range(1, 10_001)])
    for host in range(30):
        connect(writer).store(threads | {"header": threads["header"] | {"host": f"web{host}"}})

    # Unchecked, the 300,000 rows take over 300 MiB.
    collector = start_collector("--max-query-memory", "16M", replacing=writer.stop())
    before_bytes = peak_bytes(collector)
    for query in ("query?sort=host,tid", "query?sort=host,tid&host=web[0-2]",
                  "summary?sort=host,tid",
                  "query?sort=host,tid&format=csv", "diff?sort=host,tid&base-host=web1"):
        error = collector.api(query, status=422)["error"]
        assert "limit of 16 MiB" in error and "--max-query-memory" in error
    assert peak_bytes(collector) - before_bytes < 64 * MIB
    assert collector.api("query?sort=host")["events"][0]["samples"] == 300_000


@pytest.mark.unsanitized
def test_a_small_message_that_claims_much_is_refused_in_little_memory(collector, connect):
    def with_rows(table):
        return wire.pack(batch() | {table: {"rows": 1 << 31}})

    before_bytes = peak_bytes(collector)
    payloads = [bytes(65 * MIB), b"\x91" * 100_000, b"\xdd\xff\xff\xff\xff"]
    batches = [wire.with_prefix(zstandard.compress(payload)) for payload in payloads]
    batches += [*map(with_rows, sorted(wire.TABLES)), batch("h" * 256),
                wire.batch("web1", [Sample(stack=";".join("f" * 4097))]),
                wire.batch("web1", [Sample(stack="f" * (16 * 1024 + 1))]),
                wire.batch("web1", labels={f"k{number}": "v" for number in range(65)})]
    client = connect(collector)
    for reply in map(client.send, batches):
        assert reply["status"] == "refused" and re.search(r"\d", reply["reason"]), reply
    assert peak_bytes(collector) - before_bytes < 16 * MIB


@pytest.mark.unsanitized
def test_a_busy_collector_says_later_and_still_answers(start_collector, connect):
    collector = start_collector()
    connect(collector).store(batch())
    clients, padding = [connect(collector) for _ in range(10)], bytes(15 << 20)
    with ThreadPoolExecutor(len(clients)) as pool:
        with contextlib.closing(sqlite3.connect(collector.data / "store.db")) as blocker:
            blocker.execute("BEGIN IMMEDIATE")  # The collector's writer waits for this.
            replies = [pool.submit(client.send, batch(f"big{number}"), padding=padding)
                       for number, client in enumerate(clients)]
            assert any(reply["status"] == "later" and "waiting to be stored" in reply["reason"]
                       for reply in (future.result() for future in as_completed(replies)))
            assert "web1" in collector.cli.hosts()
    connect(collector).store(batch(sequence=1))


@pytest.mark.unsanitized
def test_a_query_stops_at_its_rows(cli, tmp_path):
    encoded = wire.encode(wire.batch("", [wire.Sample(weight=n) for n in range(1 << 16)]))
    (tmp_path / "wide.fprof").write_bytes(b"".join(
        wire.with_prefix(zstandard.compress(msgpack.packb(
            encoded | {"header": encoded["header"] | {"host": f"web{n}"}})))
        for n in range(65)))
    refusal = cli.run("query", "-i", tmp_path / "wide.fprof", "--sort", "host,weight", status=None)
    assert "limit of 4194304 distinct rows" in refusal.stderr
