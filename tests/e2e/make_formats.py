"""Makes a fixture of everything that Cordon stores, for test_formats.py.

Run it as root for each release that changes a format, and never for a folder that exists:
    build/venv/bin/python tests/e2e/make_formats.py tests/formats/NUMBER
"""

import io
import json
import os
import shutil
import signal
import sys
import tarfile
from pathlib import Path

from agents import PAYLOAD, POISON, ClaudeCode
from approving import Approver, held_id
from harness import BUILD, Cordon, alive, eventually, install_image, make_repository, write_tree
from serving import Served
from test_advisories import bring, record
from test_apply import at_rename

# Records name their folder and their host, so both are neutral ones.
PLACE = Path("/var/tmp/cordon-formats")
NAMED = ["unshare", "--uts", "sh", "-ec", 'hostname host.example; exec "$@"', "-"]
BEFORE = {"a.txt": "old\n", "gone.txt": "gone\n"}
AFTER = {"a.txt": "new\n", "b.txt": "approved\n"}
HIDDEN = ["-e", "MADE_UP_TOKEN=made-up-0123456789abcdefXYZ", "--expose", "MADE_UP_TOKEN"]
SESSION = "00000000-0000-4000-8000-000000000000"
POLICY = """version: 1
limits: {memory: 256M, timeout: 30m}
network: {presets: [], allow: ["GET api.example/v1"]}
scan: {rules: [rules.yaml]}
alerts: {syslog: /var/tmp/cordon-formats/syslog}
"""
RULES = """version: 1
languages: python
sinks:
  - {names: warehouse.run, rule: command-injection, argument: 0}
"""
STORED = "advisories approvals approvers bundles conversations journals keys outbox quarantine"
STORED += " requests.key retention.json tokens uploads webhook.key"
# Where no test would have them salvaged, or taken for its own.
APART = {"node": "bundles keys node.json quarantine sandboxes undelivered", "builder": "image-names images"}


def archive_of(files):
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return output.getvalue()


def make_bundle(cordon, project):
    """With steps, an approval, and a key that has been replaced since."""
    approver = Approver(cordon, PLACE)
    sandbox = cordon.create(
        "--policy", "policy.yaml", "--workspace", project, "--name", "worked", "--artifact", "b.txt"
    )
    sandbox.sh("echo new >a.txt; rm gone.txt")
    cordon("taint", "add", sandbox.id, "-", input=POISON.encode())
    script = f"echo approved >b.txt; {PAYLOAD}; true"
    approver.grant(held_id(sandbox.sh(script, *HIDDEN, status=122).stderr))
    sandbox.sh(script, *HIDDEN)
    sandbox.sh("git -c user.name=Agent -c user.email=agent@cordon.test commit -qam work")
    cordon("rm", sandbox.id)
    cordon("key", "rotate")
    killer = Cordon(cordon.state, project, wrapper=at_rename(4, "signal=KILL"))
    killer("apply", cordon.state / "bundles" / sandbox.id, status=-9)


def make_incident(cordon):
    """With an alert that waits. The first one's dump leaves no room for the second's, which is kept."""
    cordon("retention", "set", "--age", "0", "--size", "1M")
    for name in ("first", "tripped"):
        shutil.rmtree(cordon.state / "outbox", ignore_errors=True)
        options = ["--no-workspace", "--policy", "policy.yaml", "--name", name, "--out", name]
        cordon("run", *options, "cat", "/etc/hosts", status=123)
    cordon("quarantine", "rm", "first")
    cordon("retention", "set", "--size", "5G")


