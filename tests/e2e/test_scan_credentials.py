"""Hardcoded credentials, through `cordon scan`."""

import json
import random
import re
import string
import time

import pytest
import yaml
from harness import TOP

ENTRIES = yaml.safe_load((TOP / "rules/credentials.yaml").read_text())["credentials"]
FILLERS = {
    "random": string.ascii_letters + string.digits,
    "upper": string.ascii_uppercase + "234567",
    "hex": "0123456789abcdef",
    "digits": string.digits,
}
PRIVATE_KEY = "-----BEGIN PRIVATE KEY-----\n{random:64}\n-----END PRIVATE KEY-----"


def expand(text):
    chance = random.Random(text)
    return re.sub(
        rf"\{{({'|'.join(FILLERS)}):(\d+)\}}",
        lambda filler: "".join(chance.choices(FILLERS[filler[1]], k=int(filler[2]))),
        text,
    )


def write(cordon, files):
    for name, content in files.items():
        path = cordon.home / "project" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else expand(content).encode() + b"\n")


def scan(cordon, files, *options, status=1):
    """Each file's findings."""
    write(cordon, files)
    done = cordon("scan", ".", "--format", "json", *options, cwd=cordon.home / "project", status=status)
    findings = json.loads(done.stdout)["findings"]
    return {
        name: [each for each in findings if each["path"] == name and each["cwe"] == 798] for name in files
    }


def examples(key):
    for number, entry in enumerate(ENTRIES):
        assert entry[key], entry["kind"]
        for index, example in enumerate(entry[key]):
            name, text = re.fullmatch(r"(?:(\S+) => )?(.*)", example, re.DOTALL).groups()
            yield f"{number}-{index}/{name or 'app.py'}", text, entry


def own_rules(cordon, **entry):
    rules, policy = cordon.home / "own.yaml", cordon.home / "policy.yaml"
    entry = {"kind": "warehouse key", "keywords": ["wh_live_"]} | entry
    rules.write_text(yaml.safe_dump({"version": 1, "credentials": [entry]}))
    policy.write_text(yaml.safe_dump({"version": 1, "scan": {"rules": [str(rules)]}}))
    return "--policy", policy


def test_each_bad_example_is_found_once_by_its_entry(imageless):
    found = scan(imageless, {path: text for path, text, _ in examples("bad")})
    for path, text, entry in examples("bad"):
        expected = (
            "hardcoded-credential",
            f"Hardcoded credential: {entry['kind']}.",
            entry.get("severity", "high"),
        )
        assert [(each["rule"], each["message"], each["severity"]) for each in found[path]] == [expected], text


def test_no_good_example_is_found(imageless):
    files = {path: text for path, text, _ in examples("good")}
    assert [files[path] for path, found in scan(imageless, files, status=0).items() if found] == []


def test_severity_depends_on_the_place_and_the_value(imageless):
    cases = {
        "tests/a.py": ('password = "hunter2"', "medium"),
        "docs/a.txt": ('password = "hunter2"', "medium"),
        ".env.example": ("PASSWORD=hunter2", "medium"),
        "tests/key.pem": (PRIVATE_KEY, "medium"),
        "docs/key.pem": (PRIVATE_KEY, "critical"),
        "tests/b.py": ('token = "ghp_{random:36}"', "critical"),
        "wordy.py": ('secret = "dev-signing-thing"', "medium"),
        "local.py": ('url = "postgres://app:hunter2@localhost/app"', "medium"),
        "remark.py": ("# postgres://app:hunter2@db.test/app", "medium"),
        "leak.py": ("# postgres://app:{hex:32}@db.test/app", "high"),
    }
    found = scan(imageless, {path: text for path, (text, _) in cases.items()})
    for path, (_, severity) in cases.items():
        assert [each["severity"] for each in found[path]] == [severity], path


@pytest.mark.parametrize("form", ["text", "json", "sarif"])
def test_no_output_shows_a_secret(imageless, form):
    token, password, key = expand("{random:36}"), expand("{random:20}"), expand(PRIVATE_KEY)
    write(imageless, {"a.py": f'login("ghp_{token}", password="{password}")', "key.pem": key})
    done = imageless("scan", "project", "--format", form, status=1)
    output = done.stdout.decode() + done.stderr
    assert "GitHub token" in output
    for secret in (token, password, key.splitlines()[1]):
        assert not any(secret[start : start + 6] in output for start in range(len(secret) - 5))


def test_the_span_is_the_secret_however_the_file_was_saved(imageless):
    text = "# café\r\nPASSWORD=hunter2\r\n"
    files = {f"{encoding}.env": text.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "latin-1")}
    for found in scan(imageless, files).values():
        assert [(each["line"], each["column"], each["end_column"]) for each in found] == [(2, 10, 17)]


@pytest.mark.parametrize(
    "unit", ["key=", "://a:", ".eyJ", 'password="changeme",', "-----BEGIN PRIVATE KEY-----"]
)
def test_a_long_line_of_near_misses_is_read_to_its_end(imageless, unit):
    started = time.monotonic()
    found = scan(imageless, {"long.conf": unit * (2**21 // len(unit)) + " ghp_{random:36}"})
    assert len(found["long.conf"]) == 1
    assert time.monotonic() - started < 20


def test_users_add_entries(imageless):
    options = own_rules(
        imageless, id="warehouse", pattern="wh_live_[0-9a-f]{32}", files=["*.txt"], fix="Ask ops."
    )
    found = scan(imageless, {"a.txt": "wh_live_{hex:32}", "a.csv": "wh_live_{hex:32}"}, *options)
    assert [(each["rule"], each["fix"]) for each in found["a.txt"]] == [("warehouse", "Ask ops.")]
    assert not found["a.csv"]


def test_a_bad_pattern_is_refused_though_no_file_needs_it(imageless):
    write(imageless, {"a.txt": "plain"})
    options = own_rules(imageless, pattern="wh_live_(")
    imageless.refuses("scan", "project", *options, saying="'warehouse key': its pattern is not valid")


def test_a_match_limit_never_passes(imageless):
    write(imageless, {"a.txt": "wh_live_" + "a" * 60 + "!"})
    options = own_rules(imageless, pattern="wh_live_(a|aa)+$")
    report = json.loads(imageless("scan", "project", "--format", "json", *options, status=1).stdout)
    assert report["verdict"] == "block"
    assert "match limit" in json.dumps(report["not_scanned"])
