"""Bad input, and processes that die or lie."""

import ctypes
import os
import signal
import struct

import pytest
from harness import Bundle, alive, eventually, read_tree, write_tree

PIDFD_GETFD = 438
QEMU_CHANNEL = 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "--workspace", "absent", "true"], 'cannot use "absent" as the workspace'),
        (["run", "--workspace", "policy", "true"], "Not a directory"),
        (["run", "--policy", "policy", "true"], "policy:2: unknown key limits.cpu"),
        (["run", "--policy", "absent", "true"], "cannot read absent"),
        (["run", "--image", "absent", "true"], "there is no image named absent"),
        (["run", "--image", "../up", "true"], "not a valid image name"),
        (["run", "--out", ".", "true"], "is not empty"),
        (["run", "--memory", "lots", "true"], '--memory: "lots" is not a size'),
        (["run", "--cpus", "0", "true"], "out of range"),
        (["run", "--mem", "1G", "true"], "unknown option --mem"),
        (["run", "--timeout"], "--timeout needs a value"),
        (["run", "--include", "/etc", "true"], "not inside the workspace"),
        (["run", "--workspace", ".", "--no-workspace", "true"], "cannot both be given"),
        (["run"], "the command to run is missing"),
        (["create", "extra"], 'unexpected argument "extra"'),
        (["diff", "\x1b[2J"], r"there is no sandbox \x1b[2J"),
        (["cp", "a", "b"], "ID:PATH"),
        (["serve", "--pool", "many"], "--pool takes a number"),
        (["serve", "--name", "a"], "only those that set the policy"),
        (["frobnicate"], "unknown command"),
    ],
)
def test_misuse_gets_one_clear_line(cordon, tmp_path, arguments, message):
    write_tree(tmp_path, {"policy": "limits:\n  cpu: 2\n"})
    assert len(cordon.refuses(*arguments, saying=message).stderr.splitlines()) == 1
    assert os.listdir(tmp_path) == ["policy"]


@pytest.fixture
def running(cordon, bundle):
    """A `cordon run` in the middle of its command, and its processes."""
    script = "echo work >file; echo ready; sleep 600"
    with cordon.start("run", "--no-workspace", "--out", bundle.path, "sh", "-c", script) as client:
        assert client.stdout.readline() == b"ready\n"
        yield client, cordon.sandboxes()[0].processes()
        client.kill()


def check_failed(cordon, bundle, client, processes, message):
    assert client.wait() == 125
    assert message in client.stderr.read().decode().splitlines()[-1]
    assert (bundle.result["outcome"], bundle.result["patch"]) == ("failed", None)
    assert not bundle.patch.exists()
    eventually(lambda: not any(map(alive, processes.values())))
    assert cordon.sandboxes() == []
    assert not os.listdir(cordon.state / "sandboxes")


@pytest.mark.parametrize(
    ("victim", "message"),
    [
        ("vmm", "was killed by SIGKILL"),
        ("channel", "cordon-channel was killed"),
        ("supervisor", "supervisor ended"),
    ],
)
def test_any_process_may_be_killed(cordon, bundle, running, victim, message):
    client, processes = running
    os.kill(processes[victim], signal.SIGKILL)
    check_failed(cordon, bundle, client, processes, message)


@pytest.mark.parametrize("mishap", ["its folder is used again", "its record is empty"])
def test_after_a_power_cut_the_bundle_goes_to_the_state_folder(cordon, bundle, mishap):
    sandbox = cordon.create("--no-workspace", "--out", bundle.path)
    supervisor = sandbox.processes()["supervisor"]
    os.kill(supervisor, signal.SIGKILL)
    eventually(lambda: not alive(supervisor))
    mine = {"artifacts/mine": "kept", "events.jsonl": "kept"} if "again" in mishap else {}
    before = read_tree(write_tree(bundle.path, mine))
    if not mine:
        os.truncate(cordon.state / "sandboxes" / sandbox.id / "record.json", 0)
    assert cordon.sandboxes() == [] and read_tree(bundle.path) == before
    assert Bundle(cordon.state / "bundles" / sandbox.id).result["outcome"] == "failed"
    assert b"created" in cordon("log", sandbox.id, "--json").stdout


def test_killing_the_client_ends_the_vm_and_keeps_the_work(cordon, bundle, running):
    client, processes = running
    client.kill()
    eventually(lambda: not any(map(alive, processes.values())))
    assert (bundle.result["outcome"], bundle.paths) == ("interrupted", {"file"})
    assert not os.listdir(cordon.state / "sandboxes")


def message(kind, body=b""):
    return struct.pack("<III", 1, kind, len(body)) + body


@pytest.mark.parametrize(
    ("garbage", "complaint"),
    [
        (b"not a frame at all", "frame of unknown type"),
        (message(99), "message of unknown type"),
        (message(1), "answered what was not asked"),
        (message(3, struct.pack("<I6BI", 4000, *bytes(6), 0)), "a command that does not run"),
        (message(3, struct.pack("<I6BI", 1, *bytes(6), 7)), "malformed message"),
        (message(3, b"short"), "malformed message"),
        (message(6, struct.pack("<I", 5) + b"\x1b[2J\0"), r"it reports: \x1b[2J"),
    ],
)
def test_garbage_from_the_guest_ends_the_sandbox(cordon, bundle, running, garbage, complaint):
    client, processes = running
    if cordon.sandboxes()[0].record["isolation"]["vmm"] != "qemu":
        pytest.skip("only QEMU's end of the channel has a known descriptor")
    vmm = os.pidfd_open(processes["vmm"])
    channel = ctypes.CDLL(None).syscall(PIDFD_GETFD, vmm, QEMU_CHANNEL, 0)
    os.close(vmm)
    if channel < 0:
        pytest.skip("speaking as the guest needs the right to trace the VMM; run as root")
    os.write(channel, garbage)
    os.close(channel)
    check_failed(cordon, bundle, client, processes, complaint)


def test_a_guest_that_hangs_is_given_up_on(cordon, tmp_path):
    silent, unkillable = cordon.create("--no-workspace"), cordon.create("--no-workspace")
    for sandbox in (silent, unkillable):
        os.kill(sandbox.processes()["vmm"], signal.SIGSTOP)
    with silent.start("true") as waiting:
        assert "timed out" in unkillable.sh("true", "--timeout", "1", status=124).stderr
        os.kill(unkillable.processes()["vmm"], signal.SIGCONT)
        assert unkillable.text("echo recovered") == "recovered"
        assert waiting.wait() == 125
        assert b"has not answered for 60 seconds" in waiting.stderr.read()


def test_a_sandbox_whose_vm_died_says_so_until_removed(cordon, sandbox, bundle):
    os.kill(sandbox.processes()["vmm"], signal.SIGKILL)
    eventually(lambda: cordon.sandboxes()[0].record["state"] == "failed")
    cordon.refuses("exec", sandbox.id, "true", saying="the virtual machine ended")
    cordon.refuses("rm", sandbox.id, "--out", bundle.path, saying="removed without its changes")
    assert (bundle.result["outcome"], cordon.sandboxes()) == ("failed", [])


def test_a_damaged_template_is_made_again(cordon, sandbox):
    devices = sandbox.template() / "devices"
    devices.unlink()
    devices.write_bytes(b"damaged")
    assert cordon("run", "--no-workspace", "echo", "mended").stdout == b"mended\n"
