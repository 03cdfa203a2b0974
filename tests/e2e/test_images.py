"""The image store. A stand-in for mmdebstrap makes tiny trees; the real one made the default image."""

import io
import os
import subprocess
import tarfile

import pytest
from harness import alive, eventually, read_tree, write_tree

STAND_IN = """#!/bin/sh
echo "$@" >"$HOME/arguments"; echo $$ >"$HOME/pid"; echo "I: installing packages..." >&2
head -c 1024 "$HOME/tree.tar"
while [ -e "$HOME/hold" ]; do sleep 0.05; done
[ ! -e "$HOME/break" ] || { echo "E: Unable to locate package nonsense" >&2; exit 1; }
tail -c +1025 "$HOME/tree.tar"
"""
TREE = {"cordon-kernel.tar": "kernel", "etc/caf\u00e9": os.urandom(10_000), "-first": ""}


@pytest.fixture
def build(imageless, tmp_path):
    tree = write_tree(tmp_path / "tree", TREE)
    (tree / "link").symlink_to("etc")
    os.link(tree / "etc/caf\u00e9", tree / "hard")
    subprocess.run(["tar", "-cf", tmp_path / "tree.tar", "-C", tree, "."], check=True)
    (write_tree(tmp_path / "bin", {"mmdebstrap": STAND_IN}) / "mmdebstrap").chmod(0o755)
    path = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
    return lambda *options: imageless.start("image", "build", *options, env=path)


def finish(process, status=0):
    said = process.communicate()[1].decode()
    assert process.returncode == status, said
    return said


def names(cordon):
    return [image["name"] for image in cordon.json("image", "ls")]


def test_a_built_image_holds_the_tree(imageless, build, tmp_path):
    assert "installing packages..." in finish(build("--name", "extra", "--packages", "jq,g++"))
    assert ",jq,g++ " in (tmp_path / "arguments").read_text()
    (image,) = imageless.json("image", "ls")
    assert (image["name"], image["packages"]) == ("extra", ["jq", "g++"])
    root = imageless.state / "images" / image["id"] / "rootfs.erofs"
    subprocess.run(["fsck.erofs", f"--extract={tmp_path}/extracted", root], check=True)
    assert read_tree(tmp_path / "extracted") == read_tree(tmp_path / "tree", skip=["cordon-kernel.tar"])
    imageless("image", "rm", "extra")
    assert (names(imageless), os.listdir(imageless.state / "images")) == ([], [])


def test_a_package_name_is_no_option(build):
    assert "not the name of a Debian package" in finish(build("--packages", "--hook=x"), 125)


def test_builds_at_the_same_time_leave_one_whole_image(imageless, build, tmp_path):
    (tmp_path / "hold").touch()
    builds = [build() for _ in range(3)]
    eventually(lambda: len(list(imageless.state.glob("drafts/*/rootfs.erofs"))) == 3)
    assert names(imageless) == []
    (tmp_path / "hold").unlink()
    for process in builds:
        finish(process)
    assert (names(imageless), len(os.listdir(imageless.state / "images"))) == (["default"], 1)
    imageless("image", "import", "-", input=imageless("image", "export", "-").stdout)


def test_a_build_that_fails_or_is_killed_leaves_the_old_image(imageless, build, tmp_path):
    finish(build())
    before = imageless.json("image", "ls")
    (tmp_path / "break").touch()
    assert "Unable to locate package nonsense" in finish(build(), 125)
    write_tree(tmp_path, {"hold": "", "pid": ""})
    process = build()
    tool = int(eventually((tmp_path / "pid").read_text))
    process.kill()
    finish(process, -9)
    eventually(lambda: not alive(tool))
    assert imageless.json("image", "ls") == before
    assert not os.listdir(imageless.state / "drafts")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({}, None),
        ({"rootfs.erofs": b"other"}, "does not match its digest"),
        ({"image.json": b'{"version": 2}'}, "needs a newer Cordon"),
        ({"kernel.tar": None}, "not an exported image"),
    ],
)
def test_an_import_is_checked(imageless, build, tmp_path, change, message):
    finish(build())
    (folder,) = (imageless.state / "images").iterdir()
    members = {name: (folder / name).read_bytes() for name in ("image.json", "rootfs.erofs", "kernel.tar")}
    with tarfile.open(tmp_path / "archive", "w") as archive:
        for name, content in (members | change).items():
            member = tarfile.TarInfo(name if content else f"../{name}")
            member.size = len(content or b"")
            archive.addfile(member, io.BytesIO(content))
    said = imageless("image", "import", "--name", "copy", "archive", status=125 if message else 0).stderr
    assert (message or "") in said
    assert names(imageless) == (["default"] if message else ["copy", "default"])


def test_an_image_that_cannot_boot_says_why(imageless, build):
    finish(build())
    imageless.refuses("run", "--no-workspace", "true", saying="cannot make a template")
