"""Placeholders, the swap, and masking. tests/unit/test_forge.c has the details of GitHub and GitLab."""

import base64
import gzip
import json
import threading
import time
import urllib.parse

import h2.connection
import h2.events
import pytest
from front import read_all
from servers import UPGRADE, Http2, websocket

SECRET = "made-up/value+0123456789abcdef"
STARS = "*" * len(SECRET)


@pytest.fixture
def keeper(front, http, https):
    def start(*places, allow=(), **secrets):
        places = places or [
            f"SITE.test.:{https.port}",
            f"site.test:{http.port}",
            f"untrusted.test:{https.port}",
        ]
        allow = [f"other.test:{http.port}", f"GET,POST other.test:{https.port}", *allow]
        proxy = front(
            allow=allow, env={"TOKEN": SECRET}, secrets={"pass": [f"TOKEN@{','.join(places)}"]} | secrets
        )
        proxy.token = proxy.placeholders["TOKEN"]
        return proxy

    return start


def basic(login):
    return "Basic " + base64.b64encode(login.encode()).decode()


def test_the_swap_is_in_credential_headers_only(keeper, https):
    proxy = keeper(headers=["X-Own"])
    forms = [
        ("Authorization", "Bearer {}".format),
        ("Authorization", "token {}".format),
        ("X-Api-Key", str),
        ("X-Own", str),
        ("Authorization", lambda value: basic(f"git:{value}")),
        ("Authorization", lambda value: basic(f"{value}:")),
    ]
    for name, form in forms:
        proxy.ask("site.test", https, **{name: form(proxy.token)})
        assert https.requests[-1].headers[name] == form(SECRET)
    proxy.ask(
        "site.test",
        https,
        "POST",
        f"/?{proxy.token}",
        proxy.token,
        User_Agent=proxy.token,
        Authorization=f"Bearer x{proxy.token}",
    )
    last = https.requests[-1]
    assert f"{last.target} {last.headers} {last.body}".count(proxy.token) == 4
    for padded in (f"{'x' * 17} {proxy.token}", basic(f"{'x' * 65}:{proxy.token}")):
        proxy.ask("site.test", https, Authorization=padded)
        assert https.requests[-1].headers["Authorization"] == padded
    assert proxy.event(secrets="TOKEN")["path"] == "/"
    assert SECRET not in json.dumps(proxy.events)
    assert keeper().token != proxy.token


def test_the_secret_goes_only_over_verified_tls(keeper, http, https):
    proxy = keeper()
    assert "only over TLS" in proxy.ask("site.test", http, Authorization=proxy.token).text
    assert "cannot be verified" in proxy.ask("untrusted.test", https, Authorization=proxy.token).text
    assert (
        proxy.ask("site.test", https, Authorization=proxy.token, Host="other.test").refusal == "name_mismatch"
    )
    assert http.requests == https.requests == []


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_placeholder_is_refused_at_other_hosts(keeper, request, scheme):
    proxy, server = keeper(), request.getfixturevalue(scheme)

    def in_pieces():
        yield proxy.token[:20].encode()
        time.sleep(0.1)
        yield proxy.token[20:].encode()

    for options in (
        {"Authorization": basic(f"a:{proxy.token}")},
        {"X_Any": proxy.token},
        {"target": f"/?d={proxy.token.replace('_', '%5f')}"},
        {"method": "POST", "body": f"d={proxy.token}"},
        {"method": "POST", "body": in_pieces()},
    ):
        assert proxy.ask("other.test", server, **options).refusal == "placeholder"
    assert proxy.ask("b.site.test", server, X_Any=proxy.token).refusal == "placeholder"
    assert "TOKEN" in proxy.event(host="b.site.test", reason="placeholder")["message"]
    assert proxy.token[:20] not in str(server.requests)


def test_a_placeholder_in_a_body_is_masked_only_where_the_policy_says(keeper, https, http):
    proxy = keeper(masked_at=[f"other.test:{https.port}", f"site.test:{https.port}"])

    def in_pieces():
        yield f"{proxy.token} and {proxy.token[:20]}".encode()
        time.sleep(0.1)
        yield f"{proxy.token[20:]}.".encode()

    for host in ("other.test", "site.test"):
        assert not proxy.ask(host, https, "POST", body=in_pieces()).refusal
    stars = "*" * len(proxy.token)
    bodies = [request.body.decode() for request in https.requests]
    assert bodies == [f"{stars} and {stars}.", f"{proxy.token} and {proxy.token}."]
    assert proxy.ask("other.test", https, X_Any=proxy.token).refusal == "placeholder"
    assert proxy.ask("other.test", http, "POST", body=proxy.token).refusal == "placeholder"


