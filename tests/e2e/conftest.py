import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import BUILD, Bundle, Cordon


@pytest.fixture(scope="session")
def shared():
    """A folder that other users can enter, unlike pytest's own."""
    folder = Path(tempfile.mkdtemp(prefix="cordon-test-", dir="/var/tmp"))
    folder.chmod(0o755)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def exported_image(shared):
    """The default image, which ./check has built in the user's own state folder."""
    path = shared / "default.image"
    subprocess.run([BUILD / "cordon", "image", "export", path], check=True)
    path.chmod(0o644)
    return path


@pytest.fixture(scope="session")
def installed(shared, exported_image):
    cordon = Cordon(shared / "state", shared)
    cordon("image", "import", exported_image)
    return cordon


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
def ordinary_installation(shared, exported_image):
    home = shared / "user"
    shutil.copytree(BUILD / "libexec", home / "bin/libexec")
    shutil.copy(BUILD / "cordon", home / "bin")
    user = 61234 if os.geteuid() == 0 else None
    if user:
        os.chown(home, user, user)
    cordon = Cordon(home / "state", home, home / "bin/cordon", user=user)
    cordon("image", "import", exported_image)
    return cordon


@pytest.fixture
def ordinary(ordinary_installation):
    """Cordon for a user who is not root."""
    yield from cleared(ordinary_installation)
