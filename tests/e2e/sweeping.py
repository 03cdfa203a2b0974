"""Injecting one fault into one operation, and what must hold afterwards whatever the two are.

tests/tools/faults.c counts the calls. sweep_operations.py has the operations."""

import contextlib
import ctypes
import errno
import itertools
import mmap
import os
import re
import resource
import shutil
import signal
import subprocess
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from harness import BUILD, Cordon, alive, descendants, read_if_there, read_tree

DESCRIPTOR, DISK, ROOM, REMOVAL, MESSAGE = 1, 2, 4, 8, 16
ARMED, WAITING, FIRED = range(3)
CLIENT, SUPERVISOR, SERVER = "cordon", "cordon-supervisor", "cordon-server"
SMALL = ["--memory", "256M"]
PATIENCE = 100
INPUTS = ("project", ".gitconfig")  # in the home folder
OUTPUT_AREAS = ("bundles", "quarantine", "outbox", "approvals")
SYS_FUTEX, FUTEX_WAIT, FUTEX_WAKE, PR_SET_CHILD_SUBREAPER, PR_GET_CHILD_SUBREAPER = 202, 0, 1, 36, 37
libc = ctypes.CDLL(None)


class Plan(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_uint) for name in ("stage", "count", "logged", "kinds", "nth")),
        *((name, ctypes.c_int) for name in ("error", "lasting", "pid")),
        ("disks", ctypes.c_uint64 * 2),
        ("program", ctypes.c_char * 32),
        ("match", ctypes.c_char * 64),
        ("call", ctypes.c_char * 128),
        ("log", ctypes.c_char * (1 << 18)),
    )

    def enter(self, stage):
        self.stage = stage
        libc.syscall(SYS_FUTEX, ctypes.byref(self), FUTEX_WAKE, 1 << 30)


def program_of(pid):
    return os.path.basename(read_if_there(f"/proc/{pid}/cmdline").split(b"\0")[0]).decode()


def kill(pids):
    pids = list(pids)
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    return pids


def kill_caller(rig):
    """With a child that has not yet become another program."""
    kill(pid for pid in rig.processes() if program_of(pid) == rig.plan.program.decode())


def kill_vmm(rig):
    supervisors = [pid for pid in rig.processes() if program_of(pid) == SUPERVISOR]
    below = {pid for supervisor in supervisors for pid in descendants(supervisor)}
    killed = kill(pid for pid in below if not program_of(pid).startswith("cordon"))
    settle(lambda: not any(map(alive, killed)))


def exhaust_descriptors(rig):
    """Lowers the real limit to what it has open."""
    pid, taken = rig.plan.pid, os.listdir(f"/proc/{rig.plan.pid}/fd")
    try:
        before = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    except PermissionError:  # a child that has become the VMM's user
        rig.plan.error = errno.EMFILE
        return
    first_free = next(fd for fd in itertools.count() if str(fd) not in taken)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (first_free, before[1]))

    def restore():
        # The kernel's lists of children can miss one while another ends.
        for other in {pid, *rig.processes()}:
            if program_of(other) in (SUPERVISOR, SERVER):
                with contextlib.suppress(ProcessLookupError):
                    resource.prlimit(other, resource.RLIMIT_NOFILE, before)

    rig.undo.callback(restore)


def fill_disk(rig):
    filler = rig.top / "filler"
    rig.undo.callback(filler.unlink)
    with open(filler, "wb", buffering=0) as file:
        for size in (1 << 20, 1 << 12):
            with contextlib.suppress(OSError):
                while True:
                    os.posix_fallocate(file.fileno(), filler.stat().st_size, size)


@dataclass(frozen=True)
class Fault:
    name: str
    kinds: int  # of the calls at which it strikes
    cause: str  # what an error must say
    error: int = 0
    lasting: bool = False
    action: object = None  # in the place of an error
    programs: tuple = ()  # by default all

    @property
    def kills(self):
        return self.action in (kill_caller, kill_vmm)

    def applies(self, program, kinds):
        return kinds & self.kinds and (not self.programs or program in self.programs)


