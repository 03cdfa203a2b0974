"""A double of cordon-guest. It speaks src/wire on the channel of a stand-in VMM (tests/tools/standin_vmm.c).

It is honest, and runs nothing, except where a test gives it a habit: a function in place of one of its `on_`
methods, or an answer in place of one of its file service's."""

import errno
import os
import queue
import struct
import threading
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

# wire/mux.h
MESSAGE, DATA, CREDIT, END, STOP = range(1, 6)
WINDOW, MAX_DATA, MAX_MESSAGE, MAX_STREAMS = 256 << 10, 32 << 10, 192 << 10, 4096
# wire/protocol.h
REQUESTS = "wake bind exec signal resize files stop ping clock trust dial freeze inspect"
BOUND, STARTED, EXITED, STOPPED, PONG, FATAL, CONNECT, EVENTS, INSPECTED = range(1, 10)
GUEST_STREAM = 1 << 31
STIR_CHANGED = 1
# wire/hook.h. The supervisor serves it itself.
HOOK = ("198.18.0.1", 80)
# wire/guard_terms.h
EXEC, EXIT, WRITE, DELETE, RENAME, DIALLED, DATAGRAM, RULE, SKIPPED, LOST, PROCESS = range(11)
MOUNTS, MANUAL = 1, 12
REFUSE, QUARANTINE = 1, 2
# wire/files.h
RECORDS = (
    "stat list touched read write make_folder make_link commits entry data done watch copied describe walk"
    " put make_folders move remove observe take_changes end_watcher details layer member seal"
)
FILE, FOLDER, LINK, OTHER, REMOVED, REPLACED_FOLDER = range(1, 7)
CHUNK = 64 << 10


def numbered(names):
    return dict(enumerate(names.split(), 1))


def u32(number):
    return struct.pack("<I", number)


def blob(content):
    return u32(len(content)) + content


def string(text):
    return blob(os.fsencode(text) + b"\0")


def frame(kind, stream, body=b""):
    return struct.pack("<II", kind, stream) + blob(body)


def message(kind, body=b""):
    return frame(MESSAGE, kind, body)


def exited(command, status=0, signal=0, limits=0, problem=0, cause=0, stirs=0, step=0):
    return message(EXITED, struct.pack("<I6BI", command, status, signal, limits, problem, cause, stirs, step))


def connect(number, host, port=443):
    return message(CONNECT, u32(GUEST_STREAM ^ number) + string(host) + struct.pack("<H", port))


def event(kind, texts=b"", rule=0, action=0, pid=7, parent=1, number=0, time=1, name="sh", call=""):
    fixed = struct.pack("<4B4IQ", kind, rule, action, 0, pid, parent, 1000, number, time)
    return fixed + string(name) + string(call) + blob(texts)


def events(*each):
    return message(EVENTS, b"".join(each))


TRAP = events(event(RULE, b"/mnt\0", MOUNTS, QUARANTINE, call="mount"))
RECORD_NUMBERS = {name: number for number, name in numbered(RECORDS).items()}


def record(kind, body):
    return blob(bytes([RECORD_NUMBERS[kind]]) + body)


def entry(name, kind=FILE, size=1, target="", mode=0o644, mark=0):
    return record("entry", string(name) + string(target) + struct.pack("<BIQQ", kind, mode, size, mark))


def link(name, target):
    return entry(name, LINK, target=target)


def details(path, kind=FILE, size=1):
    return record(
        "details", string(path) + string("") + struct.pack("<BB3I2Q", 0, kind, 0o644, 0, 0, size, 0)
    )


def member(name, depth=0, kind=FILE, shared=0):
    return record("member", string(name) + struct.pack("<IB3IQII", depth, kind, 0o755, 0, 0, 0, 0, shared))


def data(content):
    return record("data", content)


def done(error=0):
    return record("done", u32(error))


def tree(**folders):
    """An answer that lists these folders; `top` is the workspace itself."""
    return lambda path: folders.get(path or "top", done(errno.ENOENT))


HONEST_FILES = {
    "stat": entry("entry") + done(),
    "list": tree(top=entry("file") + done()),
    "touched": tree(top=entry("file") + done()),
    "read": data(b"x") + done(),
    "copied": data(b"\0") + done(),
}


class Gone(Exception):
    """The host has ended the VMM, or no longer reads a stream."""


class Stream:
    def __init__(self, guest, number):
        self.guest, self.number = guest, number
        self.credit, self.stopped = WINDOW, False
        self.received, self.unread = queue.SimpleQueue(), b""

    def send(self, content):
        """Within the window."""
        while content:
            with self.guest.changed:
                self.guest.changed.wait_for(lambda: self.credit or self.stopped or self.guest.gone.is_set())
                if self.stopped or self.guest.gone.is_set():
                    raise Gone
                size = min(len(content), self.credit, MAX_DATA)
                self.credit -= size
            self.guest.send(frame(DATA, self.number, content[:size]))
            content = content[size:]

    def read(self, size):
        while len(self.unread) < size:
            if not (piece := self.received.get()):
                raise Gone
            self.unread += piece
            self.guest.send(frame(CREDIT, self.number, u32(len(piece))))
        content, self.unread = self.unread[:size], self.unread[size:]
        return content

    def end(self):
        self.guest.send(frame(END, self.number))


