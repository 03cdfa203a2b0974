"""A whole short sandbox, against gVisor's. Run as root, which runsc needs."""

import tempfile
from pathlib import Path

from measure import CORDON, RUNSC_TRUE, backend, medians, report, timed


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        print(f"backend: {backend(Path(scratch))}")
        ours, peer = medians(
            40,
            lambda: timed(
                CORDON, "run", "--no-workspace", "--out", tempfile.mkdtemp(dir=scratch), "--", "true"
            ),
            lambda: timed(*RUNSC_TRUE),
        )
        report("cordon run --no-workspace -- true", ours, "runsc do /bin/true", peer)


if __name__ == "__main__":
    main()
