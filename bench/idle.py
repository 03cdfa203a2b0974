"""What idle sandboxes cost: memory each, and processor time together. Usage: idle.py [COUNT]"""

import json
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from measure import CORDON, backend, run, sandbox

WATCH_SECONDS = 20


def family(supervisor: int) -> list[int]:
    return [supervisor, *map(int, Path(f"/proc/{supervisor}/task/{supervisor}/children").read_text().split())]


def is_cordons(pid: int) -> bool:
    return Path(f"/proc/{pid}/comm").read_text().startswith("cordon-")


def private_memory(pid: int) -> tuple[float, float]:
    """MiB of anonymous memory: the process's own, and its copies of pages of a template."""
    totals = [0.0, 0.0]
    in_guest = False
    for line in Path(f"/proc/{pid}/smaps").read_text().splitlines():
        if line.startswith("Anonymous:"):
            totals[in_guest] += int(line.split()[1]) / 1024
        elif not line.split()[0].endswith(":"):
            in_guest = line.removesuffix(" (deleted)").endswith("/memory")
    return totals[0], totals[1]


def processor_seconds(pids: list[int]) -> float:
    # The kernel's number for a process's own clock, as clock_getcpuclockid() makes it.
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in pids)


def main() -> None:
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 100
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        print(f"backend: {backend(Path(name))}")
        ids = [stack.enter_context(sandbox(Path(name), "--no-workspace"))["id"] for _ in range(count)]
        records = json.loads(run(CORDON, "ls", "--json"))
        families = [family(record["pid"]) for record in records if record["id"] in ids]
        everyone = [pid for members in families for pid in members]
        time.sleep(10)
        before = processor_seconds(everyone)
        time.sleep(WATCH_SECONDS)
        share = (processor_seconds(everyone) - before) / WATCH_SECONDS
        print(f"{count} idle sandboxes: {share:.2%} of one core")

        own = statistics.median(
            sum(private_memory(pid)[0] for pid in members if is_cordons(pid)) for members in families
        )
        vmm, guest = map(
            statistics.median,
            zip(*(private_memory(pid) for pid in everyone if not is_cordons(pid)), strict=True),
        )
        print(f"private MiB each: Cordon {own:.2f}, the VMM {vmm:.2f}, guest pages {guest:.2f}")
        answered = sum(run(CORDON, "exec", one, "printenv", "CORDON_SANDBOX").strip() == one for one in ids)
        print(f"{answered} of {count} answer")


if __name__ == "__main__":
    main()
