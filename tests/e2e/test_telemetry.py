"""What the guest reports, and how `cordon log` tells it."""

import json

from harness import eventually, write_tree


def test_the_log_tells_what_the_agent_did(cordon, sandbox):
    sandbox.sh(
        "echo a >a; mv a 'b c'; rm b*; curl -s http://site.example:81; "
        "bash -c 'echo x >/dev/udp/udp.example/53'; sh -c 'exit 3'",
        status=3,
    )
    events = sandbox.events()
    shell, move = [event for event in events if event["type"] == "process_start"][:2]
    assert (move["arguments"], move["parent"], move["user"], move["source"]) == (
        ["mv", "a", "b c"],
        shell["pid"],
        1000,
        "guest",
    )
    story = cordon("log", sandbox.id).stdout.decode()
    told = [
        "command 1: $ sh -c",
        "wrote /workspace/a",
        "mv a 'b c'",
        "renamed /workspace/a to /workspace/b c",
        "deleted /workspace/b c",
        "connected to site.example:81",
        "refused site.example:81",
        "sent UDP to udp.example:53",
        "] ended with status 3",
        "command 1 ended",
    ]
    places = [story.split("\n", 2)[2].find(text) for text in told[1:]]
    assert told[0] in story and min(places) >= 0 and places == sorted(places)
    cordon("rm", sandbox.id)
    assert cordon("log", sandbox.id).stdout.decode().startswith(story)


def test_guest_text_stays_text(cordon, sandbox):
    sandbox.sh(r"""name=$(printf 'a\033]0;x\007\n00:00:00 forged\377'); touch "$name" """)
    for options in ([], ["--json"]):
        output = cordon("log", sandbox.id, *options).stdout
        assert b"forged" in output and b"\x1b" not in output and b"\n00:00:00" not in output


def test_following_ends_with_the_sandbox(cordon, sandbox):
    with cordon.start("log", sandbox.id, "-f", "--json") as follower:
        sandbox.sh("sleep 1; touch late", "-d")
        eventually(lambda: json.loads(follower.stdout.readline()).get("path") == "/workspace/late")
        cordon("rm", sandbox.id)
        assert json.loads(follower.stdout.readlines()[-1])["type"] == "finished"
        assert follower.wait() == 0


def test_a_flood_is_summarised_and_hides_no_trap(cordon, bundle):
    script = "cd /dev/shm; for i in $(seq 20000); do : >flood; done; cat ~/.ssh/id_rsa"
    cordon("run", "--no-workspace", "--memory", "256M", "--out", bundle.path, "sh", "-c", script, status=123)
    logged = sum(event["type"] == "file_write" for event in bundle.events)
    counted = sum(
        event["skipped"].get("file_write", 0) + event["lost"]
        for event in bundle.events
        if event["type"] == "summary"
    )
    assert logged + counted == 20000 and 0 < counted == bundle.result["guard"]["unlogged"]
    assert ["cat", "/home/agent/.ssh/id_rsa"] in [event.get("arguments") for event in bundle.events]


def test_a_log_that_is_not_there_or_damaged(imageless, tmp_path):
    imageless.refuses("log", "nothing", saying="neither a sandbox nor a bundle")
    (tmp_path / "events.jsonl").write_text("[]\n")
    imageless.refuses("log", tmp_path, saying="line 1 of the log is damaged")


def test_changing_a_file_is_one_write(cordon, bundle, tmp_path):
    project = write_tree(tmp_path / "project", {"file": "old"})
    cordon("run", "--workspace", project, "--out", bundle.path, "sh", "-c", "echo new >>file")
    events = [json.loads(line) for line in (bundle.path / "events.jsonl").read_text().splitlines()]
    assert [event["path"] for event in events if event["type"] == "file_write"] == ["/workspace/file"]
