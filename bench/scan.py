"""The scanner's quality and speed, beside Semgrep and Bandit where they are installed.

Usage: scan.py [--owasp FOLDER] [--semgrep-rules FOLDER] [MATURE_CODE...]
"""

import argparse
import csv
import json
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from measure import CORDON, medians, report, run

ENDINGS = {".py", ".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".java", ".go"}
CATEGORIES = {"sqli": 89, "cmdi": 78, "pathtraver": 22}

# The names of files without their endings, each with a CWE.
Flagged = set[tuple[str, int]]


def run_json(folder: Path, *command: str | Path) -> tuple[float, Any]:
    start = time.perf_counter()
    done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode not in (0, 1):
        raise SystemExit(f"{command[0]} exited with {done.returncode}:\n{done.stderr[-2000:]}")
    return time.perf_counter() - start, json.loads(done.stdout)


def cordon(folder: Path, *options: str) -> tuple[float, Any]:
    return run_json(folder, CORDON, "scan", "--format", "json", *options)


def semgrep(folder: Path, rules: Path) -> tuple[float, Any]:
    quiet = ("--metrics=off", "--disable-version-check", "--quiet", "--json")
    return run_json(folder, "semgrep", "scan", *quiet, "--config", rules, ".")


def code_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.suffix in ENDINGS and path.is_file())


def copy_code(folder: Path, scratch: Path) -> Path:
    """So that every tool gets the same files: Semgrep would leave out the tests, and Cordon read the rest."""
    copy = Path(tempfile.mkdtemp(dir=scratch))
    for path in code_files(folder):
        target = copy / path.relative_to(folder)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, target)
    (copy / ".semgrepignore").touch()
    return copy


def score(tool: str, flagged: Flagged, owasp: Path) -> None:
    with (owasp / "expectedresults-1.2.csv").open() as file:
        cases = list(csv.reader(file))[1:]
    for category, cwe in CATEGORIES.items():
        real, safe = (
            [(case[0], cwe) in flagged for case in cases if case[1:3] == [category, truth]]
            for truth in ("true", "false")
        )
        print(
            f"{tool}, {category}: found {sum(real)} of {len(real)}, false alarms {sum(safe)} of {len(safe)}"
        )


def measure_owasp(owasp: Path, rules: Path | None, scratch: Path) -> None:
    code = copy_code(owasp, scratch)
    ours, result = cordon(code)
    score("Cordon", {(Path(each["path"]).stem, each["cwe"]) for each in result["findings"]}, owasp)
    if rules:
        theirs, result = semgrep(code, rules)
        flagged = {
            (Path(each["path"]).stem, int(cwe))
            for each in result["results"]
            for cwe in re.findall(r"CWE-(\d+)", str(each["extra"]["metadata"].get("cwe")))
        }
        score("Semgrep", flagged, owasp)
        report("OWASP Benchmark", ours, "Semgrep", theirs)


def measure_mature(folder: Path, rules: Path | None, scratch: Path) -> None:
    lines = sum(path.read_bytes().count(b"\n") for path in code_files(folder))
    result = cordon(folder)[1]
    blocking = [each for each in result["findings"] + result["not_scanned"] if each["blocking"]]
    print(
        f"{folder.name}: {lines} lines, {len(blocking)} blocking, {len(result['findings'])} findings in all"
    )
    for each in blocking:
        print(f"  {each['path']}:{each.get('line', 0)}: {each.get('message') or each['reason']}")
    code = copy_code(folder, scratch)
    ours = cordon(code)[0]
    print(f"{folder.name}: {lines / ours:.0f} lines a second", flush=True)
    if rules:
        report(folder.name, ours, "Semgrep", semgrep(code, rules)[0])
    if shutil.which("bandit") and any(code.rglob("*.py")):
        report(folder.name, ours, "Bandit", run_json(code, "bandit", "-q", "-r", "-f", "json", ".")[0])
    measure_patch(folder.name, code)


def measure_patch(name: str, code: Path) -> None:
    """Twenty files, taken evenly from the list of all, each get a line more."""
    run("git", "-C", code, "init", "--quiet")
    # Or it would repack in the background, during the timing.
    run("git", "-C", code, "config", "gc.auto", "0")
    run("git", "-C", code, "add", ".")
    run(
        "git",
        "-C",
        code,
        "-c",
        "user.name=Bench",
        "-c",
        "user.email=bench@cordon.test",
        "commit",
        "-qm",
        "first",
    )
    files = [path for path in code_files(code) if path.stat().st_size]
    chosen = files[:: max(len(files) // 20, 1)][:20]
    for path in chosen:
        with path.open("a") as file:
            file.write("\n# more\n" if path.suffix == ".py" else "\n// more\n")
    run("git", "-C", code, "diff", f"--output={code}.patch")
    by_diff, by_base = medians(
        9, lambda: cordon(code, "--diff", f"{code}.patch")[0], lambda: cordon(code, "--base", "HEAD")[0]
    )
    size = sum(path.stat().st_size for path in chosen) // 1024
    print(
        f"{name}, a patch of {len(chosen)} files ({size} KiB): "
        f"--diff {by_diff * 1000:.0f} ms, --base {by_base * 1000:.0f} ms"
    )


SHAPES: dict[str, Callable[[int], str]] = {
    "functions that call the one before": lambda n: f"def f{n + 1}(a):\n    return f{n}(a + 'x')\n",
    "branches in one function": lambda n: (
        ("" if n else "def f(a):\n") + f"    if a.b{n}: c{n} = a + c{n - 1}\n"
    ),
    "routes": lambda n: (
        f"@app.get('/{n}')\ndef f{n}(a):\n    db.execute('select 1 from b where c = ?', [a])\n"
    ),
}


def measure_growth(scratch: Path) -> None:
    for name, shape in SHAPES.items():
        times = []
        for count in (5000, 40000):
            folder = Path(tempfile.mkdtemp(dir=scratch))
            (folder / "app.py").write_text("".join(map(shape, range(count))))
            seconds, result = cordon(folder)
            if result["not_scanned"]:
                raise SystemExit(f"{name}: {result['not_scanned']}")
            times.append(seconds)
        report(f"8 times as many {name}", times[1], "once", times[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--owasp", type=Path)
    parser.add_argument("--semgrep-rules", type=Path)
    parser.add_argument("mature", type=Path, nargs="*")
    arguments = parser.parse_args()
    rules = arguments.semgrep_rules and arguments.semgrep_rules.resolve()
    with tempfile.TemporaryDirectory() as scratch:
        measure_growth(Path(scratch))
        if arguments.owasp:
            measure_owasp(arguments.owasp, rules, Path(scratch))
        for folder in arguments.mature:
            measure_mature(folder.resolve(), rules, Path(scratch))


if __name__ == "__main__":
    main()