def make_upload(cordon):
    """It is made to last, so that a test can use it."""
    server = Served(cordon)
    server.request("POST", "/cordon/v1/workspaces", archive_of({"up.txt": b"uploaded\n"}), status=201)
    server.stop()
    (PLACE / "token").write_text(server.token)
    (path,) = cordon.state.glob("uploads/*/upload.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"expires": "2999-01-01T00:00:00.000Z"}))


def make_fleet(cordon):
    """A node that was killed, with a bundle, a closed incident, a lost sandbox and one that still ran."""
    node = Cordon(PLACE / "node", PLACE, wrapper=NAMED)
    install_image(node.state)
    (PLACE / "fleet").mkdir()
    (PLACE / "fleet/tokens").symlink_to("../state/tokens")
    (node.state / "tokens").symlink_to(cordon.state / "tokens")
    # It leaves no room for a dump.
    write_tree(node.state / "quarantine/node-000000000000", {"memory.elf": os.urandom(2 << 20)})
    node("retention", "set", "--size", "1M")
    server = Served(node, "--node", "node", "--fleet", PLACE / "fleet", "--policy", "policy.yaml")
    server.token = (PLACE / "token").read_text()
    made = {
        name: server.request("POST", "/sandboxes", {}, status=201).json
        for name in ("finished", "quarantined", "lost", "running")
    }
    ids = {name: sandbox["sandboxID"] for name, sandbox in made.items()}
    server.request("POST", f"/cordon/v1/sandboxes/{ids['quarantined']}/quarantine", {}, status=200)
    node("quarantine", "close", ids["quarantined"])
    for name in "finished", "quarantined":
        server.request("POST", f"/cordon/v1/sandboxes/{ids[name]}/finish", status=200)
    supervisors = {sandbox.id: sandbox.record["pid"] for sandbox in node.sandboxes()}
    os.kill(supervisors[ids["lost"]], signal.SIGKILL)
    eventually(lambda: node("ls") and list(PLACE.glob("fleet/lost/*")))
    (PLACE / "node.pem").write_bytes(node("key", "show").stdout)
    server.stop()
    os.kill(supervisors[ids["running"]], signal.SIGKILL)
    eventually(lambda: not alive(supervisors[ids["running"]]))
    shutil.rmtree(node.state / "quarantine/node-000000000000")
    for leftover in node.state.glob("sandboxes/*/*"):
        if leftover.is_socket():
            leftover.unlink()
    access = made["running"]["envdAccessToken"]
    (PLACE / "sandboxes.json").write_text(json.dumps(ids | {"access": access}, indent=2))


def make_image():
    """Of one file. A stand-in for mmdebstrap keeps anybody else's software out of it."""
    (PLACE / "tree.tar").write_bytes(
        archive_of({"./cordon-kernel.tar": b"kernel", "./note": b"in the image\n"})
    )
    tool = write_tree(PLACE / "bin", {"mmdebstrap": f"#!/bin/sh\ncat {PLACE}/tree.tar\n"}) / "mmdebstrap"
    tool.chmod(0o755)
    builder = Cordon(PLACE / "builder", PLACE)
    builder(
        "image",
        "build",
        "tiny",
        "--mirror",
        "http://mirror.example/debian",
        env={"PATH": f"{PLACE}/bin:/usr/bin"},
    )
    builder("image", "export", "--name", "tiny", "tiny.image")


def main(target):
    target.mkdir()
    PLACE.mkdir()
    write_tree(PLACE, {"policy.yaml": POLICY, "rules.yaml": RULES})
    install_image(PLACE / "state")
    cordon = Cordon(PLACE / "state", PLACE, wrapper=NAMED)
    project = make_repository(PLACE / "project", BEFORE)
    agent = ClaudeCode(Cordon(cordon.state, PLACE), project).install()
    agent.session = SESSION
    agent.start(), agent.reads(POISON)
    make_bundle(cordon, project)
    make_incident(cordon)
    make_upload(cordon)
    make_fleet(cordon)
    make_image()
    write_tree(PLACE, {"webhook.yaml": "alerts: {webhook: 'https://alerts.example/'}"})
    cordon("run", "--no-workspace", "--policy", "webhook.yaml", "--out", "keyed", "true")
    bring(cordon, record("MADE-UP-1"))
    shutil.rmtree(project / ".git")
    (cordon.state / "outbox/.reserve").unlink(missing_ok=True)
    settings = (PLACE / agent.settings).read_text().replace(str(BUILD), str(PLACE))
    (target / "claude-settings.json").write_text(settings)
    for name in "policy.yaml rules.yaml token tiny.image project fleet node.pem sandboxes.json".split():  # noqa: SIM905
        shutil.move(PLACE / name, target / name)
    for folder, names in ({"state": STORED} | APART).items():
        (target / folder).mkdir()
        for name in names.split():
            shutil.move(PLACE / folder / name, target / folder / name)
        print(f"left out of {folder}:", *sorted(os.listdir(PLACE / folder)))
    shutil.rmtree(PLACE)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