class Guest:
    """`files` has an answer for each request that it names: bytes, or a function of the path that returns
    bytes or yields them."""

    def __init__(self, vmm, files=None, **habits):
        assert all(hasattr(self, name) for name in habits)
        self.habits, self.answers = habits, HONEST_FILES | (files or {})
        self.input = Path(f"/proc/{vmm}/fd/20").open("rb")  # noqa: SIM115
        self.output = Path(f"/proc/{vmm}/fd/21").open("wb", buffering=0)  # noqa: SIM115
        self.sending, self.changed, self.gone = threading.Lock(), threading.Condition(), threading.Event()
        self.streams, self.heard = {}, defaultdict(int)
        self.threads, self.errors = [], []
        self.spawn(self.listen)

    def spawn(self, function, *arguments):
        def run():
            try:
                function(*arguments)
            except (Gone, BrokenPipeError):
                pass
            except Exception as error:
                self.errors.append(error)

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        self.threads.append(thread)

    def close(self):
        """Once the VMM has ended."""
        for thread in self.threads:
            thread.join()
        self.input.close()
        self.output.close()
        assert not self.errors, self.errors

    def send(self, *frames):
        with self.sending:
            self.output.write(b"".join(frames))

    def flood(self, frames):
        """Until the VMM ends. Answers to pings still get through."""
        while not self.gone.is_set():
            self.send(frames)

    def stream(self, number):
        with self.changed:
            return self.streams.setdefault(number, Stream(self, number))

    def wait_until(self, condition):
        with self.changed:
            self.changed.wait_for(lambda: condition() or self.gone.is_set())
        if self.gone.is_set():
            raise Gone

    def listen(self):
        try:
            while len(header := self.input.read(12)) == 12:
                kind, number, length = struct.unpack("<III", header)
                self.take(kind, number, self.input.read(length))
        finally:
            self.gone.set()
            with self.changed:
                self.changed.notify_all()
                for stream in self.streams.values():
                    stream.received.put(b"")

    def take(self, kind, number, body):
        with self.changed:
            if kind == MESSAGE:
                self.heard[name := numbered(REQUESTS)[number]] += 1
                self.spawn(self.habits.get(f"on_{name}", getattr(Guest, f"on_{name}")), self, Request(body))
            elif kind == CREDIT:
                self.stream(number).credit += int.from_bytes(body, "little")
            elif kind == STOP:
                self.stream(number).stopped = True
            else:
                self.stream(number).received.put(body)
            self.changed.notify_all()

    def ignore(self, request):
        pass

    on_wake = on_resize = on_clock = on_trust = on_signal = ignore

    def on_bind(self, request):
        self.send(message(BOUND))

    def on_exec(self, request, **ending):
        self.send(frame(END, request.id + 1), frame(END, request.id + 2), exited(request.id, **ending))

    def on_stop(self, request):
        self.send(message(STOPPED, bytes(2)))

    def on_ping(self, request):
        self.send(message(PONG, b"\0"))

    def on_dial(self, request):
        self.stream(request.id).end()

    def on_freeze(self, request):
        self.send(events(event(RULE, rule=MANUAL, action=QUARANTINE)))

    def on_inspect(self, request):
        self.send(events(event(PROCESS, b"sh\0")), message(INSPECTED))

    def on_files(self, request):
        stream = self.stream(request.id)
        with suppress(Gone):
            while True:
                body = stream.read(int.from_bytes(stream.read(4), "little"))
                name = numbered(RECORDS)[body[0]]
                # What is written comes after its request, and ends with "done", which gets the answer.
                if name not in ("write", "put", "data"):
                    self.answer(stream, name, os.fsdecode(body[5:].partition(b"\0")[0]))
        stream.end()

    def answer(self, stream, name, path):
        answer = self.answers.get(name, done())
        answer = answer(path) if callable(answer) else answer
        for piece in [answer] if isinstance(answer, bytes) else answer:
            if isinstance(piece, Pause):
                piece.wait(self)
            else:
                stream.send(piece)


def stirred(guest, request):
    """A command that ends at once, and calls for a step."""
    guest.on_exec(request, stirs=STIR_CHANGED)


class Request:
    def __init__(self, body):
        self.id = int.from_bytes(body[:4], "little")


class Pause:
    """Among the pieces of an answer. Without `seconds`, it is for ever."""

    def __init__(self, seconds=None):
        self.seconds = seconds

    def wait(self, guest):
        if guest.gone.wait(self.seconds):
            raise Gone
