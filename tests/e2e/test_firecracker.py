"""What is Firecracker's own. Some need Cordon to pick it: in the rig, or on a host with KVM."""

import os
from pathlib import Path

import pytest
from harness import alive, descendants, eventually, process_status, write_tree


def with_stand_in(tmp_path, version):
    script = f"#!/bin/sh\necho Firecracker v{version}\n"
    for program in write_tree(tmp_path / "bin", {"firecracker": script, "jailer": script}).iterdir():
        program.chmod(0o755)
    return {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}


@pytest.mark.parametrize(("version", "status"), [("1.9.0", "warning"), ("1.16.1", "ok")])
def test_doctor_checks_the_version(imageless, tmp_path, version, status):
    findings = imageless.json("doctor", status=1, env=with_stand_in(tmp_path, version))
    (finding,) = [finding for finding in findings if finding["name"] == "firecracker"]
    assert (finding["status"], version in finding["detail"]) == (status, True)
    assert status == "ok" or "/releases" in finding["remedy"]


def test_one_that_does_not_work_is_passed_over_unless_named(cordon, tmp_path):
    if cordon.json("policy", "show")["kvm"] != "auto":
        pytest.skip("this host's policy turns the probe off")
    broken = with_stand_in(tmp_path, "1.16.1")
    assert cordon.json("create", "--no-workspace", env=broken)["isolation"]["vmm"] == "qemu"
    cordon.refuses(
        "create", "--no-workspace", "--isolation", "firecracker", env=broken, saying="cannot use firecracker"
    )


def firecracker_of(cordon):
    sandbox = cordon.create("--no-workspace")
    if sandbox.record["isolation"]["vmm"] != "firecracker":
        pytest.skip("Cordon does not use Firecracker here; tests/rig/run does")
    return sandbox, sandbox.processes()["vmm"]


@pytest.mark.smoke
def test_the_jailer_confines_it_and_leaves_nothing(cordon):
    sandbox, vmm = firecracker_of(cordon)
    if os.geteuid() != 0:
        pytest.skip("only root can use the jailer")
    root = Path(f"/proc/{vmm}/root")
    assert set(os.listdir(root)) == {"dev", "run", "saved-devices", "saved-memory", "vsock"}
    assert {(root / folder).stat().st_uid for folder in (".", "dev", "dev/net", "run")} == {0}
    assert [
        line.split(":")[0].strip() for line in Path(f"/proc/{vmm}/net/dev").read_text().splitlines()[2:]
    ] == ["lo"]
    assert f"/cordon/{sandbox.id}" in Path(f"/proc/{vmm}/cgroup").read_text()
    _, other = firecracker_of(cordon)
    assert process_status(vmm)["Uid"] != process_status(other)["Uid"]
    cordon("rm", sandbox.id)
    assert not list(Path("/sys/fs/cgroup").glob(f"**/cordon/{sandbox.id}"))


def test_it_runs_for_an_ordinary_user(ordinary):
    sandbox, vmm = firecracker_of(ordinary)
    assert sandbox.text("echo hello") == "hello"
    assert (process_status(vmm)["Seccomp"], process_status(vmm)["NoNewPrivs"]) == ("2", "1")
    assert os.readlink(f"/proc/{vmm}/ns/net") != os.readlink("/proc/self/ns/net")


def test_a_template_that_is_being_booted_ends_with_its_maker(cordon):
    def booting():
        try:
            return [
                pid
                for pid in descendants(maker.pid)
                if process_status(pid)["Name"].startswith(("firecracker", "qemu"))
            ]
        except (FileNotFoundError, ProcessLookupError):
            return []

    with cordon.start("create", "--no-workspace", "--disk", "99M") as maker:
        (vmm,) = eventually(booting, patience=300)
        maker.kill()
    eventually(lambda: not alive(vmm), patience=5)
