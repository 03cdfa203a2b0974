"""A large checkout going in, against cp -a; and a small change coming out of it, against a small checkout."""

import random
import tempfile
import time
from pathlib import Path

from measure import CORDON, backend, medians, report, run, sandbox, timed

FILES_PER_FOLDER = 50


def make_checkout(folder: Path, files: int) -> Path:
    generator = random.Random(files)
    for number in range(files):
        group = number // FILES_PER_FOLDER
        path = folder / f"part{group // 32}/module{group % 32}/file{number % FILES_PER_FOLDER}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(generator.randbytes(generator.randint(100, 4000)).hex("\n", 32))
    identity = ("-c", "user.name=Bench", "-c", "user.email=bench@cordon.example", "-c", "gc.auto=0")
    for step in (["init"], ["add", "."], ["commit", "--message", "All"], ["gc"]):
        run("git", "-C", folder, *identity, *step)
    return folder


def measure_in(scratch: Path, checkout: Path) -> None:
    def create() -> float:
        start = time.perf_counter()
        with sandbox(scratch, "--workspace", checkout):
            return time.perf_counter() - start

    def copy() -> float:
        run("sync")
        elapsed = timed("cp", "-a", checkout, tempfile.mkdtemp(dir=scratch))
        run("sync")
        return elapsed

    ours, peer = medians(7, create, copy)
    report("cordon create, 50,000 files", ours, "cp -a", peer)


def measure_out(scratch: Path, large: Path, small: Path) -> None:
    with sandbox(scratch, "--workspace", large) as first, sandbox(scratch, "--workspace", small) as second:
        for record in (first, second):
            run(
                CORDON,
                "exec",
                record["id"],
                "sed",
                "-i",
                "1d",
                *(f"part0/module{n}/file0.txt" for n in range(10)),
            )
        ours, peer = medians(
            15, lambda: timed(CORDON, "diff", first["id"]), lambda: timed(CORDON, "diff", second["id"])
        )
    report("cordon diff, 10 changes in 50,000 files", ours, "in 500 files", peer)


def main() -> None:
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        scratch = Path(name)
        print(f"backend: {backend(scratch)}")
        large = make_checkout(scratch / "large", 50_000)
        measure_in(scratch, large)
        measure_out(scratch, large, make_checkout(scratch / "small", 500))


if __name__ == "__main__":
    main()
