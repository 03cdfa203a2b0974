"""What the benchmarks share: timing contenders in turns, and printing ratios."""

import json
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

CORDON = Path(__file__).resolve().parents[1] / "build/cordon"
# Without --network=none, runsc also sets up a network, which Cordon does not; that would flatter Cordon.
RUNSC_TRUE = ("runsc", "--network=none", "do", "/bin/true")

Contender = Callable[[], float]


def run(*command: str | Path) -> str:
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode != 0:
        raise SystemExit(f"{' '.join(map(str, command))} exited with {done.returncode}:\n{done.stderr}")
    return done.stdout


def timed(*command: str | Path) -> float:
    start = time.perf_counter()
    run(*command)
    return time.perf_counter() - start


@contextmanager
def sandbox(scratch: Path, *options: str | Path) -> Iterator[dict[str, Any]]:
    """A sandbox that stays, as its record."""
    record = json.loads(run(CORDON, "create", "--json", *options))
    try:
        yield record
    finally:
        run(CORDON, "rm", "--force", "--out", scratch / record["id"], record["id"])


def backend(scratch: Path) -> str:
    with sandbox(scratch, "--no-workspace") as record:
        return "{vmm}, {accelerator}".format(**record["isolation"])


def medians(rounds: int, *contenders: Contender) -> list[float]:
    """The contenders take turns, so that a slow spell of the machine hits them all. One round warms up."""
    samples = [[contender() for contender in contenders] for _ in range(rounds + 1)]
    return [statistics.median(column) for column in zip(*samples[1:], strict=True)]


def report(what: str, ours: float, peer_name: str, peer: float) -> None:
    print(
        f"{what}: {ours * 1000:.0f} ms; {peer_name}: {peer * 1000:.0f} ms; ratio {ours / peer:.2f}",
        flush=True,
    )
