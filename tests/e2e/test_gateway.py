"""Git in a guest, through the gateway, against `git http-backend`."""

import base64
import time
from pathlib import Path

import pytest
from approving import held_id
from gateway import COMMIT, FLAW, KEY, Project, predicate_of, refused
from harness import eventually, git, holds, write_tree

pytestmark = pytest.mark.toolchain

NOTHING = "0" * 40


@pytest.fixture
def project(cordon, github, tmp_path):
    return Project(cordon, github, tmp_path)


def test_plain_git_fetches_and_pushes_and_the_credential_stays_out(project, github, cordon, bundle):
    sandbox = project.sandbox()
    git(write_tree(project.checkout, {"later.txt": "later\n"}), "add", ".")
    git(project.checkout, "commit", "-qm", "later")
    git(project.checkout, "push", "-q")
    assert sandbox.text("git pull -q && cat later.txt") == "later"
    assert sandbox.text("git -c protocol.version=0 ls-remote origin main").startswith(
        project.branches["refs/heads/main"]
    )

    # Large enough for git to probe first, and to send it in chunks.
    sandbox.sh(f"git switch -qc topic && head -c 1500000 /dev/urandom >blob && {COMMIT} && git push")
    tip = sandbox.text("git rev-parse HEAD")
    assert project.branches["refs/heads/topic"] == tip
    project.server.git("fsck", "--strict")
    (envelope,) = project.evidence(tip)
    predicate = predicate_of(envelope)
    assert predicate["updates"] == [{"ref": "refs/heads/topic", "old": NOTHING, "new": tip}]
    assert (predicate["repository"], predicate["sandbox"], predicate["approvals"]) == (
        project.server.url,
        sandbox.id,
        [],
    )

    login = base64.b64encode(f"x-access-token:{github.token}".encode())
    seen = sandbox.sh("env; cat .git/config; GIT_TRACE_CURL=1 GIT_TRACE_REDACT=0 git fetch 2>&1").stdout
    assert b"cordon-token" in seen and github.token.encode() not in seen and login not in seen
    cordon.refuses("exec", sandbox.id, "--", "echo", github.token, saying="must stay on the host")
    cordon("rm", sandbox.id, "--out", bundle.path)
    kept = [*bundle.path.iterdir(), *cordon.state.glob("mirrors/*/config")]
    assert not any(holds(path, github.token.encode()) or holds(path, login) for path in kept)
    assert {"fetch", "push", "pushed"} <= {event["type"] for event in bundle.events}
    assert not list(cordon.state.glob("drafts/*"))


def test_ssh_remotes_are_rewritten_and_other_repositories_are_out_of_reach(project, github):
    other = github.repository("acme/widget-secrets", {"plan": "secret\n"})
    sandbox = project.sandbox()
    for url in ("git@github.test:acme/widget.git", "ssh://git@github.test/acme/widget", project.server.url):
        assert sandbox.text(f"git ls-remote {url} main").startswith(project.first)
    sandbox.sh(f"git clone -q {project.server.url} /tmp/copy && test -f /tmp/copy/app.py")
    github.requests.clear()
    assert "cordon: refused github.test" in refused(sandbox, f"git ls-remote {other.url}")
    assert "not the repository" in refused(sandbox, f"git push {other.url} HEAD:topic")
    assert "token" in refused(
        sandbox, "GIT_CONFIG_COUNT=0 git ls-remote http://git.cordon.internal/repository"
    )
    ask = 'curl -s --path-as-is -H "$GIT_CONFIG_VALUE_0" http://git.cordon.internal'
    for path in (
        "/repository/../widget-secrets.git/info/refs?service=git-upload-pack",
        "/repository/HEAD",
        "/api/v3/user",
    ):
        assert "serves only" in sandbox.text(f"{ask}'{path}'")
    assert not github.requests


