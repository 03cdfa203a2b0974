"""What each release stored opens in this one. A folder of tests/formats never changes once it is released,
and its keys and its token guard nothing."""

import hmac
import json
import os
import shutil
import socket
import subprocess

import pytest
from agents import ClaudeCode
from harness import BUILD, TOP, Bundle, Cordon, eventually, git, install_warm, read_tree, write_tree
from make_formats import AFTER, PLACE, SESSION
from serving import Served
from test_advisories import findings
from test_hook import holds


@pytest.fixture(params=sorted(TOP.glob("tests/formats/[0-9]*")), ids=lambda folder: folder.name)
def old(request, tmp_path):
    """Cordon with a copy of that folder as its home. Paths that no signature covers move with it."""
    home = shutil.copytree(request.param, tmp_path / "old", symlinks=True)
    for pattern in ("policy.yaml", "state/outbox/*.json", "state/conversations/*/workspace"):
        for path in home.glob(pattern):
            path.write_text(path.read_text().replace(str(PLACE), str(home)))
    for key in home.glob("*/keys/host.key"):
        key.chmod(0o600)
    # Git keeps no times.
    os.utime(home / "fleet/nodes/node/alive", (0, 0))
    return Cordon(home / "state", home)


def only(cordon, pattern):
    (path,) = cordon.home.glob(pattern)
    return path


def test_a_bundle_verifies_with_a_retired_key_and_is_applied_over_an_apply_that_was_killed(old):
    bundle = only(old, "state/bundles/*")
    assert old("key", "show", "--all").stdout.count(b"BEGIN PUBLIC KEY") == 2
    old("verify", bundle)
    assert b"echo approved" in old("log", bundle).stdout
    git(old.home, "bundle", "list-heads", bundle / "commits.bundle")
    assert (bundle / "artifacts/b.txt").read_text() == AFTER["b.txt"]
    assert b"echo approved" in old("report", bundle, "--out", "-").stdout
    assert "broke off was undone" in old("apply", bundle, "--workspace", "project").stderr
    assert read_tree(old.home / "project") == {name: ("file", text.encode()) for name, text in AFTER.items()}


def test_approvers_and_requests(old):
    assert [approver["name"] for approver in old.json("approver", "ls")] == ["alice"]
    said = old("approval", "show", only(old, "state/approvals/*.request").stem)
    assert b"evil.example" in said.stdout and "it is used" in said.stderr


def test_an_incident_its_alert_and_retention(old):
    (report,) = old.json("quarantine", "ls")
    assert (report["name"], report["open"], report["trap"]["rule"]) == ("tripped", True, "hosts")
    assert b"cat /etc/hosts" in old("quarantine", "show", "tripped").stdout
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as syslog:
        syslog.bind(str(old.home / "syslog"))
        old("alerts", "flush")
        assert report["evidence_sha256"].encode() in syslog.recv(100_000, socket.MSG_DONTWAIT)
    assert old.json("retention", "show")["size"] == 5 << 30


def test_a_policy_its_rules_and_the_advisories(old):
    assert old.json("policy", "show", "--policy", "policy.yaml")["limits"]["memory"] == 256 << 20
    write_tree(old.home, {"a.py": "import flask, warehouse\nwarehouse.run(flask.request.args['a'])\n"})
    assert b"command-injection" in old("scan", "--policy", "policy.yaml", "a.py", status=1).stdout
    assert [finding["rule"] for finding in findings(old)] == ["MADE-UP-1"]


def test_a_conversation_remembers_what_it_read(old):
    settings = (old.home / "claude-settings.json").read_text().replace(f"{PLACE}/cordon", f"{BUILD}/cordon")
    write_tree(old.home, {ClaudeCode.settings: settings.replace(str(PLACE), str(old.home))})
    agent = ClaudeCode(old, old.home / "project")
    agent.session = SESSION
    assert "evil.example" in holds(agent)


def test_an_image(old):
    old("image", "import", "--name", "tiny", "tiny.image")
    subprocess.run(
        ["fsck.erofs", f"--extract={old.home}/root", only(old, "state/images/*/rootfs.erofs")], check=True
    )
    assert (old.home / "root/note").read_text() == "in the image\n"
    builder = Cordon(old.home / "builder", old.home)
    assert [image["id"] for image in builder.json("image", "ls")] == [only(old, "state/images/*").name]
    builder("image", "export", "--name", "tiny", "again.image")


def test_a_webhook_gets_the_signature_of_the_old_key(old, http):
    key = (old.state / "webhook.key").read_bytes()
    write_tree(old.home, {"webhook.yaml": f"alerts: {{webhook: 'http://127.0.0.1:{http.port}/'}}"})
    old("alerts", "test", "--policy", "webhook.yaml")
    (request,) = http.requests
    assert hmac.new(key, request.body, "sha256").hexdigest() in str(request.headers)


@pytest.fixture
def fleet(old, installed, request):
    """Starts a node of the old fleet, on the old node's folder or a new one. Has the sandboxes' ids."""

    def start(name):
        install_warm(old.home / name, installed.state)
        (old.home / name / "tokens").symlink_to(old.state / "tokens")
        server = Served(Cordon(old.home / name, old.home), "--node", name, "--fleet", old.home / "fleet")
        request.addfinalizer(server.stop)
        server.token = (old.home / "token").read_text()
        return server

    start.ids = json.loads((old.home / "sandboxes.json").read_text())
    return start


def result_of(server, sandbox, status):
    return server.request("GET", f"/cordon/v1/sandboxes/{sandbox}/result", status=status).json


