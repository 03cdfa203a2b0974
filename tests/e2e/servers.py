"""Servers on loopback for the guest to reach, and a certificate authority for them."""

import base64
import contextlib
import hashlib
import socket
import socketserver
import ssl
import subprocess
import threading
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler

import h2.config
import h2.connection
import h2.events

UPGRADE = b"GET / HTTP/1.1\r\nHost: site.test\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"


class Authority:
    """Its one server certificate is good for all the names that tests use, but for untrusted.test."""

    NAMES = "DNS:*.site.test,DNS:site.test,DNS:other.test,DNS:github.test,DNS:gitlab.test,IP:127.0.0.1"

    def __init__(self, folder):
        self.file, self.chain = folder / "authority.pem", folder / "server.pem"
        new = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc"]
        root = [
            "-addext",
            "keyUsage=keyCertSign",
            "-subj",
            "/O=Tests",
            "-keyout",
            folder / "key.pem",
            "-out",
            self.file,
        ]
        leaf = ["-subj", "/O=Server", "-keyout", self.chain, "-out", folder / "leaf.pem"]
        leaf += ["-CA", self.file, "-CAkey", folder / "key.pem", "-addext", f"subjectAltName={self.NAMES}"]
        for options in (root, [*leaf, "-addext", "basicConstraints=CA:FALSE"]):
            subprocess.run([*new, *options], check=True, capture_output=True)
        self.chain.write_text(self.chain.read_text() + (folder / "leaf.pem").read_text())

    def context(self, *protocols):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.chain)
        context.set_alpn_protocols(protocols)
        return context


class Server(socketserver.ThreadingTCPServer):
    """Calls `serve` with each connection."""

    daemon_threads = True
    request_queue_size = 2048

    def __init__(self, serve, context=None):
        super().__init__(("127.0.0.1", 0), None)
        self.serve, self.context, self.port, self.connections = serve, context, self.server_address[1], 0
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def finish_request(self, request, address):
        self.connections += 1
        with contextlib.suppress(OSError):
            if not self.context:
                return self.serve(request)
            with self.context.wrap_socket(request, server_side=True) as secure:
                return self.serve(secure)

    def stop(self):
        self.shutdown()
        self.server_close()


@dataclass
class Request:
    method: str
    target: str
    headers: Message
    body: bytes


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *arguments):
        pass

    def read_body(self):
        if "chunked" not in self.headers.get("Transfer-Encoding", ""):
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        pieces = []
        while size := int(self.rfile.readline() or "0", 16):
            pieces.append(self.rfile.read(size))
            self.rfile.readline()
        self.rfile.readline()
        return b"".join(pieces)

    def reply(self, body=b"ok", status=200, **headers):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def handle_request(self):
        request = Request(self.command, self.requestline.split()[1], self.headers, self.read_body())
        self.server.requests.append(request)
        route = self.server.routes.get(self.path.split("?")[0], self.server.routes.get(None, b"ok"))
        route(self, request) if callable(route) else self.reply(route)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_CONNECT = handle_request


class Web(Server):
    """`routes` maps a path, or None for any other, to a body or to a function of handler and request."""

    def __init__(self, context=None):
        super().__init__(lambda connection: Handler(connection, ("", 0), self), context)
        self.requests, self.routes = [], {}

    @property
    def seen(self):
        return [f"{request.method} {request.target}" for request in self.requests]


def echo(connection):
    """The server speaks first, as in many databases' protocols."""
    connection.sendall(b"hello\n")
    while data := connection.recv(65536):
        connection.sendall(data)
    connection.sendall(b"bye\n")


def join(first, second):
    def carry(source, target):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    thread = threading.Thread(target=carry, args=(first, second), daemon=True)
    thread.start()
    carry(second, first)
    thread.join()


def company_proxy(handler, request):
    """Every name leads to loopback. It quotes a plain request back, as error pages do."""
    if request.method != "CONNECT":
        return handler.reply(str(request.headers).encode())
    with socket.create_connection(("127.0.0.1", int(request.target.split(":")[1]))) as server:
        handler.wfile.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        join(handler.connection, server)
    handler.close_connection = True


def websocket(handler, request):
    """Echoes one short message, and then sends the Authorization in two fragments around a ping."""
    digest = hashlib.sha1(
        f"{request.headers['Sec-WebSocket-Key']}258EAFA5-E914-47DA-95CA-C5AB0DC85B11".encode()
    )
    accept = base64.b64encode(digest.digest()).decode()
    handler.reply(b"", 101, Upgrade="websocket", Connection="Upgrade", Sec_WebSocket_Accept=accept)
    length, key = handler.rfile.read(2)[1] & 127, handler.rfile.read(4)
    message = bytes(byte ^ key[i % 4] for i, byte in enumerate(handler.rfile.read(length)))
    quoted = request.headers.get("Authorization", "no authorization").encode()
    for first, payload in ((0x81, message), (0x01, quoted[:12]), (0x89, b""), (0x80, quoted[12:])):
        handler.wfile.write(bytes([first, len(payload)]) + payload)
    handler.close_connection = True


class Http2(Server):
    """Answers with the request's Authorization and its body's size, and quotes the first in a trailer."""

    def __init__(self, context):
        super().__init__(self.converse, context)
        self.requests = []

    def converse(self, connection):
        peer = h2.connection.H2Connection(
            h2.config.H2Configuration(client_side=False, header_encoding="utf-8")
        )
        peer.initiate_connection()
        streams = {}
        while data := connection.recv(65536):
            for event in peer.receive_data(data):
                if isinstance(event, h2.events.RequestReceived):
                    streams[event.stream_id] = dict(event.headers) | {"size": 0}
                elif isinstance(event, h2.events.DataReceived):
                    streams[event.stream_id]["size"] += len(event.data)
                    peer.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
                elif isinstance(event, h2.events.StreamEnded):
                    request = streams[event.stream_id]
                    self.requests.append(request)
                    quoted = request.get("authorization", "none")
                    peer.send_headers(event.stream_id, [(":status", "200")])
                    peer.send_data(event.stream_id, f"{request['size']} {quoted}".encode())
                    peer.send_headers(event.stream_id, [("quoted", quoted)], end_stream=True)
            connection.sendall(peer.data_to_send())
