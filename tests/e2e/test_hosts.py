"""Other kinds of host and user, the organisation's policy, and the doctor."""

import dataclasses
import os
import signal

import pytest
from harness import TOP, Bundle, alive, eventually, write_tree


def findings(cordon, status=0, **options):
    return {finding["name"]: finding for finding in cordon.json("doctor", status=status, **options)}


@pytest.mark.parametrize("namespaces", [True, False])
def test_an_ordinary_user_needs_no_namespaces(ordinary, wrapped, namespaces):
    cordon = wrapped(ordinary, *([] if namespaces else ["--disable-userns"]))
    project = write_tree(cordon.home / "project", {"file": "old\n"})
    bundle = Bundle(cordon.home / f"bundle-{namespaces}")
    cordon("run", "--workspace", project, "--out", bundle.path, "sed", "-i", "s/old/new/", "file")
    assert b"-old\n+new\n" in bundle.patch.read_bytes()
    assert bundle.result["isolation"]["namespaces"] == namespaces
    assert findings(cordon)["namespaces"]["status"] == ("ok" if namespaces else "warning")

    cordon("create", "--no-workspace")
    processes = ordinary.sandboxes()[0].processes()
    os.kill(processes["supervisor"], signal.SIGKILL)
    eventually(lambda: not any(map(alive, processes.values())))
    assert ordinary.sandboxes() == []


def test_doctor_runs_a_sandbox_and_agrees_with_run(cordon, bundle):
    found = findings(cordon)
    assert found["sandbox"]["status"] == "ok"
    said = cordon("run", "--no-workspace", "--out", bundle.path, "true").stderr
    emulated = found["kvm"]["status"] != "ok"
    assert said.count("software emulation") == emulated
    assert bundle.result["isolation"]["accelerator"] == ("emulation" if emulated else "kvm")


def test_doctor_names_what_is_missing(imageless):
    found = findings(imageless, status=1, env={"PATH": "/nowhere"})
    assert found["qemu-system-x86_64"]["remedy"] == "sudo apt-get install qemu-system-x86"
    assert found["image"]["remedy"] == "cordon image build"
    imageless.refuses("run", "--no-workspace", "true", saying="`cordon image build`")


def test_required_kvm_is_never_emulated(ordinary, wrapped):
    write_tree(ordinary.home, {"require": "kvm: require"})
    cordon = wrapped(ordinary, "--dev", "/dev")
    cordon.refuses("run", "--no-workspace", "--policy", "require", "true", saying="the policy requires KVM")


def test_a_state_folder_that_others_can_write_is_refused(imageless):
    imageless.state.mkdir()
    imageless.state.chmod(0o777)
    imageless.refuses("ls", saying="must belong to you")


def test_policy_init_show_and_check(imageless, tmp_path):
    defaults = imageless.json("policy", "show")
    imageless("policy", "init")
    imageless("policy", "check", "cordon.yaml")
    assert imageless.json("policy", "show", "--policy", "cordon.yaml") == defaults
    imageless.refuses("policy", "init", saying="File exists")
    write_tree(tmp_path, {"cordon.yaml": "root: true\nlimits: {cpus: 2, memory: 2G}"})
    assert imageless.json("policy", "show") == defaults, "a policy that nobody named was read"
    limits = imageless.json("policy", "show", "--cpus", "3", "--policy", "cordon.yaml")["limits"]
    assert (limits["cpus"], limits["memory"]) == (3, 2 << 30)


def test_nothing_loosens_the_organisations_policy(imageless, wrapped, tmp_path):
    ceiling = "root: false\nlimits: {memory: 512M}\nenvironment: {pass: [PERMITTED]}"
    write_tree(tmp_path, {"etc/cordon/policy.yaml": ceiling, "mine": "limits: {memory: 1G}"})
    cordon = wrapped(imageless, "--ro-bind", tmp_path / "etc", "/etc")
    assert cordon.json("policy", "show")["limits"]["memory"] == 512 << 20
    assert cordon.json("policy", "show")["environment"]["pass"] == []
    assert cordon.json("policy", "show", "-e", "PERMITTED")["environment"]["pass"] == ["PERMITTED"]
    for arguments in (
        ["run", "--root", "true"],
        ["create", "--policy", "mine"],
        ["exec", "any", "-e", "HOME", "true"],
    ):
        cordon.refuses(*arguments, saying="/etc/cordon/policy.yaml")
    write_tree(tmp_path, {"etc/cordon/policy.yaml": "root: [broken"})
    cordon.refuses("run", "true", saying="/etc/cordon/policy.yaml:1")


def test_quickstart_passes_its_arguments_on_and_has_a_demo(cordon, tmp_path):
    quickstart = dataclasses.replace(cordon, program=TOP / "quickstart")
    write_tree(tmp_path, {"project/file": "relative\n"})
    done = quickstart("run", "--workspace", "project", "cat", "file", "-", input=b"piped\n")
    assert done.stdout == b"relative\npiped\n"
    demo = quickstart().stdout
    assert b"1 passed" in demo
    assert b'+    return f"Hello, {name}!"' in demo


def test_a_policy_names_files_from_its_own_folder(imageless, tmp_path):
    rules = "version: 1\nlanguages: python\n"
    policy = "scan: {rules: [rules.yaml], advisories: auto}\nalerts: {file: alerts.jsonl}"
    write_tree(tmp_path, {"mine/policy.yaml": policy, "mine/rules.yaml": rules, "rules.yaml": rules})
    shown = imageless.json("policy", "show", "--policy", "mine/policy.yaml")
    assert (shown["scan"]["rules"], shown["scan"]["advisories"]) == ([f"{tmp_path}/mine/rules.yaml"], "auto")
    assert shown["alerts"]["file"] == f"{tmp_path}/mine/alerts.jsonl"


def test_an_alert_file_that_cannot_be_made_says_why(imageless, tmp_path):
    write_tree(tmp_path, {"policy.yaml": "alerts: {file: absent/alerts.jsonl}"})
    done = imageless("alerts", "test", "--policy", "policy.yaml", status=1)
    assert "No such file" in done.stderr + done.stdout.decode()