def test_a_protected_push_needs_a_signature_for_those_very_commits_and_once(
    project, approver, cordon, bundle
):
    sandbox = project.sandbox()
    said = refused(sandbox, f"{COMMIT} && git push")
    request, tip = held_id(said), sandbox.text("git rev-parse HEAD")
    assert "refs/heads/main is protected" in said and "held for approval" in said
    assert held_id(refused(sandbox, "git push")) == request
    shown = cordon("approval", "show", request).stdout.decode()
    assert all(
        part in shown for part in (project.server.url, "refs/heads/main", project.first, tip, sandbox.id)
    )
    approver.grant(request)

    assert held_id(refused(sandbox, f"{COMMIT} && git push")) != request
    assert held_id(refused(sandbox, f"git push origin {tip}:refs/heads/master")) != request
    other = project.sandbox()
    sandbox.sh(f"git push -q origin {tip}:refs/heads/shared")
    assert held_id(refused(other, f"git fetch -q && git push origin {tip}:main")) != request
    assert project.branches["refs/heads/main"] == project.first

    sandbox.sh(f"git push origin {tip}:main")
    assert project.branches["refs/heads/main"] == tip
    project.server.git("update-ref", "refs/heads/main", project.first)
    again = held_id(refused(sandbox, f"git push origin {tip}:main"))
    assert again != request and project.branches["refs/heads/main"] == project.first

    cordon("approval", "deny", again)
    assert "denied" in refused(sandbox, f"git push origin {tip}:main")
    cordon("rm", sandbox.id, "--out", bundle.path)
    (proof,) = cordon.json("verify", bundle.path)["statement"]["predicate"]["approvals"]
    assert (proof["id"], proof["approver"], bundle.result["request"]) == (request, approver.name, again)


def test_tags_force_pushes_deletions_and_mixed_pushes_change_nothing(project):
    sandbox = project.sandbox(git={"protected": ["main", "release/*"]})
    sandbox.sh(
        f"git switch -qc topic && {COMMIT} && git push -q && {COMMIT} && git push -q && git tag -am one v1"
    )
    before = project.server.refs
    for push, reason in (
        ("v1", "is a tag"),
        ("--force HEAD~:topic", "by a force push"),
        (":topic", "would be deleted"),
        ("HEAD:refs/heads/release/1/x", "is protected"),
        ("HEAD:refs/heads/MAIN", "is protected"),
        ("HEAD:refs/heads/fine HEAD:main", "is protected"),
        ("HEAD:refs/notes/commits", "only branches and tags"),
        (f"HEAD:refs/cordon/{project.first}/x", "only branches and tags"),
        ("HEAD:refs/heads/refs/heads/main", "not a plain name"),
        ("-o merge_request.merge HEAD:refs/heads/fine", "does not support push options"),
    ):
        assert reason in refused(sandbox, f"git push origin {push}"), push
    assert project.server.refs == before


def test_granted_tags_force_pushes_and_deletions_go_through(project, approver):
    project.server.git("branch", "stale", "main")
    sandbox = project.sandbox(git={"evidence": False})
    sandbox.sh(f"git switch -qc topic && {COMMIT} && git push -q")
    sandbox.sh("git commit -q --amend -m other && git tag -am one v1")
    for push in ("--force topic v1", ":stale"):
        approver.grant(held_id(refused(sandbox, f"git push origin {push}")))
        sandbox.sh(f"git push origin {push}")
    tag, tip = sandbox.text("git rev-parse v1 HEAD").split()
    assert project.server.refs == {
        "refs/heads/main": project.first,
        "refs/heads/topic": tip,
        "refs/tags/v1": tag,
    }


def test_pushes_are_scanned_commit_by_commit(project, approver):
    sandbox = project.sandbox()
    leak = f"echo token={KEY} >config && {COMMIT} && rm config && {COMMIT}"
    said = refused(sandbox, f"git switch -qc leak && {leak} && git push")
    assert "the scan blocks" in said and "config" in said and KEY not in said
    sandbox.sh(
        "git switch -qc flaw main && cat >view.py && git add . && git commit -qm view", input=FLAW.encode()
    )
    said = refused(sandbox, "git push")
    assert "view.py:6" in said and list(project.server.refs) == ["refs/heads/main"]
    approver.grant(held_id(said))
    sandbox.sh("git push")
    assert predicate_of(*project.evidence(project.branches["refs/heads/flaw"]))["scan"]["verdict"] == "block"


def test_a_fault_that_went_up_under_its_fix_is_still_new(project):
    sandbox = project.sandbox()
    sandbox.sh(f"git switch -qc topic && cat >view.py && {COMMIT} && git tag flaw", input=FLAW.encode())
    sandbox.sh(f"rm view.py && {COMMIT} && git push -q")
    before = project.server.refs
    for script in (
        "git push origin flaw:refs/heads/other",
        "git push origin flaw:refs/heads/main",
        f"git switch -qc later flaw && {COMMIT} && git push",
    ):
        assert "view.py:6" in refused(sandbox, script), script
    assert project.server.refs == before


