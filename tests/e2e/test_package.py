"""The .deb and `cmake --install`, where no checkout is in sight, as an ordinary user gets it."""

import dataclasses
import os
import re
import shutil
import subprocess

import pytest
import yaml
from harness import BUILD, TOP, write_tree


def output(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


@pytest.fixture(scope="module")
def package(shared):
    output("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", shared / "package")
    return next((shared / "package").glob("cordon_*_amd64.deb"))


@pytest.fixture(scope="module")
def prefix(package):
    output("dpkg-deb", "--extract", package, package.parent / "root")
    return package.parent / "root/usr"


@pytest.fixture
def installed_by_cmake(shared):
    output("cmake", "--install", BUILD, "--prefix", shared / "local")
    return shared / "local"


@pytest.mark.parametrize("way", ["prefix", "installed_by_cmake"])
def test_an_ordinary_user_runs_and_applies_without_the_checkout(request, ordinary, wrapped, way):
    prefix = request.getfixturevalue(way)
    cordon = wrapped(dataclasses.replace(ordinary, program=prefix / "bin/cordon"), "--tmpfs", TOP)
    project = write_tree(ordinary.home / way, {"greeting": "Helo\n"})
    if ordinary.user:
        output("chown", "-R", f"{ordinary.user}:{ordinary.user}", project)
    cordon("run", "--out", f"../{way}-result", "sed", "-i", "s/Helo/Hello/", "greeting", cwd=project)
    cordon("apply", f"../{way}-result", cwd=project)
    assert (project / "greeting").read_text() == "Hello\n"


def test_it_has_every_worker_and_names_what_they_need(package, prefix):
    assert sorted(os.listdir(prefix / "libexec/cordon")) == sorted(os.listdir(BUILD / "libexec"))
    needed = {entry.split()[0] for entry in output("dpkg-deb", "--field", package, "Depends").split(",")}
    assert {"qemu-system-x86", "mmdebstrap", "libseccomp2", "libsodium23"} <= needed


def test_the_scripts_are_where_the_jobs_look_and_anybody_can_run_them(prefix):
    for job in "serve", "task":
        assert '"/usr/share/cordon/nomad"' in (prefix / f"share/cordon/nomad/{job}.nomad.hcl").read_text()
    for source in TOP.glob("deploy/[cgn]*/*"):
        mode = (prefix / "share/cordon" / source.relative_to(TOP / "deploy")).stat().st_mode & 0o777
        assert mode == (0o755 if source.stat().st_mode & 0o100 else 0o644), source


def test_the_unit_and_the_workflows_are_well_formed(prefix, tmp_path):
    for workflow in (workflows := list(prefix.glob("share/cordon/ci/*.yml"))):
        assert all(job["steps"] for job in yaml.safe_load(workflow.read_text())["jobs"].values())
    assert len(workflows) == 2
    if not shutil.which("systemd-analyze"):
        pytest.skip("the unit is checked by systemd-analyze, which is not installed")
    unit = (prefix / "lib/systemd/system/cordon.service").read_text()
    unit = re.sub(r"^ExecStart=\S+", f"ExecStart={prefix}/bin/cordon", unit, flags=re.MULTILINE)
    write_tree(tmp_path, {"cordon.service": unit})
    done = subprocess.run(
        ["systemd-analyze", "verify", "--man=no", tmp_path / "cordon.service"], capture_output=True
    )
    assert done.returncode == 0 and b"cordon.service" not in done.stderr, done.stderr


def test_the_manual_page_has_every_command(prefix, imageless):
    page = prefix / "share/man/man1/cordon.1.gz"
    shown = subprocess.run(["man", "--warnings", "--local-file", page], capture_output=True, text=True)
    verbs = re.findall(r"^  ([a-z-]+) ", imageless("--help").stdout.decode(), re.MULTILINE)
    assert (shown.returncode, shown.stderr) == (0, "") and len(verbs) > 20
    for text in [*(f"cordon {verb}" for verb in verbs), "cordon image build [NAME]", "--min-isolation"]:
        assert text in shown.stdout


def complete_in_bash(share, line):
    script = """source "$1"; read -ra COMP_WORDS <<<"$2"; [[ $2 != *" " ]] || COMP_WORDS+=("")
        COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _cordon cordon; printf '%s\\n' "${COMPREPLY[@]}" """
    return ["bash", "-c", script, "-", share / "bash-completion/completions/cordon", line]


def complete_in_zsh(share, line):
    """With the three functions of its completion system that would need a terminal."""
    script = """words=("${(@s: :)2}"); CURRENT=$#words; _files() { :; }
        compadd() { shift; print -l -- ${(M)@:#$words[CURRENT]*}; }; _describe() { compadd - ${${(P)2}%%:*}; }
        () { source $1; } $1"""
    return ["zsh", "-fc", script, "-", share / "zsh/vendor-completions/_cordon", line]


def complete_in_fish(share, line):
    script = "source $argv[1]; complete --do-complete $argv[2] | cut -f 1"
    return ["fish", "--no-config", "-c", script, share / "fish/vendor_completions.d/cordon.fish", line]


@pytest.mark.parametrize("shell", [complete_in_bash, complete_in_zsh, complete_in_fish])
def test_completion(prefix, tmp_path, shell):
    def offers(line):
        environment = {"PATH": f"{prefix}/bin:{os.environ['PATH']}", "HOME": str(tmp_path)}
        return set(output(*shell(prefix / "share", line), env=environment, cwd=prefix / "lib").split()) - {
            "systemd/"
        }

    assert offers("cordon veri") == {"verify", "verify-push"}
    assert offers("cordon image ") == {"build", "ls", "export", "import", "rm"}
    assert offers("cordon run --root --iso") == {"--isolation"}
    assert offers("cordon run -- make --iso") == set()
