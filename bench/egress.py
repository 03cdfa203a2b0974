"""TLS passed through: the host's side alone beside HAProxy in TCP mode, and then from a guest.

After a real ClientHello, the first part sends plain zeros. Neither proxy reads them, and so the figures show
the proxies' work and not a cipher's.
"""

import json
import multiprocessing
import resource
import socket
import ssl
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Thread

from measure import CORDON, medians, run, sandbox

HOST = "site.test"
MIB = 1 << 20
BULK = 1024 * MIB
HAPROXY = """global
    maxconn 2000
defaults
    mode tcp
    timeout connect 10s
    timeout client 5m
    timeout server 5m
listen relay
    bind fd@{listener}
    server only 127.0.0.1:{port}
"""


def client_hello() -> bytes:
    outgoing = ssl.MemoryBIO()
    with suppress(ssl.SSLWantReadError):
        ssl.create_default_context().wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname=HOST).do_handshake()
    return outgoing.read()


HELLO = client_hello()


def send_zeros(connection: socket.socket, size: int) -> None:
    block = memoryview(bytes(min(size, MIB)))
    with connection, suppress(OSError):
        for _ in range(size // len(block)):
            connection.sendall(block)
        connection.recv(1)


def serve_zeros(listener: socket.socket) -> None:
    """Each client says after its hello how many it wants."""
    while True:
        connection, _ = listener.accept()
        size = int.from_bytes(connection.recv(len(HELLO) + 8, socket.MSG_WAITALL)[-8:], "big")
        if size == 1:
            connection.sendall(b"\0")
            connection.close()
        else:
            Thread(target=send_zeros, args=(connection, size), daemon=True).start()


def serve_https(listener: socket.socket, certificate: Path) -> None:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    while True:
        with suppress(OSError), context.wrap_socket(listener.accept()[0], server_side=True) as connection:
            size = int(connection.recv(4096).split()[1][1:])
            connection.sendall(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n" % size + bytes(size))


@contextmanager
def server(certificate: Path | None = None) -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0), backlog=4096) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        process = (
            multiprocessing.Process(target=serve_https, args=(listener, certificate))
            if certificate
            else multiprocessing.Process(target=serve_zeros, args=(listener,))
        )
        process.start()
        try:
            yield listener.getsockname()[1]
        finally:
            process.kill()


@contextmanager
def cordon_proxy(scratch: Path, port: int) -> Iterator[tuple[int, int]]:
    """Its port and its process."""
    policy = scratch / "policy.yaml"
    policy.write_text(json.dumps({"network": {"allow": [f"{HOST}:{port}"], "resolve": {HOST: "127.0.0.1"}}}))
    command = [str(CORDON.with_name("egress-front")), str(policy), "[]", HOST, str(port)]
    with (
        open(scratch / "events", "w") as events,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=events) as front,
    ):
        while "\n" not in (scratch / "events").read_text():
            time.sleep(0.01)
        yield json.loads((scratch / "events").read_text())["port"], front.pid


@contextmanager
def haproxy(scratch: Path, port: int) -> Iterator[tuple[int, int]]:
    with socket.create_server(("127.0.0.1", 0), backlog=4096) as listener:
        (scratch / "haproxy.cfg").write_text(HAPROXY.format(listener=listener.fileno(), port=port))
        with subprocess.Popen(
            ["/usr/sbin/haproxy", "-f", scratch / "haproxy.cfg"], pass_fds=[listener.fileno()]
        ) as process:
            try:
                yield listener.getsockname()[1], process.pid
            finally:
                process.kill()


def ask(port: int, size: int) -> socket.socket:
    connection = socket.create_connection(("127.0.0.1", port))
    connection.sendall(HELLO + size.to_bytes(8, "big"))
    return connection


def download(port: int, size: int) -> float:
    room, start = bytearray(min(size, MIB)), time.perf_counter()
    with ask(port, size) as connection:
        while size:
            size -= connection.recv_into(room) or sys.exit("the connection ended early")
        return time.perf_counter() - start


def memory(pid: int) -> int:
    """Anonymous bytes, with those of its children."""
    line = next(line for line in Path(f"/proc/{pid}/status").read_text().splitlines() if "RssAnon" in line)
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return int(line.split()[1]) * 1024 + sum(memory(int(child)) for child in children)


def memory_with_connections(port: int, pid: int, size: int) -> float:
    connections = [ask(port, size) for _ in range(1000)]
    for connection in connections:
        connection.recv(1)
    time.sleep(3)
    used = memory(pid)
    for connection in connections:
        connection.close()
    time.sleep(3)
    return used / MIB


def host_side(scratch: Path) -> None:
    with server() as port, cordon_proxy(scratch, port) as ours, haproxy(scratch, port) as peer:
        first, second = medians(9, lambda: download(ours[0], BULK), lambda: download(peer[0], BULK))
        print(
            f"throughput: {BULK / MIB / first:.0f} MiB/s; "
            f"HAProxy: {BULK / MIB / second:.0f} MiB/s; ratio {second / first:.2f}"
        )
        first, second, direct = medians(
            2000, lambda: download(ours[0], 1), lambda: download(peer[0], 1), lambda: download(port, 1)
        )
        print(
            f"added to a connection: {(first - direct) * 1000:.2f} ms; "
            f"HAProxy: {(second - direct) * 1000:.2f} ms"
        )
        for what, size in (("quiet", 2), ("with readers that have stalled", BULK)):
            first, second = (memory_with_connections(*proxy, size) for proxy in (ours, peer))
            print(f"1,000 open connections, {what}: {first:.0f} MiB; HAProxy: {second:.0f} MiB")


def from_the_guest(scratch: Path) -> None:
    pem = scratch / "server.pem"
    run(
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
        "-noenc",
        "-subj",
        f"/CN={HOST}",
        "-keyout",
        pem,
        "-out",
        pem,
    )
    with server(pem) as port, server() as plain:
        options = [
            "--no-workspace",
            "--allow",
            f"{HOST}:{port}",
            "--allow",
            f"tcp://{HOST}:{plain}",
            "--resolve",
            f"{HOST}=127.0.0.1",
        ]
        with sandbox(scratch, *options) as record:
            print("backend: {vmm}, {accelerator}".format(**record["isolation"]))
            curl = [str(CORDON), "exec", record["id"], "curl", "-sSkw", "%{stderr}%{time_total} "]

            def seconds(size: int, count: int) -> float:
                done = subprocess.run(
                    [*curl, *["-o", "/dev/null", f"https://{HOST}:{port}/{size}"] * count],
                    capture_output=True,
                    check=True,
                )
                return statistics.median(map(float, done.stderr.split()))

            print(
                f"curl in the guest: {100 / seconds(100 * MIB, 3):.0f} MiB/s; "
                f"{seconds(1, 30) * 1000:.0f} ms for a request on a new connection"
            )
            script = f"""import socket, time
connection, room, left = socket.create_connection(("{HOST}", {plain})), bytearray({MIB}), 200 * {MIB}
start = time.perf_counter(); connection.sendall(left.to_bytes({len(HELLO) + 8}, "big"))
while left: left -= connection.recv_into(room)
print(round(200 / (time.perf_counter() - start)))"""
            speed = run(CORDON, "exec", record["id"], "python3", "-c", script).strip()
            print(f"plain TCP into the guest: {speed} MiB/s")


def main() -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with tempfile.TemporaryDirectory() as scratch:
        host_side(Path(scratch))
        from_the_guest(Path(scratch))


if __name__ == "__main__":
    main()
