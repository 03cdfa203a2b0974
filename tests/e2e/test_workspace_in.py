"""What of the host's folder the guest sees."""

import os
import random
import socket

import pytest
from harness import git, install_warm, make_repository, read_tree, write_tree

STATUS = "git status --porcelain --untracked-files=all"


def inside(cordon, workspace, script, *options):
    done = cordon("run", "--workspace", workspace, *options, "--", "sh", "-c", script)
    return done.stdout.decode(), done.stderr


def files_inside(cordon, workspace, *options):
    names, said = inside(cordon, workspace, "find . -name .git -prune -o ! -type d -printf '%P\\0'", *options)
    return set(filter(None, names.split("\0"))), said


def untidy(folder):
    write_tree(folder, {"changed": "after\n", "untracked": "", "staged": "", "ignored.o": ""})
    (folder / "deleted").unlink()
    (folder / "dangling").symlink_to("/no/such/file")
    git(folder, "add", "staged")
    return folder


FILES = {
    "changed": "before\n",
    "deleted": "x",
    ".gitignore": "*.o\n",
    "tracked.o": "",
    "caf\u00e9 au lait": "",
}


@pytest.mark.parametrize(
    "variant",
    [[], ["update-index", "--index-version", "4"], ["update-index", "--split-index"], ["gc", "--quiet"]],
)
def test_git_status_and_history_match_the_hosts(cordon, tmp_path, variant):
    project = untidy(make_repository(tmp_path / "project", FILES))
    if variant:
        git(project, *variant)
    expected = git(project, *STATUS.split()[1:]) + git(project, "log", "--format=%H") + "/no/such/file\n"
    before = read_tree(project, skip=())
    assert inside(cordon, project, f"{STATUS}; git log --format=%H; readlink dangling")[0] == expected
    assert read_tree(project, skip=()) == before


def test_a_worktree_with_a_submodule_is_a_checkout_like_any(cordon, bundle, tmp_path):
    library = make_repository(tmp_path / "library", {"code": "v1\n", ".gitignore": "*.log\n"})
    main = make_repository(tmp_path / "main", FILES)
    git(main, "submodule", "add", library, "vendor")
    git(main, "commit", "--quiet", "--message", "second")
    git(main, "worktree", "add", "-b", "feature", "../worktree")
    worktree = untidy(tmp_path / "worktree")
    git(worktree, "submodule", "update", "--init")
    expected = git(worktree, *STATUS.split()[1:]) + "feature\nfirst\n"
    script = (
        f"{STATUS}; git branch --show-current; cd vendor; git log --format=%s; echo v2 | tee code a.o >a.log"
    )
    assert inside(cordon, worktree, script, "--out", bundle.path)[0] == expected
    assert bundle.paths == {"vendor/code", "vendor/a.o"}


def test_a_part_of_a_repository_keeps_its_rules_but_not_its_history(cordon, tmp_path):
    project = make_repository(
        tmp_path / "project", {".gitignore": "/part/*.o\n", "part/kept.o": "", "other": ""}
    )
    write_tree(project, {"part/built.o": "", "part/new": ""})
    listing, said = inside(cordon, project / "part", "ls -A")
    assert listing.split() == ["kept.o", "new"]
    assert "git apply --directory=part" in said


def test_a_part_of_a_repository_that_lies_elsewhere_keeps_its_rules(cordon, tmp_path):
    project = write_tree(tmp_path / "project", {".gitignore": "*.db\n", "part/a": "", "part/b.db": ""})
    git(project, "init", "--quiet", "--separate-git-dir", tmp_path / "elsewhere")
    assert files_inside(cordon, project / "part")[0] == {"a"}


def test_a_new_folder_in_a_repository_keeps_its_rules_unless_disowned(cordon, tmp_path):
    project = make_repository(tmp_path / "project", {".gitignore": "*.db\n/own/\n", "rules": "*.log"})
    git(project, "config", "core.excludesFile", "rules")
    write_tree(
        project, {f"{folder}/{name}": "" for folder in ("new", "own") for name in ("a", "b.db", "c.log")}
    )
    assert files_inside(cordon, project / "new")[0] == {"a"}
    assert files_inside(cordon, project / "own")[0] == {"a", "b.db", "c.log"}


def test_the_hosts_git_configuration_stays_out(cordon, tmp_path):
    project = make_repository(tmp_path / "project", {"file": "1"})
    git(project, "remote", "add", "origin", "https://user:made-up-token@forge.test/project")
    git(project, "config", "core.fsmonitor", f"touch {tmp_path}/ran; echo made-up-token")
    write_tree(
        project, {".git/hooks/pre-commit": "made-up-token", ".git/FETCH_HEAD": "made-up-token", "file": "2"}
    )
    git(project, "-c", "core.fsmonitor=", "stash")
    assert (
        inside(cordon, project, "grep -r made-up-token .git; git stash list; git for-each-ref refs/stash")[0]
        == ""
    )
    assert not (tmp_path / "ran").exists()


def test_a_stash_is_mentioned_and_an_include_is_not_followed(cordon, tmp_path):
    project = write_tree(make_repository(tmp_path / "project", {"file": "1"}), {"file": "2"})
    git(project, "stash")
    git(project, "config", "include.path", "pipe")
    os.mkfifo(project / ".git/pipe")
    assert "what you have stashed goes in" in inside(cordon, project, "true")[1]