NO_DESCRIPTOR, NO_SPACE = "Too many open files", "No space left on device"
ENDED = "was killed|supervisor ended|machine ended|has just ended"
LONG_LIVED = (CLIENT, SUPERVISOR, SERVER)
EMFILE_ONCE = Fault("EMFILE once", DESCRIPTOR, NO_DESCRIPTOR, errno.EMFILE)
EXHAUSTED = Fault(
    "no descriptors", DESCRIPTOR, NO_DESCRIPTOR, action=exhaust_descriptors, programs=LONG_LIVED
)
ENOSPC_ONCE = Fault("ENOSPC once", DISK, NO_SPACE, errno.ENOSPC)
ENOSPC_LASTING = Fault("ENOSPC lasting", ROOM, NO_SPACE, errno.ENOSPC, lasting=True)
KILLED = Fault("killed", DISK | REMOVAL | MESSAGE, ENDED, action=kill_caller)
VMM_KILLED = Fault("VMM killed", MESSAGE, ENDED, action=kill_vmm, programs=(SUPERVISOR,))
FAULTS = [EMFILE_ONCE, EXHAUSTED, ENOSPC_ONCE, ENOSPC_LASTING, KILLED, VMM_KILLED]
# Only for a Rig on a filesystem of its own. The guest's disk is on it too, and fails as disks do.
FILLED = Fault("filesystem filled", ROOM, NO_SPACE + "|Input/output error", action=fill_disk)
NO_FAULT = Fault("no fault", ~0, "^$")


@dataclass(frozen=True)
class Point:
    """The `nth` of the program's calls that the fault applies to, and that have `match` in them."""

    fault: Fault
    program: str = ""
    nth: int = 1
    match: str = ""

    @property
    def is_fatal(self):
        """Whether it may cost the sandbox."""
        return self.program == "cordon-channel" or (self.fault.kills and self.program == SUPERVISOR)

    def __str__(self):
        return f"{self.fault.name}, {self.program}, {self.match} #{self.nth}"


@dataclass
class Ending:
    """A command's status, stdout and stderr, or as much of a reply."""

    status: int
    output: bytes
    said: str


def settle(condition, patience=None):
    """Waits for it, and returns whether it came to hold."""
    deadline = time.monotonic() + (patience or PATIENCE)
    for pause in itertools.count(1):
        if (holds := condition()) or time.monotonic() > deadline:
            return holds
        time.sleep(min(pause / 500, 0.1))


