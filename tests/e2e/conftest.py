import dataclasses
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import BUILD, Bundle, Cordon, link_or_copy


@pytest.fixture(scope="session")
def shared():
    """A folder that other users can enter, unlike pytest's own."""
    folder = Path(tempfile.mkdtemp(prefix="cordon-test-", dir=os.environ.get("TMPDIR", "/var/tmp")))
    folder.chmod(0o755)
    yield folder
    shutil.rmtree(folder)


def install_image(state):
    """The default image, which ./check has built in the user's own state folder."""
    own = Path(os.environ.get("XDG_STATE_HOME", Path.home() / ".local/state"), "cordon")
    own = Path(os.environ.get("CORDON_HOME", own))
    image = os.readlink(own / "image-names/default")
    shutil.copytree(own / "images" / image, state / "images" / image, copy_function=link_or_copy)
    (state / "image-names").mkdir()
    (state / "image-names/default").symlink_to(image)
    return state


@pytest.fixture(scope="session")
def installed(shared):
    return Cordon(install_image(shared / "state"), shared)


def cleared(cordon):
    yield cordon
    for sandbox in cordon.sandboxes():
        cordon("rm", "--force", sandbox.id, status=None)


@pytest.fixture
def cordon(installed, tmp_path):
    """Runs in the test's own folder. All tests share one image and its templates."""
    yield from cleared(Cordon(installed.state, tmp_path))


@pytest.fixture
def imageless(tmp_path):
    return Cordon(tmp_path / "state", tmp_path)


@pytest.fixture
def sandbox(cordon):
    return cordon.create("--no-workspace")


@pytest.fixture
def bundle(tmp_path):
    return Bundle(tmp_path / "bundle")


@pytest.fixture(scope="session")
def ordinary_installation(shared):
    home = shared / "user"
    shutil.copytree(BUILD / "libexec", home / "bin/libexec")
    shutil.copy(BUILD / "cordon", home / "bin")
    user = 61234 if os.geteuid() == 0 else None
    if user:
        # Copies, since a change of owner would reach the originals through links.
        shutil.copytree(install_image(shared / "linked"), home / "state", symlinks=True)
        subprocess.run(["chown", "-R", f"{user}:{user}", home], check=True)
    else:
        install_image(home / "state")
    return Cordon(home / "state", home, home / "bin/cordon", user=user)


@pytest.fixture
def ordinary(ordinary_installation):
    """Cordon for a user who is not root."""
    yield from cleared(ordinary_installation)


@pytest.fixture
def wrapped():
    """Makes a Cordon that sees the host as bubblewrap's options change it."""
    bubblewrap = ["bwrap", "--dev-bind", "/", "/", "--unshare-user"]

    def wrap(cordon, *options):
        if subprocess.run([*bubblewrap, "true"], user=cordon.user).returncode != 0:
            pytest.skip("changing what the product sees of the host needs user namespaces")
        return dataclasses.replace(cordon, wrapper=[*bubblewrap, *options])

    return wrap
