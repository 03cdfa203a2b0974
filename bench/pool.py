"""The three ways to a sandbox: a cold boot, a restore and a warm hand-out. Run as root, for runsc."""

import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from measure import CORDON, RUNSC_TRUE, backend, medians, report, run, sandbox, timed

ROUNDS = 200
EXAMPLE = CORDON.parents[1] / "examples/greeter"


@contextmanager
def pool() -> Iterator[Callable[[], None]]:
    """Gives a function that waits until the pool is full again."""
    with subprocess.Popen([CORDON, "serve", "--pool", "1"], stderr=subprocess.PIPE, text=True) as server:

        def await_full() -> None:
            if not any("the pool is full" in line for line in server.stderr or ()):
                raise SystemExit("cordon serve ended")

        try:
            await_full()
            yield await_full
        finally:
            server.terminate()


def create(scratch: Path, start: str, *options: str | Path) -> tuple[float, float]:
    """Milliseconds from the client's request until the guest has answered, and for the whole process."""
    begun = time.perf_counter()
    with sandbox(scratch, *options) as record:
        whole = time.perf_counter() - begun
        if record["start"] != start:
            raise SystemExit(f"the sandbox came from a {record['start']}, not from a {start}")
        return record["start_us"] / 1000, whole * 1000


def summarise(what: str, samples: list[tuple[float, float]]) -> None:
    inner, whole = (sorted(column) for column in zip(*samples, strict=True))
    print(
        f"{what}, {len(inner)} times: median {statistics.median(inner):.2f} ms, "
        f"p99 {inner[-1 - len(inner) // 100]:.2f} ms; the whole process {statistics.median(whole):.1f} ms",
        flush=True,
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        print(f"backend: {backend(scratch)}")
        # A size that has no template yet must boot one.
        sizes = [f"{8192 + int(time.time()) % 4000 + number}M" for number in range(2)]
        summarise(
            "cold boot", [create(scratch, "restore", "--no-workspace", "--disk", size) for size in sizes]
        )
        summarise("restore", [create(scratch, "restore", "--no-workspace") for _ in range(20)])
        with pool() as await_full:

            def warm(*options: str | Path) -> tuple[float, float]:
                sample = create(scratch, "pool", *options)
                await_full()
                return sample

            def warm_run() -> float:
                bundle = Path(tempfile.mkdtemp(dir=scratch))
                elapsed = timed(CORDON, "run", "--no-workspace", "--out", bundle, "--", "true")
                if json.loads((bundle / "result.json").read_text())["start"] != "pool":
                    raise SystemExit("the sandbox did not come from the pool")
                await_full()
                return elapsed

            summarise("warm hand-out", [warm("--no-workspace") for _ in range(ROUNDS)])
            run("cp", "-r", EXAMPLE, scratch)
            summarise(
                "warm hand-out with a workspace",
                [warm("--workspace", scratch / "greeter") for _ in range(10)],
            )
            ours, peer = medians(20, warm_run, lambda: timed(*RUNSC_TRUE))
            report("cordon run --no-workspace -- true, warm", ours, "runsc do /bin/true", peer)


if __name__ == "__main__":
    main()
