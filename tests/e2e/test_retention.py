"""What goes from the state folder, and what is spared."""

import json
import os
import shutil
import time
from pathlib import Path

import pytest
from agents import POISON, ClaudeCode
from harness import Cordon, eventually, install_warm, make_repository, write_tree
from serving import Served
from test_hook import holds

DAY = 86400
TRIP = ("run", "--no-workspace", "--memory", "256M", "cat", "/etc/hosts")


def plant(cordon, name, days, area="bundles", size=0, **files):
    """What a sandbox left that long ago. Returns its folder."""
    folder = write_tree(cordon.state / area / (name * 12), {"content": os.urandom(size), **files})
    age(folder, days)
    return folder


def age(folder, days):
    os.utime(folder, (time.time() - days * DAY,) * 2)


def test_by_default_a_bundle_goes_after_thirty_days(imageless):
    young, old = plant(imageless, "a", 29), plant(imageless, "b", 31)
    foreign = write_tree(imageless.state / "bundles/mine", {"file": ""})
    age(foreign, 400)
    assert imageless.json("retention", "show")["due"]["count"] == 1 and old.exists()
    assert imageless.json("retention", "apply")["removed"]["count"] == 1
    assert (young.exists(), old.exists(), foreign.exists()) == (True, False, True)


def test_the_oldest_make_room_but_not_one_just_made(imageless):
    folders = [
        plant(imageless, name, days, size=1 << 20) for name, days in zip("badc", (0, 0, 1, 2), strict=True)
    ]
    with open(folders[2] / "sparse", "wb") as file:
        file.truncate(1 << 30)
    age(folders[2], 1)
    assert "of 1 sandboxes are now due" in imageless("retention", "set", "--size", "3.5M").stderr
    imageless("retention", "apply")
    assert [folder.exists() for folder in folders] == [True, True, True, False]
    imageless("retention", "set", "--size", "1K")
    imageless("retention", "apply")
    assert [folder.exists() for folder in folders] == [True, True, False, False]


def test_neither_a_closed_incident_nor_a_giant_pushes_bundles_out(imageless):
    closed, giant = (
        plant(imageless, "a", 1, "quarantine", 3 << 20, closed=""),
        plant(imageless, "b", 2, size=5 << 20),
    )
    bundles = [plant(imageless, name, 3, size=1 << 20) for name in "cd"]
    from_the_future = plant(imageless, "e", -400, size=5 << 20)
    imageless("retention", "set", "--size", "4M")
    imageless("retention", "apply")
    assert all(map(Path.exists, bundles)) and not any(map(Path.exists, [closed, giant, from_the_future]))


def test_a_small_disk_has_a_small_default(imageless, wrapped):
    imageless.state.mkdir()
    small = wrapped(imageless, "--size", str(100 << 20), "--tmpfs", imageless.state)
    assert small.json("retention", "show")["size"] == 10 << 20


def test_an_agent_that_goes_on_after_its_text_was_removed_is_still_held(imageless, tmp_path):
    agent = ClaudeCode(imageless, make_repository(tmp_path / "project", {"a": ""})).install()
    agent.start(), agent.reads(POISON)
    (journal,) = imageless.state.glob("conversations/*/journal")
    age(journal, 29)
    imageless("retention", "apply")
    assert b"evil.example" in journal.read_bytes()
    age(journal, 31)
    imageless("retention", "apply")
    assert b"evil.example" not in journal.read_bytes() and "removed by retention" in holds(agent)


def test_a_conversation_that_is_idle_loses_its_drives(cordon):
    def conversation(name, days):
        folder = write_tree(cordon.state / "conversations" / name, {"journal": "", "base.erofs": ""})
        age(folder / "journal", days)
        return folder

    folders = [conversation(*each) for each in [("fresh", 0.5), ("idle", 2), ("busy", 31)]]
    cordon.create("--no-workspace", "--name", "busy")
    cordon("retention", "apply")
    left = [sorted(path.name for path in folder.glob("*")) for folder in folders]
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
    assert left == [["base.erofs", "journal"], ["journal"], ["base.erofs", "journal"]]


def test_open_incidents_that_take_too_much_stop_new_sandboxes(shared, tmp_path, request):
    install_warm(shared / "crowded")
    cordon = Cordon(shared / "crowded", tmp_path)
    cordon("retention", "set", "--size", "1M")
    plant(cordon, "a", 1, "quarantine", **{"memory.elf": os.urandom(2 << 20)})
    cordon("retention", "apply")
    cordon("run", "--no-workspace", "true")
    plant(cordon, "b", 1, "quarantine", 2 << 20)
    cordon("retention", "apply")
    cordon.refuses("run", "--no-workspace", "true", saying="more than 1M besides their dumps")
    server = Served(cordon)
    request.addfinalizer(server.stop)
    server.request("GET", "/ready", status=503)
    server.request("POST", "/sandboxes", {}, status=503)
    cordon("quarantine", "close", "b" * 12)
    server.request("GET", "/ready", status=204)
    cordon("run", "--no-workspace", "true")


def test_an_open_incident_is_spared_with_its_bundle_until_it_is_closed(imageless):
    report = {"report.json": json.dumps({"version": 1, "sandbox": "a" * 12, "time": "then"})}
    evidence, bundle = plant(imageless, "a", 400, "quarantine", **report), plant(imageless, "a", 400)
    without_report = plant(imageless, "b", 400, "quarantine")
    imageless("retention", "set", "--size", "1K", "--age", "1s")
    assert imageless.json("retention", "apply")["open"]["count"] == 2 and bundle.exists()
    imageless("quarantine", "close", "a" * 12)
    assert [report["open"] for report in imageless.json("quarantine", "ls")] == [True, False]
    age(evidence, 1)
    imageless("retention", "apply")
    assert (evidence.exists(), bundle.exists(), without_report.exists()) == (False, False, True)


def test_no_limit_and_settings_that_cannot_be_read(imageless):
    old = plant(imageless, "a", 4000, size=5000)
    imageless("retention", "set", "--age", "0", "--size", "0")
    imageless("retention", "apply")
    for text, saying in [("{", "damaged"), ('{"version": 1}', "damaged"), ('{"version": 2}', "newer Cordon")]:
        (imageless.state / "retention.json").write_text(text)
        imageless.refuses("retention", "apply", saying=saying)
    assert old.exists()
    imageless("retention", "set", "--age", "2d", "--size", "1G")
    assert imageless.json("retention", "show")["age"] == 2 * DAY


@pytest.mark.parametrize(
    ("options", "saying"),
    [
        ([], "--age, --size"),
        (["--age", "soon"], "--age"),
        (["--age", "30"], "needs a unit, as in 30d"),
        (["--size", "-1"], "--size"),
    ],
)
def test_bad_limits(imageless, options, saying):
    imageless.refuses("retention", "set", *options, saying=saying)


def test_a_sandbox_sweeps_as_it_ends_and_dumps_cannot_pile_up(shared, tmp_path):
    install_warm(shared / "retained")
    cordon = Cordon(shared / "retained", tmp_path)
    old = plant(cordon, "a", 2)
    cordon("retention", "set", "--age", "24h", "--size", "1M")
    cordon(*TRIP, status=123)
    eventually(lambda: not old.exists())
    cordon(*TRIP, status=123)
    first, second = cordon.json("quarantine", "ls")
    assert "memory.elf" in first["sha256"] and first["problems"] == []
    assert set(second["sha256"]) == set(first["sha256"]) - {"memory.elf"}
    assert "open incidents already take more than 1M" in second["problems"][0]
    assert second["alert"] == "delivered"
