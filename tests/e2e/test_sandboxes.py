"""Sandboxes that stay: create, ls, cp, diff and rm."""

import os
import pty

import pytest
from harness import alive, eventually, make_repository, read_tree, write_tree


@pytest.mark.smoke
def test_a_sandbox_keeps_its_state_until_it_is_removed(cordon, bundle, tmp_path):
    workspace = make_repository(tmp_path / "project", {"file": "old\n"})
    identity = cordon("create", "--workspace", workspace, "--name", "mine").stdout.decode().strip()
    (sandbox,) = cordon.sandboxes()
    assert (sandbox.id, sandbox.record["state"]) == (identity, "running")
    assert b"mine" in cordon("ls").stdout
    cordon.refuses("create", "--no-workspace", "--name", "mine", saying="already is a sandbox named mine")

    assert cordon("diff", "mine").stdout == b""
    cordon("exec", "mine", "sh", "-c", "echo new >file")
    patch = cordon("diff", "mine").stdout
    assert b"-old\n+new\n" in patch
    processes = sandbox.processes()
    cordon("rm", "mine", "--out", bundle.path)
    assert (bundle.patch.read_bytes(), bundle.result["outcome"]) == (patch, "removed")
    assert not alive(processes["vmm"])
    assert cordon.sandboxes() == []


def test_a_lifetime_ends_a_sandbox_with_its_bundle(cordon, bundle):
    sandbox = cordon.create("--no-workspace", "--timeout", "5", "--out", bundle.path)
    sandbox.sh("echo kept >file; sleep 600", status=124)
    eventually(lambda: not cordon.sandboxes())
    assert (bundle.result["outcome"], bundle.paths) == ("timed_out", {"file"})


def test_rm_keeps_a_sandbox_whose_bundle_has_no_place(cordon, sandbox, tmp_path):
    taken = write_tree(tmp_path / "taken", {"mine": "precious"})
    cordon.refuses("rm", sandbox.id, "--out", taken, saying="is not empty")
    assert read_tree(taken) == {"mine": ("file", b"precious")}
    assert sandbox.text("echo alive") == "alive"


def test_cp_carries_trees_both_ways(cordon, sandbox, tmp_path):
    tree = write_tree(
        tmp_path / "tree", {"a b": os.urandom(300_000), "sub/run": "#!/bin/sh\n", "sub/empty": ""}
    )
    (tree / "sub/run").chmod(0o755)
    (tree / "sub/link").symlink_to("../a b")
    cordon("cp", tree, f"{sandbox.id}:/tmp")
    cordon("cp", tree / "sub/run", f"{sandbox.id}:renamed")
    assert sandbox.text("stat -c %U:%a /workspace/renamed") == "agent:755"
    cordon("cp", f"{sandbox.id}:/tmp/tree", "back")
    assert read_tree(tmp_path / "back") == read_tree(tree)
    write_tree(tmp_path / "back", {"sub/run": "stale", "sub/mine": "stays"})
    cordon("cp", f"{sandbox.id}:/tmp/tree/sub", "back")
    assert read_tree(tmp_path / "back").items() >= {"sub/mine": ("file", b"stays")}.items()
    assert (tmp_path / "back/sub/run").read_text() == "#!/bin/sh\n"


def test_cp_has_only_the_workloads_rights(cordon, sandbox, tmp_path):
    write_tree(tmp_path, {"file": "text"})
    cordon.refuses("cp", "file", f"{sandbox.id}:/etc/passwd", saying="Permission denied")
    cordon.refuses("cp", f"{sandbox.id}:/etc/shadow", "file", saying="Permission denied")
    cordon.refuses("cp", f"{sandbox.id}:/absent", "file", saying="No such file")
    assert read_tree(tmp_path) == {"file": ("file", b"text")}


def test_cp_brings_out_no_repository_and_no_way_out(cordon, sandbox, tmp_path):
    sandbox.sh(
        "git init -q; echo x >f; ln -s /etc/passwd a; ln -s ../up b; ln -s . c; ln -s c/.. d; mkfifo p"
    )
    done = cordon("cp", f"{sandbox.id}:/workspace", "copy")
    assert sorted(os.listdir(tmp_path / "copy")) == ["c", "f"]
    assert done.stderr.count("did not copy") == 5
    cordon.refuses("cp", f"{sandbox.id}:.git/", "copy", saying="will not make .git")


def test_cp_keeps_modes_and_admits_a_partial_copy(cordon, sandbox, tmp_path):
    sandbox.sh("umask 077; echo 1 >private; echo 2 >locked; chmod 0 locked")
    cordon.refuses("cp", f"{sandbox.id}:.", "copy", saying="only a part")
    assert (tmp_path / "copy/private").stat().st_mode & 0o777 == 0o600
    os.mkfifo(tmp_path / "pipe")
    cordon.refuses("cp", f"{sandbox.id}:private", "pipe", saying="cannot replace pipe")


def test_diff_cannot_steer_a_terminal(cordon, sandbox):
    sandbox.sh(r"printf 'a\033[2Jb\n' >file")
    master, terminal = pty.openpty()
    cordon("diff", sandbox.id, stdout=terminal)
    shown = os.read(master, 10_000)
    assert rb"+a\x1b[2Jb" in shown
    assert b"\x1b" not in shown
    os.close(master)
    os.close(terminal)
