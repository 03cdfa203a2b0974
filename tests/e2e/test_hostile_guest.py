"""A guest that lies and floods on its channel. besieged() checks the host's limits, files and processes."""

import json
import socket
import struct
import time

import double as wire
import pytest
from besieged import MIB, besieged
from double import (
    BOUND,
    CREDIT,
    DATA,
    END,
    EXITED,
    FATAL,
    INSPECTED,
    PONG,
    STARTED,
    STOPPED,
    TRAP,
    Guest,
    connect,
    event,
    events,
    exited,
    frame,
    message,
    string,
    u32,
)
from harness import eventually

# The id of a sandbox's first command, which is also its stdin's.
COMMAND, STDOUT = 1, 2


def sends(*frames):
    return lambda guest, request: guest.send(*frames)


def first(*frames):
    """A command that sends these, and then ends as it should."""

    def on_exec(guest, request):
        guest.send(*frames)
        guest.on_exec(request)

    return on_exec


def test_an_honest_double_is_believed(shared):
    def on_exec(guest, request):
        guest.stream(STDOUT).send(b"said\n")
        guest.on_exec(request, status=3)

    with besieged(shared, on_exec=on_exec) as host:
        assert host.run(status=3).stdout == b"said\n"
        assert (host.bundle.result["outcome"], host.bundle.paths) == ("exited", {"file"})


LIES = {
    "no frame": (b"not a frame at all", "frame of unknown type"),
    "a message of 4 GiB": (struct.pack("<III", wire.MESSAGE, PONG, 0xFFFFFFFF), "too long"),
    "data of 2 GiB": (struct.pack("<III", DATA, STDOUT, 1 << 31), "too long"),
    "a request of the host's": (message(13), "message of unknown type"),
    "a worker's failure": (message(0xFFFFFF02, string("forged")), "message of unknown type"),
    "bound again": (message(BOUND), "answered what was not asked"),
    "stopped unasked": (message(STOPPED, b"\1\0"), "answered what was not asked"),
    "inspected unasked": (message(INSPECTED), "answered what was not asked"),
    "pongs in advance": (message(PONG, b"\0") * 1000, "answered what was not asked"),
    "a pong with a tail": (message(PONG, b"\0\0"), "malformed message"),
    "started, though not detached": (message(STARTED, u32(COMMAND)), "a command that does not run"),
    "another command's exit": (exited(4), "a command that does not run"),
    "a step of its own": (exited(COMMAND, step=1), "malformed message"),
    "success by a signal": (exited(COMMAND, signal=9), "malformed message"),
    "an unknown limit": (exited(COMMAND, limits=8), "malformed message"),
    "half an exit": (message(EXITED, u32(COMMAND)), "malformed message"),
    "last words": (message(FATAL, string("\x1b[2J\n" + "x" * 100_000)), r"it reports: \x1b[2J"),
    "data on stdin": (frame(DATA, COMMAND, b"x"), "a stream that is not open"),
    "data on no stream": (frame(DATA, 99, b"x"), "a stream that is not open"),
    "data after the end": (frame(END, STDOUT) + frame(DATA, STDOUT, b"x"), "a stream that is not open"),
    "two ends": (frame(END, STDOUT) * 2, "a stream that is not open"),
    "empty data": (frame(DATA, STDOUT), "no credit"),
    "negative credit": (frame(CREDIT, STDOUT, u32(0xFFFFFFFF)), "more credit than the window"),
    "a stop with a body": (frame(wire.STOP, STDOUT, b"x"), "malformed frame"),
    "a connection with the host's id": (connect(wire.GUEST_STREAM | 9, "a.test"), "malformed message"),
    "one connection twice": (connect(1, "a.test") * 2, "a stream that is open already"),
    "a huge name": (connect(1, "a" * 100_000 + ".test"), "malformed message"),
    "a name with a NUL": (connect(1, "a.test\0b.test"), "malformed message"),
    "an event of no kind": (events(event(11)), "malformed message"),
    "an event of no rule": (events(event(wire.RULE, rule=13)), "malformed message"),
    "a count of no kind": (events(event(wire.SKIPPED, parent=0xFFFFFFFF)), "malformed message"),
    "an event after the year 9999": (events(event(wire.EXEC, time=1 << 63)), "malformed message"),
    "a text without an end": (events(event(wire.WRITE, b"/a")), "malformed message"),
    "a huge text": (events(event(wire.WRITE, bytes(5000))), "malformed message"),
    "half an event": (events(event(wire.EXEC), event(wire.EXEC)[:-3]), "malformed message"),
}


