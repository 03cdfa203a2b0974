"""What the guard costs, beside a guest without it; and how soon a forbidden call pauses the VM."""

import json
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from measure import CORDON, backend, medians, report, run, sandbox, timed

MODULES = 8
MAKEFILE = """test: program
\t./program && python3 -m pytest -q -p no:cacheprovider
program: $(patsubst %.c,%.o,$(wildcard *.c))
\t$(CC) -o $@ $^
"""
MODULE = """#include <stdio.h>
#include <stdlib.h>
#include <string.h>
int count{0}(const char *text) {{ int n = 0; while ((text = strchr(text, ' '))) n++, text++; return n; }}
"""
TEST = """import subprocess, pytest
@pytest.mark.parametrize("number", range(10))
def test_program(number, tmp_path):
    (tmp_path / "out").write_bytes(subprocess.check_output(["./program"]))
"""
# Each waits for a byte on stdin, and then makes the call at once.
TRAPS = {
    "a tripwire (eBPF)": "echo; read line; : <~/.ssh/id_rsa",
    "a system call (seccomp)": "echo; read line; kill 1",
}


def make_project(folder: Path) -> Path:
    folder.mkdir()
    (folder / "Makefile").write_text(MAKEFILE)
    (folder / "main.c").write_text("int main(void) { return 0; }\n")
    (folder / "test_program.py").write_text(TEST)
    for number in range(MODULES):
        (folder / f"module{number}.c").write_text(MODULE.format(number))
    return folder


def make_unguarded(folder: Path) -> Path:
    run("ninja", "-C", CORDON.parent, "unguarded-guest")
    shutil.copytree(CORDON.with_name("libexec"), folder / "libexec")
    shutil.copy(CORDON.with_name("unguarded-guest"), folder / "libexec/cordon-guest")
    return Path(shutil.copy(CORDON, folder))


def overhead(scratch: Path, emulated: bool) -> None:
    project, unguarded = make_project(scratch / "project"), make_unguarded(scratch / "unguarded")

    # Else the two builds would each probe KVM anew, every time.
    policy = scratch / "policy.yaml"
    policy.write_text(f"kvm: {'never' if emulated else 'require'}")

    def build(program: Path) -> float:
        return timed(
            program,
            "run",
            "--policy",
            policy,
            "--workspace",
            project,
            "--out",
            tempfile.mkdtemp(dir=scratch),
            "make",
        )

    ours, peer = medians(5, lambda: build(CORDON), lambda: build(unguarded))
    report("compile and test", ours, "without the guard", peer)


def until_paused(scratch: Path, script: str) -> float:
    """By the host's clock alone, so it includes the byte's way into the guest."""
    (scratch / "quiet.yaml").write_text("alerts: {file: none}")
    with sandbox(scratch, "--no-workspace", "--memory", "256M", "--policy", scratch / "quiet.yaml") as record:
        command = [str(CORDON), "exec", record["id"], "sh", "-c", f"echo; read line; {script}"]
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, bufsize=0
        ) as process:
            assert process.stdin and process.stdout
            for _ in range(2):
                process.stdout.readline()
                time.sleep(0.7)
                start = time.time()
                process.stdin.write(b"\n")
        paused = float(json.loads(run(CORDON, "quarantine", "show", record["id"], "--json"))["time_ms"])
    run(CORDON, "quarantine", "rm", record["id"])
    return paused + 0.5 - start * 1000


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        print(f"backend: {(used := backend(scratch))}")
        for what, script in TRAPS.items():
            times = [until_paused(scratch, script) for _ in range(9)]
            print(
                f"from {what} to a paused VM: median {statistics.median(times):.1f} ms, "
                f"at most {max(times):.1f} ms",
                flush=True,
            )
        overhead(scratch, "emulation" in used)


if __name__ == "__main__":
    main()
