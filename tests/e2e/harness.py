"""Driving the built product as a user would."""

import json
import os
import shutil
import stat
import subprocess
import time
from dataclasses import dataclass, field
from pathlib import Path

import pytest

TOP = Path(__file__).resolve().parents[2]
BUILD = TOP / "build"
OWN_STATE = Path(
    os.environ.get("CORDON_HOME")
    or Path(os.environ.get("XDG_STATE_HOME", Path.home() / ".local/state"), "cordon")
)
# With "gvisor", every sandbox for which a test names no isolation has that one.
ISOLATION = os.environ.get("CORDON_TEST_ISOLATION")
ON_GVISOR = ISOLATION == "gvisor"
GIT_ENVIRONMENT = {
    "GIT_AUTHOR_NAME": "Test",
    "GIT_AUTHOR_EMAIL": "test@cordon.test",
    "GIT_COMMITTER_NAME": "Test",
    "GIT_COMMITTER_EMAIL": "test@cordon.test",
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_GLOBAL": "/dev/null",
}


def not_on_gvisor(reason):
    return pytest.mark.skipif(ON_GVISOR, reason=f"under gVisor, {reason}")


@dataclass
class Cordon:
    """The program, with a state folder and a home of its own."""

    state: Path
    home: Path
    program: Path = BUILD / "cordon"
    wrapper: list = field(default_factory=list)
    user: int | None = None

    def start(self, *arguments, env=None, **options):
        environment = {"PATH": os.environ["PATH"], "HOME": str(self.home), "CORDON_HOME": str(self.state)}
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        identity = {"user": self.user, "group": self.user, "extra_groups": []} if self.user else {}
        if ISOLATION and arguments[:1] in [("run",), ("create",), ("serve",), ("mcp",)]:
            arguments = (arguments[0], "--isolation", ISOLATION, *arguments[1:])
        return subprocess.Popen(
            [*self.wrapper, self.program, *arguments],
            env=environment | (env or {}),
            **({"cwd": self.home} | streams | identity | options),
        )

    def __call__(self, *arguments, status=0, input=None, **options):
        """Runs it to its end, and checks its exit status unless `status` is None."""
        if input is not None:
            options["stdin"] = subprocess.PIPE
        with self.start(*arguments, **options) as process:
            try:
                stdout, stderr = process.communicate(input)
            finally:
                process.kill()  # after a test's timeout
        done = subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr.decode())
        assert status is None or done.returncode == status, done.stderr
        return done

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def refuses(self, *arguments, saying, **options):
        """Exit 125, with the reason as the last line."""
        done = self(*arguments, status=125, **options)
        assert saying in done.stderr.splitlines()[-1]
        assert not done.stdout
        return done

    def create(self, *arguments, **options):
        return Sandbox(self, self.json("create", *arguments, **options))

    def sandboxes(self):
        return [Sandbox(self, record) for record in self.json("ls")]


@dataclass
class Sandbox:
    cordon: Cordon
    record: dict

    @property
    def id(self):
        return self.record["id"]

    def sh(self, script, *options, **arguments):
        return self.cordon("exec", self.id, *options, "--", "sh", "-c", script, **arguments)

    def text(self, script, *options):
        return self.sh(script, *options).stdout.decode().strip()

    def start(self, script, *options, **arguments):
        return self.cordon.start("exec", self.id, *options, "--", "sh", "-c", script, **arguments)

    def events(self):
        return [json.loads(line) for line in self.cordon("log", self.id, "--json").stdout.splitlines()]

    def template(self):
        """The folder of the template whose memory its VMM has mapped."""
        inodes = {
            line.split()[4] for line in Path(f"/proc/{self.processes()['vmm']}/maps").read_text().splitlines()
        }
        (memory,) = [
            path for path in self.cordon.state.glob("templates/*/memory") if str(path.stat().st_ino) in inodes
        ]
        return memory.parent

    def processes(self):
        """Its processes on the host, by role."""
        (supervisor,) = [record["pid"] for record in self.cordon.json("ls") if record["id"] == self.id]
        found = {"supervisor": supervisor}
        for pid in children(supervisor):
            name = Path(f"/proc/{pid}/comm").read_text().strip()
            found[name.removeprefix("cordon-") if name.startswith("cordon-") else "vmm"] = pid
        if self.record["isolation"]["vmm"] == "gvisor" and "vmm" in found:
            kernels = [
                pid
                for pid in descendants(supervisor)
                if read_if_there(f"/proc/{pid}/cmdline").startswith(b"runsc-sandbox")
                and process_status(pid)["PPid"] == str(found["vmm"])
            ]
            (found["vmm"],) = kernels or [found["vmm"]]
        return found