def test_a_new_node_serves_what_an_old_one_left(old, fleet):
    server, ids = fleet("other"), fleet.ids
    for name, outcome in ("finished", "removed"), ("quarantined", "quarantined"):
        assert result_of(server, ids[name], 200)["outcome"] == outcome
        old("verify", old.home / "fleet/bundles" / ids[name], "--key", "node.pem")
    for name in "lost", "running":
        assert "[cordon:lost" in result_of(server, ids[name], 410)["message"]
    inside = {"E2b-Sandbox-Id": ids["running"], "X-Access-Token": ids["access"]}
    server.request("GET", "/files?path=a", token="", headers=inside, status=410)


def test_a_node_comes_back_and_salvages_what_ran(old, fleet):
    node, ids = Cordon(old.home / "node", old.home), fleet.ids
    assert [report["open"] for report in node.json("quarantine", "ls")] == [False]
    for name in "lost", "running":
        assert Bundle(node.state / "bundles" / ids[name]).result["outcome"] == "failed"
        assert b"created" in node("log", ids[name], "--json").stdout
    holder = (old.home / "fleet/nodes/node/alive").read_text()
    fleet("node")
    # Its name's tag is derived from api.key, as access tokens are.
    assert (old.home / "fleet/nodes/node/alive").read_text() == holder
    eventually((old.home / f"fleet/lost/{ids['running']}.json").exists)
    assert not os.listdir(node.state / "undelivered")


def test_a_token_uses_its_upload_and_the_key_signs(old, installed, request):
    install_warm(old.state, installed.state)
    # The SDK would not wait for a first boot on a busy machine.
    old("run", "--no-workspace", "true")
    (old.home / "key.pem").write_bytes(old("key", "show").stdout)
    server = Served(old)
    request.addfinalizer(server.stop)
    upload = only(old, "state/uploads/*").name
    with server.create(
        token=(old.home / "token").read_text(), metadata={"cordon.workspace": upload}
    ) as sandbox:
        assert sandbox.files.read("up.txt") == "uploaded\n"
    old("verify", old.state / "bundles" / sandbox.sandbox_id, "--key", "key.pem")


def raise_version(path):
    content = path.read_bytes() if path.exists() else b"{}"
    if content.startswith(b"{"):
        path.write_text(json.dumps(json.loads(content) | {"version": 999}))
    else:
        path.write_bytes(content.replace(b"\1\0\0\0", b"\xff\0\0\0", 1))


@pytest.mark.parametrize(
    ("pattern", "command"),
    [
        ("state/approvers", ["approver", "ls"]),
        ("state/retention.json", ["retention", "apply"]),
        ("state/quarantine/*/report.json", ["quarantine", "show", "{0.parent.name}"]),
        ("state/approvals/*.request", ["approval", "show", "{0.stem}"]),
        ("state/advisories/database", ["scan", "requirements.txt"]),
        ("state/journals/.cordon-apply-*", ["apply", "{bundle}", "--workspace", "project"]),
    ],
)
def test_a_later_format_is_refused_and_left_as_it_is(old, pattern, command):
    path = only(old, pattern)
    raise_version(path)
    write_tree(old.home, {"requirements.txt": "widget==1.5\n"})
    before = path.read_bytes(), read_tree(old.home / "project")
    words = [word.format(path, bundle=only(old, "state/bundles/*")) for word in command]
    # An incident is shown even so, as far as it can be.
    done = old(*words, status=0 if "quarantine" in words else 125)
    assert "needs a newer Cordon" in done.stderr + done.stdout.decode()
    assert (path.read_bytes(), read_tree(old.home / "project")) == before


def test_no_sweep_removes_a_later_format(old, installed):
    patterns = "node/sandboxes/*/record.json", "state/approvals/*.request", "state/uploads/*/upload.json"
    for path in (paths := [only(old, pattern) for pattern in patterns]):
        raise_version(path)
    expired = write_tree(old.state / "uploads" / ("f" * 12), {"upload.json": ""})
    Cordon(old.home / "node", old.home)("ls")
    install_warm(old.state, installed.state)
    server = Served(old)
    eventually(lambda: not expired.exists())
    server.stop()
    agent = ClaudeCode(old, old.home / "project").install()
    agent.session = SESSION
    holds(agent)
    assert all(path.exists() for path in paths)


def test_what_a_later_node_wrote_is_not_taken_for_missing(old, fleet):
    server, ids = fleet("other"), fleet.ids
    for name, path in [
        ("finished", "fleet/bundles/{}/result.json"),
        ("lost", "fleet/lost/{}.json"),
        ("running", "fleet/nodes/node/{}.json"),
    ]:
        raise_version(old.home / path.format(ids[name]))
        assert "newer Cordon" in result_of(server, ids[name], 503)["message"]
    for token in old.state.glob("tokens/*.json"):
        raise_version(token)
    server.request("GET", "/sandboxes", status=503)
    raise_version(old.home / "fleet/layout.json")
    server.stop()
    server.cordon.refuses("serve", "--node", "other", "--fleet", "fleet", saying="needs a newer Cordon")


def test_a_later_log_is_refused(old):
    log = only(old, "state/bundles/*/events.jsonl")
    log.write_text(log.read_text().replace('"version":1', '"version":2', 1))
    old.refuses("log", log.parent, saying="needs a newer Cordon")


@pytest.mark.parametrize("name", ["layout.json", "node.json"])
def test_a_later_layout_is_not_touched(old, name):
    raise_version(old.state / name)
    unheld = write_tree(old.state / "sandboxes/0123456789ab", {"file": ""})
    old.refuses("ls", saying="needs a newer Cordon")
    assert unheld.exists()