def test_what_a_branch_of_the_servers_has_at_its_tip_is_not_new(project):
    git(write_tree(project.checkout, {"view.py": FLAW}), "add", ".")
    git(project.checkout, "commit", "-qm", "theirs")
    git(project.checkout, "push", "-q", "origin", "HEAD:theirs")
    project.sandbox().sh(f"git push origin HEAD:copy && {COMMIT} && git push origin HEAD:mine")
    assert {"refs/heads/copy", "refs/heads/mine"} < set(project.branches)


def test_another_name_for_a_branch_is_not_pushed_to(project):
    project.server.git("symbolic-ref", "refs/heads/trunk", "refs/heads/main")
    said = refused(project.sandbox(), f"{COMMIT} && git push origin HEAD:trunk")
    assert "another name for refs/heads/main" in said
    assert project.branches["refs/heads/main"] == project.first


def post_push(sandbox, command, pack):
    """Sends a request that git itself would not. `pack` is a shell command that prints it."""
    line = f"{command}\\0 report-status side-band-64k"
    script = (
        f"(printf '{len(line) + 3:04x}{line}0000'; {pack}) | curl -s --data-binary @- "
        '-H "$GIT_CONFIG_VALUE_0" http://git.cordon.internal/repository/git-receive-pack'
    )
    return sandbox.sh(script).stdout.decode()


def test_a_push_that_lies_is_refused_and_stowaways_stay_behind(project):
    project.server.git("branch", "topic", "main")
    sandbox = project.sandbox(git={"push_size": "64K"})
    tip = sandbox.text(f"{COMMIT} && git rev-parse HEAD")
    tree = sandbox.text("git rev-parse HEAD^{tree}")
    whole = "git rev-list --objects HEAD | git pack-objects -q --stdout"
    before = project.server.refs
    for command, pack, reason in (
        (f"{NOTHING} {tip} refs/heads/topic", whole, "has moved on the server"),
        (
            f"{NOTHING} {tip} refs/heads/new",
            "git rev-parse HEAD | git pack-objects -q --stdout",
            "neither it nor the server",
        ),
        (f"{NOTHING} {tree} refs/heads/new", whole, "no commit"),
        (f"{NOTHING} {tip} refs/heads/new", f"{whole} | head -c 200", "damaged"),
        (f"{NOTHING} {tip} refs/heads/new/../main", whole, "not a plain name"),
        (f"{NOTHING} {tip} refs/heads/new", "head -c 70000 /dev/zero", "git.push_size"),
        (f"{NOTHING} {tip[1:]} refs/heads/new", whole, "malformed"),
    ):
        assert reason in post_push(sandbox, command, pack), reason
    assert project.server.refs == before

    stowaway = sandbox.text(f"echo {KEY} | git hash-object -w --stdin")
    pack = f"(git rev-list --objects HEAD; echo {stowaway}) | git pack-objects -q --stdout"
    assert "ok refs/heads/new" in post_push(sandbox, f"{NOTHING} {tip} refs/heads/new", pack)
    stored = project.server.git("cat-file", "--batch-all-objects", "--batch-check")
    assert tip in stored and stowaway not in stored


def test_wait_blocks_until_the_decision(project, approver, cordon, bundle):
    arguments = [
        *project.options(),
        "--wait",
        "--out",
        bundle.path,
        "--",
        "sh",
        "-c",
        f"{COMMIT} && git push",
    ]
    with cordon.start("run", *arguments, env=project.github.env) as process:
        approver.grant(
            held_id(next(line for line in map(bytes.decode, process.stderr) if "approval grant" in line))
        )
        said = process.stderr.read()
    assert process.returncode == 0, said
    assert project.branches["refs/heads/main"] != project.first and bundle.result["request"] is None


def test_the_servers_refusal_is_shown_without_the_credential(project, github):
    hook = write_tree(
        project.server.path, {"hooks/pre-receive": f"#!/bin/sh\necho frozen\necho {github.token}\nexit 1\n"}
    )
    (hook / "hooks/pre-receive").chmod(0o755)
    sandbox = project.sandbox()
    said = refused(sandbox, f"{COMMIT} && git push origin HEAD:topic")
    assert "the server says: frozen" in said and "hook declined" in said and github.token not in said
    assert "git.evidence" not in said
    github.fail(500, github.token, at="info/refs")
    said = refused(sandbox, "git fetch")
    assert "status 500" in said and github.token not in said
    del github.tokens[github.token]
    assert "may not do this" in refused(sandbox, "git fetch")


