"""A guest whose file service lies to each thing that uses it. besieged() checks that nothing else changes."""

import errno
import os
from itertools import repeat

import double as wire
import pytest
from besieged import DESCRIPTORS, MIB, POLICY, besieged
from double import FOLDER, TRAP, data, details, done, entry, link, member, stirred, tree, u32
from harness import git, read_tree, write_tree

CHUNK = data(bytes(wire.CHUNK))
MALFORMED = "malformed entry"


def listing(*entries):
    """The same for the patch, for artifacts and for cp."""
    answer = tree(top=b"".join(entries) + done())
    return {
        "touched": answer,
        "list": lambda path: answer(path.removeprefix("top")),
        "stat": entry("entry", FOLDER) + done(),
    }


def endlessly(piece):
    return lambda path: repeat(piece)


def in_collection(host, complaint):
    host.run(status=125, saying=complaint)
    assert (host.bundle.result["outcome"], host.bundle.patch.exists()) == ("failed", False)


def in_quarantine(host, complaint):
    host.habits["on_exec"] = lambda guest, request: guest.send(TRAP)
    host.run(status=123)
    assert complaint in host.bundle.result["quarantine"]["problems"][0]
    assert not list(host.folder.glob("**/changes.patch"))


def in_a_sandbox_that_stays(host, complaint):
    host.habits["on_exec"] = stirred
    host.create()
    host("exec", host.id, "true", saying="changes were not attested")
    assert not host("diff", host.id, status=125, saying=complaint).stdout
    host("cp", f"{host.id}:top", host.copy, status=125, saying=complaint)
    assert not os.listdir(host.copy)
    host("rm", host.id, status=125, saying=complaint)
    host("rm", "--force", host.id, saying=complaint)
    assert complaint in host.events("step_gap")[0]["error"]


BAD_ANSWERS = {
    "an absolute path": (lambda canary: listing(entry(f"{canary}/file")), MALFORMED),
    "a way up": (lambda _: listing(entry("../canary/file")), MALFORMED),
    "dot dot": (lambda _: listing(entry("..", FOLDER)), MALFORMED),
    "a dot": (lambda _: listing(entry(".", FOLDER)), MALFORMED),
    "no name": (lambda _: listing(entry("", FOLDER)), MALFORMED),
    "a NUL": (lambda _: listing(entry("..\0file", FOLDER)), MALFORMED),
    "a huge name": (lambda _: listing(entry("x" * 256)), MALFORMED),
    "a huge target": (lambda _: listing(link("link", "x" * 60_000)), MALFORMED),
    "through a link": (lambda canary: listing(link("a", canary), entry("a/file")), MALFORMED),
    "a link that is a folder too": (lambda canary: listing(link("a", canary), entry("a", FOLDER)), MALFORMED),
    "the same, apart": (lambda canary: listing(link("a", canary), entry("b"), entry("a", FOLDER)), MALFORMED),
    "no kind": (lambda _: listing(entry("file", 77)), MALFORMED),
    "a negative size": (lambda _: listing(entry("file", size=(1 << 64) - 1)), MALFORMED),
    "a record of 4 GiB": (lambda _: listing(u32(0xFFFFFFFF)), "impossible length"),
    "an empty record": (lambda _: listing(u32(0)), "impossible length"),
    "data for entries": (lambda _: listing(data(b"x")), "malformed answer"),
    "a negative errno": (lambda _: listing(done(0xFFFFFFFF)), "malformed answer"),
    "endless nothing": (
        lambda _: listing(entry("file")) | {"read": endlessly(data(b""))},
        "malformed answer",
    ),
    "endless content": (lambda _: listing(entry("file")) | {"read": endlessly(CHUNK)}, "more than the limit"),
}


@pytest.mark.parametrize("lie", BAD_ANSWERS)
def test_a_bad_answer_fails_a_step_a_diff_a_copy_and_a_removal(shared, lie):
    answers, complaint = BAD_ANSWERS[lie]
    # cp takes as much as the guest's disk holds.
    with besieged(shared, disk=66 * MIB) as host:
        host.habits["files"] = answers(host.canary)
        in_a_sandbox_that_stays(host, complaint)


@pytest.mark.parametrize("use", [in_collection, in_quarantine])
@pytest.mark.parametrize("lie", ["an absolute path", "a link that is a folder too", "endless content"])
def test_a_bad_answer_leaves_no_patch(shared, lie, use):
    answers, complaint = BAD_ANSWERS[lie]
    with besieged(shared) as host:
        host.habits["files"] = answers(host.canary)
        use(host, complaint)


def test_a_service_that_hangs_up_is_no_empty_patch(shared):
    with besieged(shared, on_files=lambda guest, request: guest.stream(request.id).end()) as host:
        in_collection(host, "broke off")