@pytest.mark.parametrize("trick", ["git file", "link", "nested git file", "objects link", "forged worktree"])
def test_a_workspace_cannot_borrow_another_repository(cordon, tmp_path, trick):
    private = make_repository(tmp_path / "private", {"secret": "made up"})
    blob = git(private, "rev-parse", "HEAD:secret").strip()
    project = write_tree(tmp_path / "project", {"file": ""})
    if trick == "link":
        (project / ".git").symlink_to(private / ".git")
    elif trick == "objects link":
        git(project, "init", "--quiet")
        (project / ".git/objects" / blob[:2]).symlink_to(private / ".git/objects" / blob[:2])
    elif trick == "forged worktree":
        forged = {
            "gitdir": f"{project}/.git\n",
            "commondir": f"{private}/.git\n",
            "HEAD": "ref: refs/heads/main\n",
        }
        write_tree(write_tree(project, {".git": "gitdir: worktrees/x\n"}) / "worktrees/x", forged)
    else:
        write_tree(project, {".git" if trick == "git file" else "nested/.git": f"gitdir: {private}/.git\n"})
    assert inside(cordon, project, f"ls file; find . -name {blob[2:]}")[0] == "file\n"


def test_secrets_stay_out_and_are_named_unless_included(cordon, bundle, tmp_path):
    project = make_repository(tmp_path / "project", {"tracked/.env": "", ".gitignore": "cache/\n"})
    secrets = {
        ".env": "A=1",
        "deploy/id_rsa": "",
        "tls.pem": "-----BEGIN PRIVATE KEY-----",
        ".aws/config": "",
    }
    secrets |= {".bare/HEAD": "", ".bare/config": ""}
    harmless = {".env.example": "", "ca.pem": "-----BEGIN CERTIFICATE-----"}
    write_tree(project, secrets | harmless | {"cache/wanted": "", "cache/other": ""})
    always = {"tracked/.env", ".gitignore", *harmless}
    names, said = files_inside(cordon, project, "--out", bundle.path)
    assert names == always
    assert ".aws, .bare, .env, deploy/id_rsa, tls.pem" in said
    assert bundle.result["workspace"]["withheld"] == [".aws", ".bare", ".env", "deploy/id_rsa", "tls.pem"]
    names, said = files_inside(
        cordon, project, "--include", "./.env", "--include", "cache/wanted", "--include", "typo"
    )
    assert names == always | {".env", "cache/wanted"}
    assert "--include typo matches nothing" in said


def test_secrets_stay_out_beside_a_tracked_file_and_by_their_place(cordon, tmp_path):
    project = make_repository(tmp_path / "project", {".kube/.gitkeep": ""})
    secrets = [".codex/auth.json", ".config/gh/hosts.yml", ".docker/config.json", ".kube/config"]
    write_tree(project, dict.fromkeys([*secrets, ".docker/Dockerfile"], ""))
    names, said = files_inside(cordon, project)
    assert names == {".kube/.gitkeep", ".docker/Dockerfile"} and ", ".join(secrets) in said
    assert files_inside(cordon, project / ".docker")[0] == {"Dockerfile"}


def test_sockets_pipes_and_cordons_own_state_stay_out(cordon, tmp_path):
    project = write_tree(tmp_path / "project", {"file": ""})
    os.mkfifo(project / "pipe")
    install_warm(project / "state", cordon.state)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(project / "docker.sock"))
        done = cordon("run", "ls", cwd=project, env={"CORDON_HOME": "state"})
    assert done.stdout.split() == [b"file"]


def test_ignore_rules_agree_with_git(cordon, tmp_path):
    rng = random.Random(2)
    names = ["a", "b", "ab", "a.o", "b c", "#d", "!e"]
    parts = [*names[:5], "*", "**", "a*", "?", "[ab]", "[!a]*", "*.o", "\\#d", "\\!e", "b\\ c"]
    project = make_repository(tmp_path / "project", {"tracked": ""})

    def rule():
        pattern = "/".join(rng.choices(parts, k=rng.choice([1, 1, 2, 3])))
        return rng.choice(["", "", "!", "/", "!/"]) + pattern + rng.choice(["", "", "/", " ", "\r"])

    def grow(folder, depth):
        folder.mkdir()
        if depth == 0 or rng.random() < 0.3:
            (folder / ".gitignore").write_bytes("\n".join(rule() for _ in range(4)).encode())
        for name in rng.sample(names, 4):
            if depth < 3 and rng.random() < 0.5:
                grow(folder / name, depth + 1)
            else:
                (folder / name).touch()

    for number in range(120):
        grow(project / f"case{number}", 0)
    write_tree(tmp_path, {".config/git/ignore": "case1\n", "project/.git/info/exclude": "case2\n"})
    options = ["-c", f"core.excludesFile={tmp_path}/.config/git/ignore"]
    expected = set(filter(None, git(project, *options, "ls-files", "-coz", "--exclude-standard").split("\0")))
    assert 1000 < len(expected) < len(read_tree(project)) - 1000
    assert files_inside(cordon, project)[0] == expected