def test_an_app_mints_one_token_for_that_repository(project, github, cordon):
    sandbox = cordon.create(*project.options(git=github.app()))
    sandbox.sh(f"git fetch && {COMMIT} && git push origin HEAD:topic")
    (token,) = github.minted
    assert token.repositories == ["acme/widget"] and "workflows" not in token.permissions
    assert "refs/heads/topic" in project.branches


def test_the_token_ends_with_its_lifetime_and_with_a_quarantine(project, approver, cordon):
    brief = project.sandbox(secrets={"lifetime": 1})
    time.sleep(1)
    assert "has expired" in refused(brief, "git fetch")

    sandbox = project.sandbox("--wait")
    sandbox.sh(f"{COMMIT} && git push", "-d")
    request = eventually(lambda: [event["request"] for event in sandbox.events() if event["type"] == "push"])[
        0
    ]
    assert "gateway" in sandbox.processes()
    cordon("quarantine", "start", sandbox.id, status=None)
    assert "gateway" not in sandbox.processes()
    approver.grant(request, status=None)
    assert project.branches == {"refs/heads/main": project.first}


def test_the_servers_hook_takes_what_the_gateway_sends_and_nothing_else(project, approver, cordon, tmp_path):
    (tmp_path / "host.pem").write_bytes(cordon("key", "show").stdout)
    check = f"{cordon.program} verify-push --repo {project.server.url}"
    check += f" --key {tmp_path}/host.pem --approvers {approver.list}"
    write_tree(project.server.path, {"hooks/pre-receive": f"#!/bin/sh\nHOME={tmp_path} exec {check}\n"})
    (project.server.path / "hooks/pre-receive").chmod(0o755)
    careless = project.sandbox(git={"protected": []})
    assert "hook declined" in refused(careless, f"{COMMIT} && git push")
    sandbox = project.sandbox()
    approver.grant(held_id(refused(sandbox, f"{COMMIT} && git push")))
    sandbox.sh("git push")
    assert project.branches["refs/heads/main"] == sandbox.text("git rev-parse HEAD")


@pytest.mark.parametrize(
    ("options", "saying"),
    [
        (["--repo", "http://github.test/acme/widget"], "a repository is written"),
        (["--repo", "https://me:made-up-password@github.test/acme/widget"], "holds a login"),
        (["--repo", "https://github.test/acme/../widget"], "must be like OWNER/NAME"),
        (["--repo", "git@github.test:acme/widget", "--deny", "github.test"], "denies the repository's host"),
        (["--repo", "git@github.test:acme/widget", "--secret", "SAME@site.test"], "push past the gateway"),
        (
            ["--repo", "git@github.test:acme/widget", "-e", "SAME", "--expose", "SAME"],
            "must stay on the host",
        ),
    ],
)
def test_what_would_get_round_the_gateway_is_refused_at_the_start(imageless, options, saying):
    env = dict.fromkeys(("CORDON_GIT_TOKEN", "SAME"), "made-up-token")
    done = imageless.refuses("create", "--no-workspace", *options, saying=saying, env=env)
    assert "made-up" not in done.stderr


def test_the_apps_key_is_not_in_the_workspace(imageless, github, tmp_path):
    app, work = github.app(), write_tree(tmp_path / "work", {"a": ""})
    Path(app["app_key_file"]).rename(work / "app.pem")
    Path(app["app_key_file"]).symlink_to(work / "app.pem")
    (tmp_path / "link").symlink_to(work)
    options = [
        "--workspace",
        "link",
        "--repo",
        "git@github.test:acme/widget",
        "--policy",
        github.policy(git=app),
    ]
    imageless.refuses("create", *options, saying="is in the workspace")


def test_a_policy_that_leaves_main_open_says_so(project):
    for branches, warned in (["agent/*"], True), (["agent/*", "main"], False):
        options = project.options(git={"protected": branches})
        done = project.cordon("create", *options, env=project.github.env)
        assert ("covers neither main nor master" in done.stderr) == warned