def test_a_placeholder_expires(keeper, https):
    proxy = keeper(lifetime=0.1)
    time.sleep(0.2)
    assert "expired" in proxy.ask("site.test", https, Authorization=proxy.token).text
    assert https.requests == []


def test_a_secret_does_not_widen_a_rule(keeper, https):
    proxy = keeper(allow=[f"GET *.test:{https.port}"])
    assert [
        proxy.ask("site.test", https, method, Authorization=proxy.token).status for method in ("GET", "POST")
    ] == [200, 403]


def test_echoes_are_masked(keeper, https):
    def quote(handler, request):
        forms = [
            SECRET,
            urllib.parse.quote(SECRET, safe=""),
            SECRET.replace("/", "\\/"),
            SECRET.encode().hex(),
            SECRET.encode().hex().upper(),
        ]
        handler.send_response(200, SECRET)
        body = " ".join([*forms, request.headers["Authorization"]]).encode()
        for name, value in (("Quoted", SECRET), ("Set-Cookie", "session=1"), ("Content-Length", len(body))):
            handler.send_header(name, value)
        handler.end_headers()
        for byte in body:
            handler.wfile.write(bytes([byte]))
            time.sleep(0.001)

    https.routes["/"] = quote
    proxy = keeper()
    for user in ("a", "ab", "abc"):
        response = proxy.ask(
            "site.test",
            https,
            Authorization=basic(f"{user}:{proxy.token}"),
            Accept_Encoding="gzip",
            Range="bytes=0-9",
        )
        assert (response.reason, response.getheader("Quoted"), response.getheader("Set-Cookie")) == (
            STARS,
            STARS,
            None,
        )
        before, after = response.text.split("Basic ")
        assert set(before) == {"*", " "} and len(after.replace("*", "")) <= 10
    assert (https.requests[0].headers["Accept-Encoding"], https.requests[0].headers["Range"]) == (
        "identity",
        None,
    )


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        (gzip.compress(SECRET.encode(), mtime=0), {"Content_Encoding": "gzip"}),
        (SECRET.encode("utf-16"), {"Content_Type": "text/plain; charset=UTF-16"}),
    ],
    ids=["gzip", "utf-16"],
)
def test_a_response_that_cannot_be_masked_is_withheld(keeper, https, body, headers):
    https.routes["/"] = lambda handler, _: handler.reply(body, **headers)
    assert keeper().ask("site.test", https).refusal == "bad_response"


def test_events_stream_from_a_secrets_host(keeper, https):
    go_on = threading.Event()

    def stream(handler, request):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\n\r\ndata: first\n\n")
        go_on.wait(30)
        handler.close_connection = True

    https.routes["/"] = stream
    client = keeper().client("site.test", https)
    client.request("GET", "/")
    assert client.getresponse().read(13) == b"data: first\n\n"
    go_on.set()


def test_websocket_messages_are_masked_across_fragments(keeper, https):
    https.routes["/"] = websocket
    proxy = keeper()
    connection = proxy.secure("site.test", https.port)
    head = UPGRADE + f"Authorization: {proxy.token}\r\n".encode()
    connection.sendall(head + b"Sec-WebSocket-Extensions: permessage-deflate\r\n\r\n\x81\x82\0\0\0\0hi")
    assert read_all(connection).endswith(
        b"\r\n\r\n\x81\x02hi\x89\x00\x81" + bytes([len(STARS)]) + STARS.encode()
    )
    assert (
        https.requests[0].headers["Authorization"],
        https.requests[0].headers["Sec-WebSocket-Extensions"],
    ) == (SECRET, None)


def ask_http2(connection, peer, host, method, path, token, size=0):
    stream = peer.get_next_available_stream_id()
    peer.send_headers(
        stream,
        [
            (":method", method),
            (":scheme", "https"),
            (":authority", host),
            (":path", path),
            ("authorization", token),
        ],
        end_stream=not size,
    )
    answer = {"text": ""}
    while True:
        while size and (
            step := min(size, peer.local_flow_control_window(stream), peer.max_outbound_frame_size)
        ):
            size -= step
            peer.send_data(stream, b"x" * step, end_stream=not size)
        connection.sendall(peer.data_to_send())
        for event in peer.receive_data(connection.recv(65536)):
            if isinstance(event, h2.events.ResponseReceived | h2.events.TrailersReceived):
                answer |= {name.decode(): value.decode() for name, value in event.headers}
            elif isinstance(event, h2.events.DataReceived):
                answer["text"] += event.data.decode()
            elif isinstance(event, h2.events.StreamEnded):
                return answer