class Bundle:
    def __init__(self, path):
        self.path = path
        self.patch = path / "changes.patch"

    @property
    def result(self):
        return json.loads((self.path / "result.json").read_text())

    @property
    def events(self):
        return [json.loads(line) for line in (self.path / "events.jsonl").read_text().splitlines()]

    @property
    def paths(self):
        """Those that the patch writes, as git reads it."""
        listing = git(self.path, "apply", "--allow-empty", "--numstat", "-z", self.patch)
        return {entry.split("\t", 2)[2] for entry in listing.split("\0") if entry}


def children(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def descendants(pid):
    try:
        lists = [f"/proc/{pid}/task/{task}/children" for task in os.listdir(f"/proc/{pid}/task")]
    except (FileNotFoundError, ProcessLookupError):
        return []
    found = [int(child) for path in lists for child in read_if_there(path).split()]
    return found + [further for child in found for further in descendants(child)]


def read_if_there(path):
    try:
        return Path(path).read_bytes()
    except (FileNotFoundError, ProcessLookupError):
        return b""


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def process_status(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {key: value.strip() for key, value in (line.split(":", 1) for line in lines)}


def eventually(condition, patience=90):
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.05)
    return value


def git(folder, *arguments):
    done = subprocess.run(
        ["git", "-c", "protocol.file.allow=always", *arguments],
        cwd=folder,
        env=os.environ | GIT_ENVIRONMENT,
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr
    return os.fsdecode(done.stdout)


def write_tree(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def make_repository(folder, files, *options):
    folder.mkdir(exist_ok=True)
    git(write_tree(folder, files), "init", "--quiet", *options)
    git(folder, "add", "--force", ".")
    git(folder, "commit", "--quiet", "--message", "first")
    return folder


def read_tree(folder, skip=(".git",)):
    """What git can tell apart: each file's content and whether it is executable, and each link's target."""
    tree = {}
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name not in skip]
        for path in (Path(parent, name) for name in folders + files if name not in skip):
            name, mode = str(path.relative_to(folder)), path.lstat().st_mode
            if stat.S_ISLNK(mode):
                tree[name] = ("link", os.readlink(path))
            elif stat.S_ISREG(mode):
                tree[name] = ("executable" if mode & stat.S_IXUSR else "file", path.read_bytes())
    return tree


def link_or_copy(source, target):
    try:
        os.link(source, target)
    except OSError:
        shutil.copy(source, target)


def processor_ticks(pid):
    """How often its threads have been given the processor."""
    return sum(int(path.read_text().split()[2]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat"))


def install_image(state, name="default"):
    """One that ./check has built in the user's own state folder. Returns the copy's folder."""
    image = os.readlink(OWN_STATE / "image-names" / name)
    shutil.copytree(OWN_STATE / "images" / image, state / "images" / image, copy_function=link_or_copy)
    (state / "image-names").mkdir(exist_ok=True)
    (state / "image-names" / name).symlink_to(image)
    return state / "images" / image


def install_warm(state, source=OWN_STATE):
    """The default image, with the machines that `source` has booted from it."""
    image = install_image(state).name
    for memory in source.glob(f"templates/{image}-*/memory"):
        if memory.stat().st_dev == state.stat().st_dev:
            shutil.copytree(memory.parent, state / "templates" / memory.parent.name, copy_function=os.link)
    for probe in source.glob("probe-*.json"):
        shutil.copy(probe, state)


def data_of(path):
    """A sparse file's bytes, without its holes."""
    with open(path, "rb", buffering=0) as file:
        end = 0
        while True:
            try:
                start = os.lseek(file.fileno(), end, os.SEEK_DATA)
            except OSError:
                return
            end = os.lseek(file.fileno(), start, os.SEEK_HOLE)
            yield os.pread(file.fileno(), end - start, start)


def holds(path, marker):
    return any(marker in data for data in data_of(path))