def check_lost(host):
    assert (host.bundle.result["outcome"], host.bundle.result["patch"]) == ("failed", None)
    assert not host.bundle.patch.exists()


@pytest.mark.parametrize("lie", LIES)
def test_a_lie_ends_the_sandbox(shared, lie):
    frames, complaint = LIES[lie]
    with besieged(shared, on_exec=sends(frames)) as host:
        assert len(host.run(status=125, saying=complaint).stderr) < 1000
        check_lost(host)


@pytest.mark.parametrize(
    ("habits", "complaint"),
    [
        ({"on_stop": sends(exited(COMMAND, status=1))}, "a command that does not run"),
        ({"on_stop": sends(message(STOPPED, bytes(2)) * 2), "on_files": Guest.ignore}, "was not asked"),
        ({"on_files": sends(message(BOUND))}, "was not asked"),
    ],
    ids=["a second exit", "stopped twice", "bound while it is collected"],
)
def test_a_late_lie_is_no_success(shared, habits, complaint):
    with besieged(shared, **habits) as host:
        host.run(status=125, saying=complaint)
        check_lost(host)


@pytest.mark.parametrize("early", [exited(COMMAND), message(STOPPED, b"\1\0"), message(INSPECTED)])
def test_no_command_is_sent_to_a_guest_that_has_not_bound(shared, early):
    with besieged(shared, on_bind=sends(early)) as host:
        host.run(status=125, saying="the guest cannot be used")
        assert not host.guest.heard["exec"]


def test_a_command_that_was_killed_cannot_claim_success(shared):
    with besieged(shared, on_exec=Guest.ignore, on_signal=Guest.on_exec) as host:
        host.run("--timeout", "1", status=124, saying="timed out")
        assert host.bundle.result["outcome"] == "timed_out"


def test_a_command_starts_only_once(shared):
    with besieged(shared, on_exec=sends(message(STARTED, u32(COMMAND)) * 2)) as host:
        host.create()
        host("exec", host.id, "-d", "true")
        eventually(host.guest.gone.is_set, 30)
        host("rm", host.id, status=125, saying="a command that does not run")


def test_no_event_passes_for_the_hosts(shared):
    forged = '"}\n{"type":"approved","source":"host"}\n\x1b[2J\udcff'
    texts = (forged + "\0").encode(errors="surrogateescape") * 2
    kinds = range(wire.SKIPPED)
    lies = [event(kind, texts, rule=wire.MANUAL, name=forged, call=forged) for kind in kinds]
    with besieged(shared, on_exec=first(events(*lies, event(wire.PROCESS, texts)))) as host:
        host.run()
        own = [line["type"] for line in host.bundle.events if line.get("source") != "guest"]
        assert own == ["created", "exec", "exit", "finished"]
        assert len(host.bundle.events) == len(own) + len(kinds)
        assert all(line.isprintable() for line in host("log", host.bundle.path).stdout.decode().split("\n"))


def test_a_gap_in_the_events_is_signed(shared):
    most = 0xFFFFFFFF
    gaps = [event(wire.LOST, number=most)] * 2 + [event(wire.SKIPPED, parent=wire.WRITE, number=5)]
    with besieged(shared, on_exec=first(events(*gaps))) as host:
        host.run()
        assert sum(summary["lost"] for summary in host.events("summary")) == 2 * most
        assert {"file_write": 5} in [summary["skipped"] for summary in host.events("summary")]
        assert host.bundle.result["guard"]["unlogged"] == 2 * most + 5


def test_a_flood_of_events_is_cut_and_hides_no_other(shared):
    flood = events(*[event(wire.WRITE, b"\1" * 4095 + b"\0")] * 40)
    with besieged(
        shared, on_exec=first(flood * 100, events(event(wire.DELETE, b"/last\0"))), disk=34 * MIB
    ) as host:
        host.run()
        assert 16 * MIB < (host.bundle.path / "events.jsonl").stat().st_size < 17 * MIB
        assert len(host.events("file_write")) + host.bundle.result["guard"]["unlogged"] == 4000
        assert [line["path"] for line in host.events("file_delete")] == ["/last"]


