"""What the proxy lets through, with the test in the guest's place."""

import os
import socket
import ssl
import subprocess
import threading
import time

import pytest
from front import issuer, read_all
from harness import children, eventually, process_status, write_tree
from servers import UPGRADE, company_proxy, echo, websocket


def client_hello(name, padding=0):
    outgoing, context = ssl.MemoryBIO(), ssl.create_default_context()
    context.check_hostname = False
    context.set_alpn_protocols([f"{number:0200}" for number in range(padding // 200)])
    with pytest.raises(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname=name).do_handshake()
    return outgoing.read()


@pytest.fixture
def hosts(tmp_path):
    """A wrapper under which names resolve by these lines, and never by DNS."""

    def wrap(lines):
        etc = write_tree(tmp_path / "etc", {"hosts": f"{lines}\n", "nsswitch.conf": "hosts: files\n"})
        wrapper = ["bwrap", "--dev-bind", "/", "/", "--bind", etc, "/etc"]
        if subprocess.run([*wrapper, "true"]).returncode != 0:
            pytest.skip("giving the proxy a hosts file of its own needs root or user namespaces")
        return wrapper

    return wrap


def test_tls_passes_untouched_and_is_logged(front, https):
    proxy = front(allow=[f"Site.TEST.:{https.port}"])
    assert issuer(proxy.secure("site.test", https.port)) == "Tests"
    https.routes["/"] = b"x" * 100_000
    assert proxy.ask("site.test", https, "POST", "/", b"y" * 50_000).status == 200
    event = eventually(lambda: [event for event in proxy.events if event.get("bytes_received", 0) > 100_000])[
        0
    ]
    assert (event["host"], event["verdict"], event["rule"]) == (
        "site.test",
        "allowed",
        f"site.test:{https.port}",
    )
    assert 50_000 < event["bytes_sent"] < 55_000


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize(
    ("host", "reason", "advice"),
    [
        ("other.test", "not_allowed", "--allow other.test:"),
        ("site.test", "not_allowed", "--allow site.test:"),
        ("b.site.test", "denied", "'b.site.test'"),
        ("127.0.0.1", "raw_address", "--resolve NAME=127.0.0.1"),
    ],
)
def test_a_refusal_says_why_and_reaches_nothing(front, request, scheme, host, reason, advice):
    server = request.getfixturevalue(scheme)
    proxy = front(
        allow=[f"*.site.test:{server.port}", f"b.site.test:{server.port}", "site.test"], deny=["b.site.test"]
    )
    response = proxy.ask(host, server)
    assert (response.status, response.refusal, server.connections) == (403, reason, 0)
    assert all(
        host in said and advice in said
        for said in (response.text, response.reason, proxy.event(reason=reason)["message"])
    )
    assert proxy.ask("a.site.test", server).text == "ok"


def test_only_an_exact_rule_leads_to_a_private_address(front, http, hosts):
    wrapper = hosts("127.0.0.1 a.inner.test b.inner.test")
    proxy = front(allow=[f"*.inner.test:{http.port}", f"b.inner.test:{http.port}"], wrapper=wrapper)
    assert (proxy.ask("a.inner.test", http).refusal, http.connections) == ("private_address", 0)
    assert proxy.ask("b.inner.test", http).text == "ok"


@pytest.mark.parametrize(("name", "reason"), [("other.test", "name_mismatch"), (None, "no_sni")])
def test_the_sni_must_be_the_allowed_name(front, https, name, reason):
    proxy = front(allow=[f"site.test:{https.port}", f"other.test:{https.port}"])
    connection = proxy.connect("site.test", https.port)
    connection.sendall(client_hello(name))
    assert read_all(connection)[0] == 0x15
    assert (proxy.event(reason=reason)["verdict"], https.connections) == ("refused", 0)


def test_a_large_hello_in_many_records_and_reads(front, https):
    proxy = front(allow=[f"site.test:{https.port}"])
    message = client_hello("SITE.test", padding=6000)[5:]
    with proxy.connect("site.test", https.port) as connection:
        for start in range(0, len(message), 700):
            piece = message[start : start + 700]
            for part in (b"\x16\x03", b"\x01" + len(piece).to_bytes(2, "big") + piece):
                connection.sendall(part)
                time.sleep(0.005)
        assert connection.recv(1) == b"\x16"
    assert https.connections == 1


@pytest.mark.parametrize("host", ["other.test", "site.test:1", "127.0.0.1"])
def test_every_request_must_name_the_allowed_host(front, http, host):
    proxy = front(allow=[f"site.test:{http.port}", f"other.test:{http.port}"])
    client = proxy.client("site.test", http)
    for sent, status in (("SITE.test.", 200), (host, 403)):
        client.request("GET", "/", headers={"Host": sent})
        response = client.getresponse()
        assert (response.status, bool(response.read())) == (status, True)
    assert len(http.requests) == 1
    assert proxy.event(type="connection")["verdict"] == "allowed"
    assert [(event["type"], event.get("reason")) for event in proxy.events[:2]] == [
        ("opened", None),
        ("request", "name_mismatch"),
    ]


HEAD = b"POST / HTTP/1.1\r\nHost: site.test\r\n"


@pytest.mark.parametrize(
    ("sent", "reason"),
    [
        (HEAD + b"Content-Length: 4\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", "malformed"),
        (HEAD + b"Content-Length: 0\r\nContent-Length: 4\r\n\r\n", "malformed"),
        (HEAD + b"Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n", "malformed"),
        (HEAD + b"Transfer_Encoding: chunked\r\n\r\n", "malformed"),
        (HEAD + b"Transfer-Encoding: chunked\r\n\r\nzz\r\n", "malformed"),
        (HEAD + b"Host: other.test\r\n\r\n", "malformed"),
        (HEAD + b"A : b\r\n\r\n", "malformed"),
        (HEAD + b"A: " + b"b" * 70_000 + b"\r\n\r\n", "malformed"),
        (HEAD + b"A: b\r\n" * 300 + b"\r\n", "malformed"),
        (b"GET http://other.test/ HTTP/1.1\r\nHost: site.test\r\n\r\n", "malformed"),
        (b"CONNECT other.test:443 HTTP/1.1\r\nHost: site.test\r\n\r\n", "request"),
        (b"SSH-2.0-OpenSSH\r\n", "malformed"),
        (b"\x16\x03\x01\x00\x05\x01\x00\x00\x01\x00", "malformed"),
        (
            b"\x16\x03\x01\x40\x00\x01\x00\xff\xff"
            + (b"\0" * 0x3FFC + b"\x16\x03\x01\x40\x00" + b"\0" * 4) * 3,
            "malformed",
        ),
        (b"", "too_slow"),
        (HEAD, "too_slow"),
        (b"\x16\x03\x01", "too_slow"),
        (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "too_slow"),
    ],
    ids=lambda value: repr(value.removeprefix(HEAD)[:30]) if isinstance(value, bytes) else value,
)
def test_bad_or_slow_input_gets_a_bounded_refusal(front, http, sent, reason):
    proxy = front(allow=[f"site.test:{http.port}"], handshake_timeout=0.3)
    connection = proxy.connect("site.test", http.port)
    connection.sendall(sent)
    read_all(connection)
    assert (proxy.event(verdict="refused")["reason"], http.requests) == (reason, [])


def test_a_trickle_does_not_put_the_deadline_off(front, http):
    proxy = front(allow=[f"site.test:{http.port}"], handshake_timeout=0.3)
    with proxy.connect("site.test", http.port) as connection:
        connection.sendall(HEAD + b"A: ")
        eventually(lambda: proxy.events or connection.sendall(b"b"), 20)
    assert proxy.events[0]["reason"] == "too_slow"


def test_methods_and_paths(front, https):
    place = f"site.test:{https.port}"
    proxy = front(
        allow=[f"GET {place}/docs", f"POST {place}/repos/*/issues", f"*.test:{https.port}"],
        deny=["site.test/docs/private"],
    )
    assert issuer(proxy.secure("site.test", https.port)) == "Cordon sandbox authority"
    allowed = ["GET /docs", "HEAD /docs/a?b=../c", "GET /docs/@scope%2fname", "POST /repos/x/issues"]
    refused = [
        "GET /",
        "GET /docsx",
        "PUT /docs",
        "POST /repos/x/y/issues",
        "GET /docs/../admin",
        "GET /docs/%2e%2e/admin",
        "GET /docs/%252e%252e/admin",
        "GET /docs/..;/admin",
        "GET /docs/..%5cadmin",
        "GET /docs?%5Fmethod=PUT",
        "GET /docs/private/x",
        "POST /repos/x%2Fissues/hooks",
        "GET /docs/private%2fx",
        "GET /docs/;x%2Fy/private",
        "GET /docs/private.",
        "GET /docs//PRIVATE",
        "GET /docs/%70rivate;x/y",
    ]
    statuses = {line: proxy.ask("site.test", https, *line.split()).status for line in allowed + refused}
    assert statuses == dict.fromkeys(allowed, 200) | dict.fromkeys(refused, 403)
    assert proxy.ask("site.test", https, "GET", "/docs", b"upload").status == 403
    assert proxy.ask("site.test", https, "GET", "/docs", X_HTTP_Method_Override="PUT").status == 403
    assert (
        proxy.ask("site.test", https, "GET", "/docs", Connection="Upgrade", Upgrade="websocket").status == 403
    )
    assert [line for line in https.seen if line != "GET /docs"] == allowed[1:]
    assert not any(request.body for request in https.requests)
    assert f"--allow 'PUT {place}/docs'" in proxy.ask("site.test", https, "PUT", "/docs").text


def test_a_refusal_is_harmless_in_a_shell(front, http):
    text = front(allow=[f"GET site.test:{http.port}/docs"]).ask("site.test", http, "GET", "/';$(id)`id`").text
    assert text.startswith("cordon: refused") and not set(text) & set(";$`|&")


def test_presets_download_and_audit_but_do_not_publish(front, https):
    registries = [
        {"preset": "npm", "url": f"https://site.test:{https.port}/npm/"},
        {"preset": "pypi", "url": f"https://mirror-1.cordon.internal:{https.port}/", "address": "127.0.0.1"},
        {"preset": "go", "url": f"https://other.test:{https.port}"},
    ]
    proxy = front(registries=registries)
    allowed = [
        "GET /npm/@scope%2fname",
        "POST /npm/-/npm/v1/security/advisories/bulk",
        "POST /npm/-/npm/v1/security/audits/quick",
    ]
    for line in [*allowed, "PUT /npm/name", "POST /npm/-/v1/login", "DELETE /npm/name"]:
        assert proxy.ask("site.test", https, *line.split()).status == (200 if line in allowed else 403)
    assert (https.seen, proxy.event(verdict="allowed")["rule"]) == (allowed, "preset npm")
    assert proxy.ask("mirror-1.cordon.internal", https).text == "ok"
    assert proxy.ask("other.test", https).text.endswith("--allow go\n")
    assert front(registries=registries, presets=[]).ask("site.test", https).status == 403


def test_a_server_that_cannot_be_verified_or_reached(front, https):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        https.port, port = closed.getsockname()[1], https.port
        assert front(allow=[f"site.test:{https.port}"]).ask("site.test", https).refusal == "unreachable"
    https.port = port
    assert (
        "hostname mismatch" in front(allow=[f"GET untrusted.test:{port}"]).ask("untrusted.test", https).text
    )
    assert "--ca-file" in front(allow=[f"GET site.test:{port}"], ca_files=[]).ask("site.test", https).text
    assert https.requests == []


def test_the_hosts_certificate_file_is_trusted(front, https, authority):
    proxy = front(
        allow=[f"GET site.test:{https.port}"], ca_files=[], env={"SSL_CERT_FILE": str(authority.file)}
    )
    assert proxy.ask("site.test", https).text == "ok"


def test_plain_tcp_needs_its_own_rule(front, serve):
    server = serve(echo)
    proxy = front(
        allow=[f"tcp://site.test:{server.port}", f"other.test:{server.port}"], handshake_timeout=0.3
    )
    connection = proxy.connect("site.test", server.port)
    assert connection.recv(6) == b"hello\n"
    connection.sendall(b"\0\1query")
    connection.shutdown(socket.SHUT_WR)
    assert read_all(connection) == b"\0\1querybye\n"
    assert (proxy.event(protocol="tcp")["bytes_sent"], proxy.event(protocol="tcp")["bytes_received"]) == (
        7,
        17,
    )
    assert read_all(proxy.connect("other.test", server.port)) == b""
    assert (proxy.event(host="other.test")["flag"], server.connections) == (
        f"--allow tcp://other.test:{server.port}",
        1,
    )


def test_streams_uploads_and_keep_alive_when_terminated(front, https):
    go_on = threading.Event()

    def stream(handler, request):
        handler.wfile.write(b"HTTP/1.1 103 Early Hints\r\n\r\n" * ("hint" in request.target))
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nfirst\r\n")
        go_on.wait(20)
        handler.wfile.write(b"4\r\nlast\r\n0\r\nTrailer: x\r\n\r\n")

    https.routes |= {
        "/stream": stream,
        "/same": lambda handler, _: handler.reply(b"", 304, **{"Content-Length": 9}),
    }
    client = front(allow=[f"GET,PUT site.test:{https.port}"]).client("site.test", https)
    client.request("GET", "/stream")
    response = client.getresponse()
    assert response.read(5) == b"first"
    go_on.set()
    assert response.read() == b"last"
    upload = os.urandom(30_000_000)
    for method, target, body in (
        ("HEAD", "/", None),
        ("GET", "/same", None),
        ("PUT", "/", upload),
        ("PUT", "/", iter([upload])),
    ):
        client.request(method, target, body, {"Expect": "100-continue"})
        client.getresponse().read()
        assert https.requests[-1].body == (upload if body else b"")
    assert (len(https.requests), https.connections) == (5, 1)


def test_a_response_that_is_cut_short_stays_so(front, https):
    def cut(handler, request):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nfirst\r\n")
        handler.close_connection = True

    https.routes["/"] = cut
    with pytest.raises(Exception, match="IncompleteRead"):
        front(allow=[f"GET site.test:{https.port}"]).ask("site.test", https)


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_websockets(front, request, scheme):
    server = request.getfixturevalue(scheme)
    server.routes["/"] = websocket
    connection = front(allow=[f"WEBSOCKET site.test:{server.port}"]).client("site.test", server).sock
    connection.sendall(UPGRADE + b"\r\n\x81\x82\0\0\0\0hi")
    head, frames = read_all(connection).split(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 101") and frames.startswith(b"\x81\x02hi\x01\x0cno authoriza")


def test_a_client_may_take_any_refused_host_for_a_proxy(front, http, https):
    proxy = front(allow=[f"site.test:{http.port}", f"site.test:{https.port}"])
    for host, status in (("site.test", b"200"), ("other.test", b"403")):
        plain = proxy.connect("proxy.example", 3128)
        line = f"GET http://{host}:{http.port}/a HTTP/1.1\r\n"
        plain.sendall(line.encode() + b"Host: b.test\r\nProxy-Authorization: x\r\n\r\n")
        assert read_all(plain).split()[1] == status
        tunnel = proxy.connect("proxy.example", 3128)
        tunnel.sendall(f"CONNECT {host}:{https.port} HTTP/1.1\r\n\r\n".encode())
        assert tunnel.recv(100).split()[1] == b"200"
        secure = proxy.context().wrap_socket(tunnel, server_hostname=host)
        secure.sendall(f"GET /a HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n".encode())
        assert read_all(secure).split()[1] == status
    assert http.seen == https.seen == ["GET /a"]
    assert dict(http.requests[0].headers) == {"Host": f"site.test:{http.port}"}


def test_a_companys_proxy(front, http, https, web, hosts):
    company = web()
    company.routes[None] = company_proxy
    url = f"http://user:made%40up@127.0.0.1:{company.port}"
    far, near = "far.test", "near.test"
    allow = [f"{far}:{https.port}", f"{far}:{http.port}", f"{near}:{http.port}"]
    proxy = front(
        allow=allow,
        wrapper=hosts(""),
        env={"HTTPS_PROXY": url, "http_proxy": url, "no_proxy": f"x.test, {near}"},
    )
    with proxy.connect(far, https.port) as connection:
        connection.sendall(client_hello(far))
        assert connection.recv(1) == b"\x16"
    quoted = proxy.ask(far, http).text
    assert company.seen == [f"CONNECT {far}:{https.port}", f"GET http://{far}:{http.port}/"]
    assert {request.headers["Proxy-Authorization"] for request in company.requests} == {
        "Basic dXNlcjptYWRlQHVw"
    }
    assert "Proxy-Authorization: Basic ****************" in quoted
    assert (proxy.ask(near, http).refusal, proxy.ask("other.test", http).refusal) == (
        "unreachable",
        "not_allowed",
    )
    assert len(company.requests) == 2


def test_open_connections_are_limited_and_logged_at_the_end(front, serve):
    server = serve(echo)
    proxy = front(allow=[f"tcp://site.test:{server.port}"])
    connections = []
    for _ in range(1024):
        connections.append(proxy.connect("site.test", server.port))
        assert connections[-1].recv(6) == b"hello\n"
    assert read_all(proxy.connect("site.test", server.port)) == b""
    assert "1024 connections" in proxy.event(reason="too_many")["message"]
    proxy.stop()
    assert sum(event.get("verdict") == "allowed" for event in proxy.events) == 1024
    for connection in connections:
        connection.close()


def test_the_workers_are_confined(front, http):
    proxy = front(allow=[f"site.test:{http.port}"])
    assert proxy.ask("site.test", http).text == "ok"
    workers = [process_status(pid) for pid in children(proxy.process.pid)]
    assert sorted(status["Name"] for status in workers) == ["cordon-dialer", "cordon-proxy"]
    assert all((status["Seccomp"], int(status["CapEff"], 16)) == ("2", 0) for status in workers)
