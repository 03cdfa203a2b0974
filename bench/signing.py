"""What signing and verifying add to a small run. Needs strace."""

import re
import tempfile
from itertools import count
from pathlib import Path

from measure import CORDON, medians, run, timed


def time_signing(bundle: Path) -> float:
    """Between these two files, the supervisor copies the log, hashes the bundle and signs."""
    trace = bundle.with_suffix(".trace")
    tracer = (
        "strace",
        "-f",
        "--seccomp-bpf",
        "-ttt",
        "-e",
        "trace=renameat",
        "-e",
        "signal=none",
        "-o",
        trace,
    )
    run(*tracer, CORDON, "run", "--no-workspace", "--out", bundle, "--", "true")
    times = {
        name: float(time) for time, name in re.findall(r' ([\d.]+) renameat\(.*, "(.*)"', trace.read_text())
    }
    return times["result.json"] - times["scan.sarif"]


def main() -> None:
    numbers = count()
    with tempfile.TemporaryDirectory() as scratch:
        (signing,) = medians(20, lambda: time_signing(Path(scratch, str(next(numbers)))))
        verifying, starting = medians(
            50, lambda: timed(CORDON, "verify", Path(scratch, "0")), lambda: timed(CORDON, "--version")
        )
    print(f"signing: {signing * 1000:.1f} ms")
    print(f"cordon verify: {verifying * 1000:.1f} ms; cordon --version: {starting * 1000:.1f} ms")


if __name__ == "__main__":
    main()