class Rig:
    """A state folder and a home under `top`, and all the processes that come of them."""

    def __init__(self, top, installed):
        self.top, self.home, self.state = top, top / "home", top / "state"
        self.home.mkdir()
        self.state.mkdir()
        installed("run", "--no-workspace", *SMALL, "true")
        for path in installed.state.iterdir():
            if re.match("templates|image|probe-", path.name):
                (self.state / path.name).symlink_to(path)
        self.cordon = Cordon(self.state, self.home, installed.program)
        self.environment = {"LD_PRELOAD": str(BUILD / "libfaults.so"), "FAULTS_PLAN": str(top / "plan")}
        (top / "plan").write_bytes(bytes(ctypes.sizeof(Plan)))
        with open(top / "plan", "r+b") as file:
            self.plan = Plan.from_buffer(mmap.mmap(file.fileno(), 0))
        self.plan.disks[:] = top.stat().st_dev, installed.state.stat().st_dev
        self.undo, self.patience = contextlib.ExitStack(), PATIENCE
        # So that what detaches itself, or loses its parent, is still among this process's descendants.
        self.was_reaper = ctypes.c_int()
        libc.prctl(PR_GET_CHILD_SUBREAPER, ctypes.byref(self.was_reaper), 0, 0, 0)
        libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self.strangers = set(descendants(os.getpid()))
        self.mounts = self.own_mounts()
        self.templates = self.template_files()
        self("run", "--no-workspace", *SMALL, "sh", "-c", "echo work >file", status=0)
        (self.finished,) = self.state.glob("bundles/*")
        self.finished_files = read_tree(self.finished)

    def reset(self):
        self.patience = PATIENCE
        self.end_all()
        self("ls")
        self.tidy()

    def close(self):
        self.end_all()
        libc.prctl(PR_SET_CHILD_SUBREAPER, self.was_reaper, 0, 0, 0)

    def __call__(self, *arguments, status=None, input=b""):
        with self.cordon.start(*arguments, env=self.environment, stdin=subprocess.PIPE) as process:
            try:
                stdout, stderr = process.communicate(input, PATIENCE)
            finally:
                process.kill()
        assert status in (None, process.returncode), f"{arguments[0]} afterwards: {stderr.decode()}"
        return Ending(process.returncode, stdout, stderr.decode())

    def processes(self):
        return [pid for pid in descendants(os.getpid()) if pid not in self.strangers and alive(pid)]

    def reap(self):
        for pid in set(descendants(os.getpid())) - self.strangers:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(pid, os.WNOHANG)

    def end_all(self):
        settle(lambda: not kill(self.processes()))
        self.reap()

    def own_mounts(self):
        return [line for line in Path("/proc/self/mounts").read_text().splitlines() if str(self.top) in line]

    def template_files(self):
        paths = [*self.state.glob("templates/*/*"), *self.state.glob("probe-*")]
        return {(path, path.stat().st_ino, path.is_symlink()) for path in paths}

    @contextlib.contextmanager
    def armed(self, point):
        plan, fault = self.plan, point.fault
        plan.program, plan.match, plan.call = point.program.encode(), point.match.encode(), b""
        plan.stage, plan.count, plan.logged, plan.nth = ARMED, 0, 0, point.nth
        plan.error, plan.lasting, plan.kinds = fault.error, fault.lasting, fault.kinds

        def strike():
            while plan.stage == ARMED:
                libc.syscall(SYS_FUTEX, ctypes.byref(plan), FUTEX_WAIT, ARMED, None)
            try:
                if plan.stage == WAITING:
                    fault.action(self)
            finally:
                plan.enter(FIRED)

        striker = threading.Thread(target=strike)
        striker.start()
        try:
            yield
        finally:
            plan.kinds = 0
            if plan.stage == ARMED:
                plan.enter(FIRED)
            striker.join()
            self.undo.close()

    @property
    def has_struck(self):
        return bool(self.plan.call)

    def calls(self):
        """Those that were logged, as (program, kinds, call)."""
        lines = self.plan.log[: self.plan.logged].decode().splitlines()
        return [(program, int(kinds), call) for kinds, program, call in (x.split(" ", 2) for x in lines)]

    def check_error(self, point, ending, expected):
        if ending.status in expected or (point.fault == KILLED and ending.status == -signal.SIGKILL):
            return
        assert ending.status == 125, f"it ended with the status {ending.status}"
        assert re.search(point.fault.cause, ending.said), "the error does not name its cause"
        assert ending.said.splitlines()[-1].startswith("cordon: "), "the error is not Cordon's own"

    def check_processes(self, kept):
        """`kept` are those of a sandbox and a server that are meant to go on."""

        def others():
            allowed = {*kept, *(pid for top in kept for pid in descendants(top))}
            helpers = {pid for pid in allowed if re.search("workspace|scanner|alerts", program_of(pid))}
            return [program_of(pid) for pid in self.processes() if pid not in allowed - helpers]

        # Not asked again: a command that outlives its client starts a worker when it ends.
        assert settle(lambda: not others(), self.patience), f"processes are left: {others()}"

    def check_files(self, sandboxes):
        """Whatever a killed process leaves may wait for the next command."""
        self("ls", status=0)
        assert self.own_mounts() == self.mounts, "a mount is left"
        left = [
            *(path for path in self.state.glob("sandboxes/*") if path.name not in sandboxes),
            *self.state.glob("drafts/*"),
            *(path for path in self.home.iterdir() if path.name not in (*INPUTS, "out")),
            *(path for area in OUTPUT_AREAS for path in self.state.glob(f"{area}/**/.*")),
            *(path for path in self.home.glob("out/**/.*")),
            *(path for path in self.state.glob("bundles/*") if not (path / "result.json").exists()),
        ]
        left = [str(path) for path in left if path.name != ".reserve"]
        assert not left, f"files are left: {left}"
        assert read_tree(self.finished) == self.finished_files, "a finished bundle is lost"
        assert self.template_files() >= self.templates, "a good template or probe was thrown away"

    def tidy(self, keeps=()):
        paths = [path for area in OUTPUT_AREAS for path in self.state.glob(f"{area}/*")]
        for path in [*paths, *self.home.iterdir()]:
            if path != self.finished and path.name not in (*keeps, *INPUTS, ".reserve"):
                shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(
                    missing_ok=True
                )
        self.reap()


def try_point(rig, operation, point):
    operation.prepare()
    ending = None
    try:
        with rig.armed(point):
            ending = operation.act()
            operation.await_end(ending)
        rig.check_error(point, ending, operation.statuses)
        operation.check(point, ending)
        rig.check_processes(operation.processes())
        rig.check_files(operation.sandboxes())
    except (AssertionError, subprocess.TimeoutExpired) as error:
        operation.reset()
        raise AssertionError(
            f"{operation.name}: {point} ({rig.plan.call.decode()}): {error}\n{ending}"
        ) from None
    finally:
        rig.tidy(operation.keeps())


def list_points(rig, operation, faults):
    """From a run in which nothing fails. For each fault and program, its points in order."""
    try_point(rig, operation, Point(NO_FAULT, nth=0))
    calls, series = rig.calls(), []
    for fault, program in itertools.product(faults, dict.fromkeys(call[0] for call in calls)):
        count = sum(1 for name, kinds, _ in calls if name == program and fault.applies(name, kinds))
        if count and operation.sweeps(program):
            series.append([Point(fault, program, nth) for nth in range(1, count + 1)])
    return series