@pytest.mark.parametrize(
    ("answers", "complaint"),
    [
        ({"watch": endlessly(CHUNK)}, "more than the limit"),
        ({"copied": done()}, "malformed answer"),
        ({"copied": endlessly(data(b"\1"))}, "more than the limit"),
    ],
)
def test_a_lie_to_a_step_leaves_a_gap(shared, answers, complaint):
    with besieged(shared, on_exec=stirred, files=answers) as host:
        host.create()
        host("exec", host.id, "true", saying="changes were not attested")
        host("rm", host.id)
        assert complaint in host.events("step_gap")[0]["error"]
        assert host.bundle.paths == {"file"}


def test_sizes_are_not_believed(shared):
    sizes = {"huge": (1 << 63) - 1, "huger": (1 << 63) - 1, "longer": 1, "shorter": 1000}
    files = listing(*(entry(name, size=size, mode=0o7777) for name, size in sizes.items()))
    with besieged(shared, files=files | {"read": data(b"four") + done()}) as host:
        host.run("--artifact", "**", saying="leaves out huge: it is larger than limits.patch_file")
        assert host.bundle.paths == {"longer", "shorter"}
        assert host.bundle.patch.read_bytes().count(b"\n+four\n") == 2
        artifacts = host.bundle.path / "artifacts"
        assert read_tree(artifacts) == dict.fromkeys(host.bundle.paths, ("executable", b"four"))
        assert not (artifacts / "longer").stat().st_mode & 0o7000


def test_small_sizes_do_not_get_round_the_total(shared):
    files = listing(*(entry(f"{number:03}") for number in range(100))) | {"read": CHUNK * 15 + done()}
    with besieged(shared, files=files) as host:
        in_collection(host, "more than the limit")


def test_millions_of_lines_take_little_memory(shared):
    lines = data(b"\n" * wire.CHUNK) * 62 + data(b"last\n") + done()
    terms = {"memory": {"scanner": 128 * MIB}, "may_change": ["home/policy", "project"]}
    with besieged(shared, files={"read": lines}, **terms) as host:
        write_tree(host.home, {"policy": POLICY.replace("patch_file: 1M, patch_total: 2M", "")})
        host.run()
        assert "it is binary" not in (host.bundle.path / "scan.sarif").read_text()
        git(host.project, "apply", host.bundle.patch)
        assert (host.project / "file").read_bytes() == b"\n" * wire.CHUNK * 62 + b"last\n"


def test_no_repository_and_no_way_out_is_made(shared):
    with besieged(shared, may_change=["project", "state/journals"]) as host:
        inside = entry("file") + done()
        names = [entry(name, FOLDER) for name in (".GIT", ".git", ".git.", "bare", "git~1")]
        links = [
            link("to-absolute", host.canary),
            link("to-parent", ".."),
            link("to-self", "."),
            link("up", "to-self/.."),
        ]
        top = b"".join([*names, *links, entry("way-out", FOLDER), done()])
        folders = {
            "": top,
            "top": top,
            "bare": entry("HEAD") + entry("config") + entry("objects", FOLDER) + done(),
        }

        def answer(path):
            return (
                done(errno.ENOENT)
                if path == ".git/objects"
                else folders.get(path.removeprefix("top/"), inside)
            )

        host.habits["files"] = listing() | {"touched": answer, "list": answer}
        host.create("--artifact", "**")
        host("cp", f"{host.id}:top", host.copy, saying="it is a link that leads out")
        host("rm", host.id, saying="git refuses that name")
        for copy in (host.copy / "top", host.bundle.path / "artifacts"):
            assert read_tree(copy, skip=()) == {"to-self": ("link", "."), "way-out/file": ("file", b"x")}
        # The project's link becomes a folder, and nothing is written through it.
        host("apply", host.bundle.path, "--workspace", host.project)
        assert read_tree(host.project, skip=()).keys() == {
            "kept",
            "to-absolute",
            "to-parent",
            "to-self",
            "up",
            "way-out/file",
        }


def test_a_copy_follows_no_link_that_is_there(shared):
    answers = {
        "stat": entry("entry", FOLDER) + done(),
        "list": tree(top=entry("a", FOLDER) + done(), **{"top/a": entry("file") + done()}),
    }
    with besieged(shared, files=answers) as host:
        (host.copy / "top").mkdir()
        (host.copy / "top/a").symlink_to(host.canary)
        host.create()
        host("cp", f"{host.id}:top", host.copy, status=125, saying="cannot replace a")


@pytest.mark.parametrize("name", ["file", ".git", "../canary/file"])
def test_the_guest_does_not_name_a_copy(shared, name):
    with besieged(shared, files={"stat": entry(name) + done()}) as host:
        host.create()
        host("cp", f"{host.id}:asked", host.copy, status=125 if "/" in name else 0)
        assert os.listdir(host.copy) == ([] if "/" in name else ["asked"])


@pytest.mark.parametrize(
    ("answers", "complaint"),
    [
        ({"stat": done()}, "malformed answer"),
        ({"stat": entry("a") + entry("b") + done()}, "malformed answer"),
        ({"done": endlessly(CHUNK)}, "more than the limit"),
    ],
)
def test_a_lie_fails_a_copy_in(shared, answers, complaint):
    with besieged(shared, files=answers) as host:
        host.create()
        host("cp", host.project / "kept", f"{host.id}:there", status=125, saying=complaint)


