"""The worker that keeps a setup's result, against a guest that lies."""

import os
import socket
import struct
import subprocess
import threading
from contextlib import suppress

import double
import pytest
from double import FILE, FOLDER, LINK, data, done, string
from harness import BUILD, read_tree

# From base/message.h and workspace/jobs.h.
OK, CAPTURE = 1, 14


def member(name, kind=FILE, depth=0, content=b"", shared=0):
    return double.member(name, depth, kind, shared) + (data(content) if content else b"")


def empty_image():
    superblock = struct.pack("<I10xH24xI", 0xE0F5E1E2, 0, 1)
    return (bytes(1024) + superblock).ljust(4096, b"\0") + struct.pack("<II56x", 1, 0o40755)


def serve(stream, answer):
    with stream, stream.makefile("rb") as requests, suppress(OSError):
        while header := requests.read(4):
            requests.read(struct.unpack("<I", header)[0])
            stream.sendall(answer)


def capture(tmp_path, answer):
    """Returns the worker's complaint, or None."""
    control, worker_control = socket.socketpair(type=socket.SOCK_SEQPACKET)
    stream, worker_stream = socket.socketpair()
    (tmp_path / "base").write_bytes(empty_image())
    names = ["base", "drive", "root", "scope", "spool"]
    files = {name: os.open(tmp_path / name, os.O_RDWR | os.O_CREAT) for name in names}
    sent = [worker_stream.detach(), *(files[name] for name in ("drive", "scope", "base", "spool", "root"))]
    socket.send_fds(control, [struct.pack("<IBQ", CAPTURE, 0, 1 << 20) + string(b"key")], sent)
    for file in sent:
        os.close(file)
    server = threading.Thread(target=serve, args=(stream, answer + done()))
    server.start()
    with control, worker_control:
        command = ["sh", "-c", 'exec "$0" 3<&0', BUILD / "libexec/cordon-workspace"]
        assert subprocess.run(command, stdin=worker_control).returncode in (0, 125)
        reply = control.recv(1 << 20)
    server.join()
    assert sorted(os.listdir(tmp_path)) == names
    return None if reply[0] == OK else reply[8:-1].decode()


def test_a_guest_adds_files_but_no_outputs(tmp_path):
    honest = member(b"opt", FOLDER) + member(b"a", depth=1, content=b"x", shared=1) + member(b"b", shared=1)
    assert capture(tmp_path, honest + member(b".cordon-outputs", FOLDER) + member(b"forged", depth=1)) is None
    subprocess.run(["fsck.erofs", f"--extract={tmp_path}/out", tmp_path / "root"], check=True)
    assert read_tree(tmp_path / "out") == {
        "opt/a": ("executable", b"x"),
        "b": ("executable", b"x"),
        "etc/cordon/setup-key": ("file", b"key\n"),
    }


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (member(b".."), "malformed"),
        (member(b"a/b"), "malformed"),
        (member(b"a", depth=1), "malformed"),
        (member(b"a", LINK, content=b"/etc") + member(b"b", depth=1), "malformed"),
        (member(b"a", FOLDER, content=b"x"), "malformed"),
        (member(b"a", shared=2), "malformed"),
        (member(b"a", shared=1) + member(b"b", shared=1, content=b"more"), "malformed"),
        (member(b"a", FOLDER, shared=1), "malformed"),
        (data(b"x"), "malformed"),
        (member(b"a", LINK, content=bytes(5000)), "longer than the limit"),
        (member(b"a") + data(bytes(1 << 16)) * 17, "larger than the limit of 1M"),
        (b"".join(member(b"a", FOLDER, depth) for depth in range(300)), "deeper than the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_lie_ends_the_build(tmp_path, answer, message):
    assert message in capture(tmp_path, answer)
