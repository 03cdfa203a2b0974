"""The fault sweep: the Nth call of each operation fails, or a process is killed at it.

By default it takes a sample, and the points at which Cordon has been wrong. CORDON_SWEEP=full raises each N
until the operation no longer gets that far; pytest's -s shows the counts."""

import collections
import contextlib
import dataclasses
import itertools
import os
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import Bundle, not_on_gvisor
from sweep_operations import (
    OPERATIONS,
    ApiDiff,
    ApiKill,
    Copy,
    Create,
    Diff,
    Exec,
    Export,
    Held,
    Remove,
    Run,
    Trap,
)
from sweeping import (
    CLIENT,
    EMFILE_ONCE,
    ENOSPC_LASTING,
    EXHAUSTED,
    FAULTS,
    FILLED,
    KILLED,
    NO_FAULT,
    SERVER,
    SUPERVISOR,
    VMM_KILLED,
    Ending,
    Point,
    Rig,
    list_points,
    try_point,
)

pytestmark = [not_on_gvisor("the VMM's processes are others"), pytest.mark.timeout(7200)]
FULL = os.environ.get("CORDON_SWEEP") == "full"
SAMPLE_EVERY = 70


@contextlib.contextmanager
def rig_in(shared, installed, filesystem=None):
    with contextlib.ExitStack() as stack:
        top = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=shared)))
        if filesystem:
            mount(stack, top, filesystem)
        yield stack.enter_context(contextlib.closing(Rig(top, installed)))


def mount(stack, place, options):
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", options, "small", place], capture_output=True
    ).returncode:
        pytest.skip("making a small filesystem needs root")
    stack.callback(subprocess.run, ["umount", "--lazy", place], check=True)


@pytest.fixture(scope="module")
def module_rig(shared, installed):
    with rig_in(shared, installed) as rig:
        yield rig


@pytest.fixture
def rig(module_rig):
    yield module_rig
    module_rig.reset()