def test_http2_gets_the_same_checks(keeper, authority):
    server = Http2(authority.context("h2"))
    proxy = keeper(f"site.test:{server.port}", allow=[f"GET,POST site.test:{server.port}/api"])
    peer = h2.connection.H2Connection()
    peer.initiate_connection()
    with proxy.secure("site.test", server.port, "h2") as connection:
        for host, method, path in (
            ("other.test", "GET", "/api"),
            ("site.test", "PUT", "/api"),
            ("site.test", "GET", "/"),
        ):
            assert ask_http2(connection, peer, host, method, path, proxy.token)[":status"] == "403"
        for size in (0, 6_000_000):
            answer = ask_http2(connection, peer, "site.test", "POST", "/api", proxy.token, size)
            assert answer == {":status": "200", "text": f"{size} {STARS}", "quoted": STARS}
    server.stop()
    assert [request["authorization"] for request in server.requests] == [SECRET, SECRET]
    assert proxy.event(method="PUT")["verdict"] == "refused"


MERGE = json.dumps({"query": 'mutation { addComment: mergePullRequest(input: {pullRequestId: "1"}) { x } }'})
COMMENT = json.dumps({"query": "mutation($input: AddCommentInput!) { addComment(input: $input) { x } }"})


@pytest.mark.parametrize(
    ("host", "allowed", "refused"),
    [
        ("github.test", ("POST", "/repos/o/r/pulls", "{}"), ("PUT", "/repos/o/r/pulls/1/merge", "{}")),
        ("github.test", ("POST", "/graphql", COMMENT), ("POST", "/graphql", MERGE)),
        ("other.test", ("GET", "/repos/o/r", None), ("PATCH", "/repos/o/r/git/refs/heads/main", "{}")),
        (
            "gitlab.test",
            ("POST", "/api/v4/projects/g%2Fp/merge_requests/1/notes", '{"body": "Fine"}'),
            ("POST", "/api/v4/projects/g%2Fp/merge_requests/1/notes", '{"body": "Fine\\n/merge"}'),
        ),
    ],
)
def test_on_a_forge_a_secret_cannot_merge_unless_freed(keeper, https, host, allowed, refused):
    options = {"allow": [f"{host}:{https.port}"], "github": ["other.test"]}
    proxy = keeper(f"{host}:{https.port}", **options)
    headers = {"Authorization": f"Bearer {proxy.token}", "Content_Type": "application/json"}
    assert proxy.ask(host, https, *allowed, **headers).status == 200
    assert "--unrestricted TOKEN" in proxy.ask(host, https, *refused, **headers).text
    assert proxy.ask(host, https, *refused, Authorization="Bearer another").status == 403
    assert [
        (request.method, request.target, request.body.decode() or None) for request in https.requests
    ] == [allowed]
    freed = keeper(f"{host}:{https.port}", unrestricted=["TOKEN"], **options)
    assert freed.ask(host, https, *refused, Authorization=freed.token).status == 200


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-e", "GITHUB_TOKEN"], "--secret GITHUB_TOKEN@HOST"),
        (["-e", "ANY=ghp_" + "madeup01" * 4], "--expose ANY"),
        (["-e", "ghp_" + "madeup01" * 4], "a credential itself"),
        (["--secret", "UNSET@site.test"], "UNSET has no value"),
        (["--secret", "GITHUB_TOKEN"], "NAME@HOST"),
        (["--secret", "GITHUB_TOKEN@*.site.test"], "exact hosts"),
        (["--secret", "GITHUB_TOKEN@site.test", "-e", f"COPY=x{SECRET}"], "the real value"),
        (["--secret", "GITHUB_TOKEN@site.test", "echo", SECRET], "the real value"),
    ],
)
def test_real_values_are_kept_from_the_guest(cordon, options, message):
    said = cordon.refuses(
        "run", "--no-workspace", *options, "true", env={"GITHUB_TOKEN": SECRET}, saying=message
    ).stderr
    assert SECRET not in said and "madeup01" not in said


def test_the_user_can_insist(cordon, sandbox):
    options = {"env": {"GITHUB_TOKEN": SECRET}}
    sandbox.sh("true", "-e", "GITHUB_TOKEN", status=125, **options)
    assert (
        sandbox.sh(
            "printf $GITHUB_TOKEN", "-e", "GITHUB_TOKEN", "--expose", "GITHUB_TOKEN", **options
        ).stdout.decode()
        == SECRET
    )