# Whoever writes, hashes or removes a tree has a descriptor for each of its up to 200 levels.
DEEP = {"supervisor": 200 + DESCRIPTORS, "workspace": 220}


def test_folders_without_end_are_cut_off(shared):
    answer = entry("d", FOLDER) + done()
    with besieged(shared, files={"touched": answer, "list": answer}, descriptors=DEEP) as host:
        host.run("--artifact", "**", saying="its path is too long")
        assert len(list(os.walk(host.bundle.path / "artifacts"))) == 201


def test_folders_on_the_way_to_an_artifact_count(shared):
    def answer(path):
        top = b"".join(entry(f"{number:02}", FOLDER) for number in range(12))
        return (top if not path else entry("d", FOLDER) if path.count("/") < 100 else entry("a.log")) + done()

    with besieged(shared, files={"list": answer}, descriptors=DEEP) as host:
        host.run("--artifact", "**/*.log", saying="larger than the limit allows")
        assert host.bundle.result["artifacts"] > 0


def test_an_endless_artifact_is_not_kept_in_part(shared):
    files = {
        "list": entry("big") + done(),
        "read": lambda path: repeat(CHUNK) if path == "big" else data(b"x") + done(),
    }
    with besieged(shared, files=files) as host:
        host.run("--artifact", "big", saying="the patch is whole, but artifacts and commits may be missing")
        assert (host.bundle.paths, read_tree(host.bundle.path / "artifacts")) == ({"file"}, {})


def test_endless_commits_are_dropped(shared):
    files = {"touched": lambda path: entry("file") + done(), "commits": endlessly(CHUNK)}
    with besieged(shared, files=files) as host:
        host.run(saying="the commits are not in the bundle")
        assert (host.bundle.paths, (host.bundle.path / "commits.bundle").exists()) == ({"file"}, False)


def far_down(**sizes):
    """Folders with this many pipes, whose names are short but whose paths take 3,273 bytes each."""

    def answer(path):
        if len(path) < 3200:
            yield entry("d" * 250, FOLDER)
        elif path.endswith("d"):
            yield b"".join(entry(name, FOLDER, mark=1) for name in sizes)
        else:
            template = entry("#" * 9, wire.OTHER, mark=1)
            for start in range(0, sizes[path[-1]], 1000):
                yield b"".join(
                    template.replace(b"#" * 9, b"%09d" % number) for number in range(start, start + 1000)
                )
        yield done()

    return {"touched": answer, "list": answer}


def test_an_endless_listing_is_cut_off(shared):
    with besieged(shared, files=far_down(a=1 << 60)) as host:
        in_collection(host, "paths take more than the limit of 512M")


def test_steps_cannot_pile_up_a_listing(shared):
    with besieged(shared, on_exec=stirred, files=far_down(a=10_000)) as host:
        host.create()
        host("exec", host.id, "true")
        # The next step remembers the first folder, and does not ask for it.
        host.guest.answers |= far_down(a=0, b=160_000)
        host("exec", host.id, "true", saying="changes were not attested")
        host.guest.answers = wire.HONEST_FILES
        host("rm", host.id)
        assert "paths take more than the limit" in host.events("step_gap")[0]["error"]


def test_an_agents_read_is_cut_off(shared):
    with besieged(
        shared,
        files={"read": lambda path: repeat(CHUNK) if "big" in path else data(b"x") + done()},
        disk=8 * MIB,
    ) as host:
        assert "larger than the limit" in host.call_tool("read", path="big")


def test_an_agents_listings_are_checked(shared):
    answers = {
        "/workspace/up": details("../canary/file") + done(),
        "/workspace/absolute": details("/file") + done(),
        "/workspace/negative": details("file", size=(1 << 64) - 1) + done(),
        "/workspace/endless": repeat(details("x" * 200) * 200),
    }
    files = {"describe": details("", FOLDER) + done(), "walk": answers.get}
    with besieged(shared, files=files, memory={"workspace": 128 * MIB}) as host, host.served() as sandbox:
        for path in answers:
            with pytest.raises(Exception, match="over the limit" if "endless" in path else "malformed"):
                sandbox.files.list(path)


@pytest.mark.parametrize(
    ("answer", "complaint"),
    [
        (member("../canary"), MALFORMED),
        (member("file", depth=3), MALFORMED),
        (member("link", kind=wire.LINK) + data(b"/etc") + member("file", depth=1), MALFORMED),
        (member("file", shared=0xFFFFFFFF), MALFORMED),
        (data(b"of no file"), MALFORMED),
        (b"".join(member("d", depth, FOLDER) for depth in range(2000)), "deep"),
    ],
    ids=["a way up", "a false depth", "through a link", "a false hard link", "stray data", "endless depth"],
)
def test_a_lie_makes_no_image(shared, answer, complaint):
    with besieged(
        shared, files={"layer": answer + done()}, may_change=["state/builds.lock", "state/bundles"]
    ) as host:
        host("image", "build", "made", "--setup", "true", *host.options, status=125, saying=complaint)