def sweep(rig, kind, faults, every):
    operation, failures, counts = kind(rig), [], collections.Counter()

    def is_reached(point):
        try:
            try_point(rig, operation, point)
        except AssertionError as error:
            print(error, flush=True)
            failures.append(str(error))
        counts[point.fault.name] += rig.has_struck
        return rig.has_struck

    series = list_points(rig, operation, faults)
    if FULL:
        for first, *_ in series:
            all(is_reached(dataclasses.replace(first, nth=nth)) for nth in itertools.count(1))
    else:
        points = list(itertools.chain(*series))
        count = max(2, len(points) // every)
        for i in range(count):
            is_reached(points[(2 * i + 1) * len(points) // (2 * count)])
    print(f"\n{operation.name}: {counts.total()} points: {dict(counts)}")
    assert not failures, "\n".join(failures)
    assert counts.total()
    operation.close()


@pytest.mark.parametrize("kind", OPERATIONS)
def test_each_step(rig, kind):
    sweep(rig, kind, FAULTS, SAMPLE_EVERY)


@pytest.mark.parametrize("kind", [Run, Remove, Trap] if FULL else [Remove])
def test_a_filesystem_that_really_fills(shared, installed, kind):
    with rig_in(shared, installed, "size=24m") as rig:
        sweep(rig, kind, [FILLED], 6)


@pytest.mark.parametrize(
    ("kind", "points"),
    [
        # A good template was thrown away, KVM given up, or the image called damaged.
        (
            Create,
            [
                Point(EMFILE_ONCE, CLIENT, match="probe-"),
                Point(EMFILE_ONCE, CLIENT, match="rootfs.erofs"),
                Point(EXHAUSTED, CLIENT, match="open devices"),
                Point(ENOSPC_LASTING, SUPERVISOR, match="events.jsonl"),
                Point(VMM_KILLED, SUPERVISOR, nth=3),
            ],
        ),
        # Ignored files went in.
        (Create, [Point(EMFILE_ONCE, "cordon-workspace", match=name) for name in ("exclude", ".gitconfig")]),
        # A command ran outside the log, a client was kept waiting, or a killed supervisor left no bundle.
        (
            Exec,
            [
                Point(ENOSPC_LASTING, SUPERVISOR, match="events.jsonl"),
                Point(ENOSPC_LASTING, SUPERVISOR, nth=2, match="events.jsonl"),
                Point(EXHAUSTED, SUPERVISOR, match="accept4"),
                Point(EMFILE_ONCE, SUPERVISOR, match="recvmsg"),
                Point(EMFILE_ONCE, CLIENT, match="record.json"),
                Point(KILLED, SUPERVISOR, match="events.jsonl"),
            ],
        ),
        # The work was lost with its VM, or half a bundle was left.
        (
            Remove,
            [
                Point(ENOSPC_LASTING, SUPERVISOR, match="attestation.json"),
                Point(EXHAUSTED, SUPERVISOR, match="accept4"),
                Point(KILLED, SUPERVISOR, match="rename result.json"),
                Point(KILLED, SUPERVISOR, match="unlink control"),
            ],
        ),
        # The alert was lost, or the seal left a file out.
        (
            Trap,
            [
                Point(EXHAUSTED, SUPERVISOR, match="open outbox"),
                Point(KILLED, SUPERVISOR, match="rename record.json"),
                Point(EMFILE_ONCE, SUPERVISOR, match="open processes.json"),
            ],
        ),
        (Copy, [Point(KILLED, CLIENT, match="rename"), Point(VMM_KILLED, SUPERVISOR)]),
        (Export, [Point(EMFILE_ONCE, CLIENT, match="memory.elf"), Point(KILLED, CLIENT, match="sendmsg")]),
        # A living sandbox, or a good token, was said not to exist.
        (ApiDiff, [Point(EMFILE_ONCE, SERVER, match=".json", nth=nth) for nth in (1, 2)]),
        (ApiKill, [Point(EMFILE_ONCE, SERVER, match="socket"), Point(EXHAUSTED, SERVER, match="accept4")]),
    ],
)
def test_where_it_was_wrong(rig, kind, points):
    operation = kind(rig)
    for point in points:
        try_point(rig, operation, point)
        # Where /dev/kvm does not open, nothing is probed.
        is_there = point.match != "probe-" or os.access("/dev/kvm", os.R_OK | os.W_OK)
        assert rig.has_struck == is_there, f"{point} was not reached"
    operation.close()


def test_a_full_disk_does_not_cost_a_run_the_patch_that_it_has(rig):
    run = Run(rig)
    with rig.armed(Point(ENOSPC_LASTING, SUPERVISOR, match="attestation.json")):
        assert "cannot write the bundle" in run.act().said
    rig("ls")
    result = run.check_bundle(run.out, True)
    assert Bundle(run.out).paths == {"app.py"} and "neither scanned nor signed" in result["warnings"][0]
    assert [event["type"] for event in Bundle(run.out).events].count("exec") == 1
    rig("verify", run.out, status=1)


def test_an_alert_whose_worker_dies_does_not_wait_for_rm(rig):
    trap = Trap(rig)
    trap.prepare()
    with rig.armed(Point(EMFILE_ONCE, "cordon-alerts", nth=2, match="recvmsg")):
        assert "the alert was not sent" in trap.act().said
    rig("alerts", "flush", status=0)
    assert trap.alerts()[-1]["unmapped"]["evidence_sha256"]


@contextlib.contextmanager
def limited(rig, descriptors):
    rig.cordon.wrapper = ["prlimit", f"--nofile={descriptors}"]
    try:
        yield
    finally:
        rig.cordon.wrapper = []


def test_a_limit_on_descriptors_that_is_really_low(rig):
    class Limited(Run):
        def act(self):
            with limited(rig, limit):
                statuses.append((ending := super().act()).status)
            return ending

    statuses = []
    for limit in range(4, 72) if FULL else (6, 12, 20, 40, 60, 71):  # noqa: B007
        try_point(rig, Limited(rig), Point(dataclasses.replace(NO_FAULT, cause=EXHAUSTED.cause), nth=0))
    assert (statuses[0], statuses[-1]) == (125, 0)


def test_a_sandbox_that_has_used_up_its_descriptors_can_still_be_quarantined_and_removed(rig):
    trap = Trap(rig)
    with limited(rig, 72):
        trap.prepare()
    name = trap.sandbox["id"]
    started = [rig("exec", name, "-d", "sleep", "600") for _ in range(5)]
    assert [ending.status for ending in started] == [0, 0, 0, 0, 125] and "ulimit" in started[-1].said
    with contextlib.ExitStack() as stack:
        stack.enter_context(contextlib.chdir(rig.state / "sandboxes" / name))
        for _ in range(72):
            stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)).connect("control")
        assert "Too many open files" in rig("diff", name, status=125).said
        rig("quarantine", "start", name, status=0)
        rig("rm", name, "--out", trap.out, status=0)
    assert len(trap.alerts()) == 1
    assert trap.check_bundle(trap.out, True)["quarantine"]["problems"] == []


def leave_a_process(operation, stack):
    operation.rig.patience = 0.2
    subprocess.run("sleep 600 &", shell=True)


def leave_a_mount(operation, stack):
    operation.out.mkdir()
    mount(stack, operation.out, "size=4k")


def leave_a_file(operation, stack):
    (operation.rig.state / "outbox/.half").touch()


def lose_the_finished_bundle(operation, stack):
    patch = Bundle(operation.rig.finished).patch
    stack.callback(patch.write_bytes, patch.read_bytes())
    patch.unlink()


def lose_the_sandbox(operation, stack):
    operation.rig("rm", operation.sandbox["id"])


def run_the_injected_command(operation, stack):
    operation.sh("touch /tmp/mark")


def say_too_little(operation, stack):
    return Ending(125, b"", "cordon: something went wrong")


def lose_the_alert(operation, stack):
    operation.rig.patience = 0.2
    (operation.rig.state / "alerts.jsonl").unlink()


@pytest.mark.parametrize(
    ("kind", "mischief", "complaint"),
    [
        (Diff, say_too_little, "does not name its cause"),
        (Diff, leave_a_process, "processes are left"),
        (Diff, leave_a_mount, "a mount is left"),
        (Diff, leave_a_file, "files are left"),
        (Diff, lose_the_finished_bundle, "a finished bundle is lost"),
        (Diff, lose_the_sandbox, "the sandbox is lost"),
        (Held, run_the_injected_command, "an injected command ran"),
        (Trap, lose_the_alert, "the alert is lost"),
    ],
)
def test_the_checks_can_fail(rig, kind, mischief, complaint):
    class Spoilt(kind):
        def act(self):
            ending = super().act()
            return mischief(self, stack) or ending

        def reset(self):
            stack.close()
            super().reset()

    with contextlib.ExitStack() as stack, pytest.raises(AssertionError, match=complaint):
        try_point(rig, Spoilt(rig), Point(NO_FAULT, nth=0))