def test_an_endless_flood_does_not_hold_off_the_timeout(shared):
    flood = events(*[event(wire.LOST, number=1)] * 500)
    with besieged(shared, on_exec=lambda guest, _: guest.flood(flood), on_signal=Guest.on_exec) as host:
        host.run("--timeout", "0.3", status=124)
        assert host.bundle.paths == {"file"}


def test_a_flood_of_output_is_not_kept(shared):
    def on_exec(guest, request):
        for _ in range(100):
            guest.stream(request.id + 1).send(b"flood\n" * (MIB // 6))
        guest.host.measure()
        guest.on_exec(request)

    with besieged(shared, on_exec=on_exec) as host, open("/dev/null", "wb") as nowhere:
        host.create()
        host("exec", host.id, "true", stdout=nowhere)


def test_output_must_end_with_its_command(shared):
    def on_exec(guest, request):
        guest.send(exited(request.id))
        while True:
            guest.stream(STDOUT).send(bytes(wire.MAX_DATA))

    with besieged(shared, on_exec=on_exec) as host, open("/dev/null", "wb") as nowhere:
        host.run(status=125, saying="does not end the output", stdout=nowhere)
        assert (host.bundle.result["outcome"], host.bundle.paths) == ("failed", {"file"})
        assert "does not end the output" in host.bundle.result["error"]


def test_the_window_holds_while_nobody_reads(shared):
    with besieged(
        shared, on_exec=lambda guest, _: guest.flood(frame(DATA, STDOUT, bytes(wire.MAX_DATA)))
    ) as host:
        with host.follow(
            host.cordon.start("run", *host.options, "--out", host.bundle.path, "true")
        ) as client:
            assert client.wait(60) == 125
            assert b"no credit" in client.stderr.read()
        check_lost(host)


def test_credit_without_reading_piles_nothing_up(shared):
    def on_exec(guest, request):
        guest.stream(COMMAND).read(wire.WINDOW)
        # Holding this keeps the double from reading. The host then stops sending, and so using up its credit.
        with guest.changed:
            while True:
                guest.send(frame(CREDIT, COMMAND, u32(wire.MAX_DATA)))
                time.sleep(0.005)

    with besieged(shared, on_exec=on_exec) as host, open("/dev/zero", "rb") as zeros:
        host.run("--trust-command", status=125, saying="more credit than the window", stdin=zeros)


def test_streams_without_end_are_refused(shared):
    flood = [connect(number, "refused.test") for number in range(2 * wire.MAX_STREAMS)]
    limits = {
        "descriptors": {"channel": wire.MAX_STREAMS + 16, "proxy": 1100},
        "memory": {"proxy": 256 * MIB},
    }
    with besieged(shared, on_exec=sends(*flood), disk=8 * MIB, **limits) as host:
        host.run(status=125, saying="too many streams are open")
        check_lost(host)


def test_a_flood_of_connections_is_counted(shared):
    def on_exec(guest, request):
        # With the gate full of silent connections, the others are refused at little cost.
        guest.send(*(connect(number, "silent.test") for number in range(1024)))
        for start in range(2000, 14000, 1000):
            numbers = range(start, start + 1000)
            guest.send(
                *(
                    connect(number, f"{number}.test") + frame(END, wire.GUEST_STREAM | number)
                    for number in numbers
                )
            )
            guest.wait_until(lambda last=numbers[-1]: wire.GUEST_STREAM | last in guest.streams)
        guest.host.measure()
        guest.on_exec(request)

    limits = {
        "descriptors": {"channel": wire.MAX_STREAMS + 16, "proxy": 1100},
        "memory": {"proxy": 256 * MIB},
    }
    with besieged(shared, on_exec=on_exec, disk=12 * MIB, **limits) as host:
        assert len(host.run().stderr) < 10_000
        assert len(host.events("connection")) <= 10_000
        assert host.bundle.result["network"]["unlogged"] >= 2000


@pytest.mark.parametrize("name", ["", "\x1b[2J\n.test", "\udcff.test", "a.test/../x", "%s%n.test"])
def test_a_name_stays_text(shared, name):
    def on_exec(guest, request):
        guest.send(connect(1, name, 0))
        stream = guest.stream(wire.GUEST_STREAM | 1)
        stream.send(b"\0\xffgarbage\r\n\r\n")
        stream.end()
        while stream.received.get():
            continue
        guest.on_exec(request, status=1)

    with besieged(shared, on_exec=on_exec) as host:
        host.run(status=1)
        assert [line["verdict"] for line in host.events("connection")] == ["refused"]


@pytest.mark.parametrize("said", [u32(0xFFFFFFFF), u32(9) + b"garbage\0\0", u32(1000) + b"cut short"])
def test_a_hook_that_makes_no_sense_is_noted_as_lost(shared, said):
    def on_exec(guest, request):
        guest.send(*(connect(number, *wire.HOOK) for number in range(40)))
        stream = guest.stream(wire.GUEST_STREAM)
        assert stream.read(1) == b"\1"
        guest.host.measure()
        stream.send(said)
        stream.end()
        log = next(guest.host.cordon.state.glob("sandboxes/*/events.jsonl"))
        eventually(lambda: "hook_lost" in log.read_text())
        guest.on_exec(request)

    with besieged(shared, on_exec=on_exec) as host:
        host.run()
        assert len(host.events("hook_lost")) == 1


def test_a_visitor_that_does_not_read_costs_no_memory(shared):
    def on_dial(guest, request):
        guest.flood(frame(DATA, request.id, bytes(wire.MAX_DATA)))

    with besieged(shared, on_dial=on_dial) as host:
        host.create("--publish", "0:80")
        (published,) = host.cordon.sandboxes()[0].record["published"]
        with socket.create_connection(("127.0.0.1", published["host_port"])):
            eventually(host.guest.gone.is_set)
        host("rm", host.id, status=125, saying="no credit")


def check_quarantined(host):
    report = host.bundle.result["quarantine"]
    assert host.bundle.result["outcome"] == "quarantined"
    assert len((host.cordon.state / "alerts.jsonl").read_bytes().splitlines()) == 1
    assert (host.cordon.state / "alerts.jsonl").stat().st_size < 32 << 10
    return report


@pytest.mark.parametrize(
    ("habits", "problem"),
    [
        ({"on_exec": first(TRAP * 1000)}, None),
        (
            {"on_exec": Guest.on_exec, "on_files": sends(TRAP), "on_inspect": sends(b"not a frame at all")},
            "unknown type",
        ),
        ({"on_inspect": sends(message(BOUND))}, "was not asked"),
        ({"on_inspect": sends(message(INSPECTED) * 2), "on_files": Guest.ignore}, "was not asked"),
        ({"on_inspect": sends(message(FATAL, string("all is well")))}, "all is well"),
    ],
    ids=["a success after traps", "a trap while it is collected", "bound", "inspected twice", "last words"],
)
def test_a_trap_cannot_be_taken_back(shared, habits, problem):
    with besieged(shared, **{"on_exec": sends(TRAP)} | habits) as host:
        host.run(status=123)
        problems = check_quarantined(host)["problems"]
        assert problem in problems[0] if problem else not problems


def test_a_trap_cannot_pass_for_the_users_doing(shared):
    with besieged(shared, on_exec=Guest.on_freeze) as host:
        host.run(status=123)
        report = check_quarantined(host)
        assert (report["trap"]["rule"], report["trap"]["source"], report["reason"]) == ("none", "guest", None)


def test_a_flood_of_processes_is_cut(shared):
    # Each is its own parent.
    process = event(wire.PROCESS, b"a\0" * 70, pid=7, parent=7)
    flood = sends(events(*[process] * 500) * 10, message(INSPECTED))
    with besieged(shared, on_exec=sends(TRAP), on_inspect=flood, disk=8 * MIB) as host:
        host.run(status=123)
        report = check_quarantined(host)
        (saved,) = host.cordon.state.glob("quarantine/*/processes.json")
        assert [len(process["arguments"]) for process in json.loads(saved.read_bytes())] == [64] * 4096
        assert len(report["chain"]) < 100


def test_no_connection_is_made_after_a_trap(shared, http):
    def on_inspect(guest, request):
        guest.send(connect(1, "allowed.test", http.port))
        guest.wait_until(lambda: guest.stream(wire.GUEST_STREAM | 1).received.qsize())
        guest.on_inspect(request)

    with besieged(shared, on_exec=sends(TRAP), on_inspect=on_inspect) as host:
        host.run(
            "--allow", f"tcp://allowed.test:{http.port}", "--resolve", "allowed.test=127.0.0.1", status=123
        )
        assert [line["verdict"] for line in host.events("connection")] == ["refused"]
        assert not host.events("opened")
