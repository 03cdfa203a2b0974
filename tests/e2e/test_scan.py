"""`cordon scan` on files: what it says, in which forms, and what it will not pass over."""

import json
import os
import time

import jsonschema
import pytest
from harness import children, git, make_repository, process_status, write_tree
from scanning import FAULTY, SAFE, check_sarif, found, gaps, scan

TOKEN = "ghp_" + "Zq7Lm2Xv9Rt4Wc8Kb3Nf6Hs1Jd5Gy0Pa2UeT"


def test_text_shows_the_way_from_source_to_sink_and_the_fix(imageless, tmp_path):
    write_tree(
        tmp_path,
        {
            "app.py": "import flask, store\ndef view():\n"
            "    name = flask.request.args['n']\n    store.find(name)\n",
            "store.py": "def find(key):\n    cursor.execute('select a from b where c = ' + key)\n",
        },
    )
    lines = imageless("scan", "app.py", status=1).stdout.decode().splitlines()
    assert lines[0] == "store.py:2:5: critical sql-injection: request data is built into an SQL query"
    assert lines[1:6] == [
        "    app.py:3: request data comes from request.args",
        "    app.py:3: is assigned to name",
        "    app.py:4: is passed to find",
        "    store.py:1: arrives as the parameter key",
        "    store.py:2: reaches an SQL query",
    ]
    assert lines[6].startswith("    fix: Keep the query's text constant")
    assert lines[-1].startswith("block: findings 1 (blocking 1)")


def test_sarif_follows_its_schema(imageless, tmp_path):
    write_tree(
        tmp_path, {"a b/é.py": FAULTY, "run.sh": "ls", "keys.txt": TOKEN, "go.mod": "module a.test/a\n"}
    )
    sarif = json.loads(imageless("scan", "--format", "sarif", status=1).stdout)
    check_sarif(sarif)
    (run,) = sarif["runs"]
    rules = run["tool"]["driver"]["rules"]
    result = run["results"][0]
    assert rules[result["ruleIndex"]]["id"] == result["ruleId"] == "sql-injection"
    assert "external/cwe/cwe-89" in rules[result["ruleIndex"]]["properties"]["tags"]
    assert result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "a%20b/%C3%A9.py"
    assert len(result["codeFlows"][0]["threadFlows"][0]["locations"]) == 2
    notes = [note["message"]["text"] for note in run["invocations"][0]["toolExecutionNotifications"]]
    assert "no advisories" in notes[0] and "not covered" in notes[1]
    result["level"] = "grave"
    with pytest.raises(jsonschema.ValidationError):
        check_sarif(sarif)


@pytest.mark.parametrize("form", ["text", "json", "sarif"])
def test_no_output_shows_a_secret(imageless, tmp_path, form):
    code = f"import jwt, os\njwt.encode({{}}, 'wombat-7-key')\ndef f(a): os.system('curl -u {TOKEN} ' + a)\n"
    write_tree(tmp_path, {"app.py": code})
    done = imageless("scan", "--format", form, status=1)
    shown = done.stdout.decode() + done.stderr
    assert all(
        rule in shown for rule in ("jwt-hardcoded-secret", "hardcoded-credential", "command-injection")
    )
    assert "wombat" not in shown and TOKEN[4:12] not in shown and TOKEN[-8:] not in shown


def test_one_secret_is_one_finding(imageless, tmp_path):
    write_tree(
        tmp_path,
        {
            "app.py": "import jwt\njwt.encode({}, key='wombat-7-key')\n"
            "secret = 'numbat-9-key'\njwt.encode({}, secret)\n"
        },
    )
    assert [rule for _, _, rule in found(scan(imageless, status=1))] == ["jwt-hardcoded-secret"] * 2


def test_an_empty_git_folder_above_is_no_repository(imageless, tmp_path):
    (tmp_path / ".git").mkdir()
    project = write_tree(tmp_path / "project", {"a.py": FAULTY})
    assert [path for path, _, _ in found(scan(imageless, cwd=project, status=1))] == ["a.py"]


def test_a_files_name_stays_text(imageless, tmp_path):
    write_tree(tmp_path, {"a\x1b[2J\n.py": FAULTY, os.fsdecode(b"\xff.py"): FAULTY})
    shown = imageless("scan", status=1).stdout
    assert b"\x1b" not in shown and rb"a\x1b[2J\n.py:2" in shown and rb"\xff.py:2" in shown


@pytest.mark.parametrize(
    "content",
    [
        ("# caf\xe9\n" + FAULTY).encode("latin-1"),
        ("#\n" + FAULTY).replace("\n", "\r").encode(),
        ("#\n" + FAULTY).encode("utf-16-be"),
        ("#\0\0\0\0\n" + FAULTY).encode(),
        ("def broken(:\n" + FAULTY).encode(),
        ("#\n" + FAULTY + "def later(a:\n").encode(),
    ],
    ids=["latin-1", "cr", "utf-16 without a mark", "nul", "error before", "error after"],
)
def test_files_as_people_save_them(imageless, tmp_path, content):
    write_tree(tmp_path, {"app.py": content})
    assert found(scan(imageless, status=1)) == [("app.py", 3, "sql-injection")]


def test_no_encoding_hides_code(imageless, tmp_path):
    files = {
        "a.js": "/*" + "a\0" * 9000 + "*/ eval(req.query.a);",
        "b.go": "package b\n// \r/*\nfunc f(r *http.Request) { os.Open(r.URL.Path) }\n// */\n",
        "c.py": "# coding: utf-7\n#+AAo-eval(input())\n",
        "D.java": "class D { // \\u000a int hidden;\n}",
    }
    write_tree(tmp_path, files)
    report = scan(imageless, status=1)
    assert found(report) == [("a.js", 1, "code-injection"), ("b.go", 3, "path-traversal")]
    assert gaps(report) == {"c.py": "failed", "D.java": "partial"}


def test_a_minified_bundle_and_a_script_with_no_ending(imageless, tmp_path):
    filler = "".join(f"function f{i}(a){{return a+{i}}}" for i in range(20000))
    bundle = (
        "!function(){" + filler + 'var c=require("child_process");app.get("/",(r,s)=>c.exec(r.query.a))}();'
    )
    write_tree(tmp_path, {"app.min.js": bundle, "tool": "#!/usr/bin/env python3\n" + FAULTY})
    report = scan(imageless, status=1)
    assert found(report) == [("app.min.js", 1, "command-injection"), ("tool", 3, "sql-injection")]
    assert report["findings"][0]["column"] == bundle.index("c.exec") + 1


def test_prose_with_the_name_of_a_constraints_file_only_warns(imageless, tmp_path):
    kinds = {
        "constraints.txt": "uncovered",
        "design-constraints.txt": "uncovered",
        "requirements.txt": "failed",
    }
    write_tree(tmp_path, dict.fromkeys(kinds, "It must be fast, and small!"))
    assert gaps(scan(imageless, status=1)) == kinds


def test_what_is_not_covered_warns_and_the_policy_can_make_it_block(imageless, tmp_path):
    files = {
        "a.rb": "puts 1",
        "Makefile": "all:",
        "b.py": "def (",
        "c.png": b"\x89PNG" + bytes(99),
        "d.md": "Hello",
        "node_modules/e.js": "",
    }
    write_tree(tmp_path / "code", files)
    (tmp_path / "code/f.py").symlink_to("d.md")
    report = scan(imageless, "code")
    assert report["verdict"] == "warn"
    assert gaps(report) == {
        "code/Makefile": "uncovered",
        "code/a.rb": "uncovered",
        "code/b.py": "partial",
        "code/c.png": "binary",
        "code/f.py": "uncovered",
        "code/node_modules/": "binary",
    }
    assert scan(imageless, "code/c.png", "code/d.md")["verdict"] == "pass"
    (tmp_path / "policy.yaml").write_text("scan: {uncovered: block}")
    for name in ("a.rb", "b.py"):
        assert scan(imageless, "--policy", "policy.yaml", f"code/{name}", status=1)["verdict"] == "block"


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ("x = 1\n" * 3_000_000, "larger than scan.file_size, 16M"),
        ("x = " + "[" * 3000 + "]" * 3000, "nested deeper than the limit of 2000"),
        ("".join(f"eval(input({i}))\n" for i in range(2100)), "more than the limit of 2000 findings"),
        ("def f(a):\n    " + "a[" * 40 + "0" + "].append(1)" * 40, "far more than its size explains"),
    ],
    ids=["size", "nesting", "findings", "work"],
)
def test_a_covered_file_past_a_limit_blocks(imageless, tmp_path, content, reason):
    write_tree(tmp_path, {"code/big.py": content, "policy.yaml": "scan: {block: never}"})
    (gap,) = scan(imageless, "--policy", "policy.yaml", "code", status=1)["not_scanned"]
    assert (gap["kind"], gap["blocking"]) == ("failed", True) and reason in gap["reason"]


def test_a_file_that_cannot_be_read_blocks(ordinary):
    folder = write_tree(ordinary.home / "unreadable", {"app.py": SAFE})
    (folder / "app.py").chmod(0)
    assert gaps(scan(ordinary, cwd=folder, status=1)) == {"app.py": "failed"}


def test_the_policy_sets_what_blocks(imageless, tmp_path):
    write_tree(tmp_path, {"code/high.py": FAULTY, "code/medium.py": "def f(a):\n    eval(a)\n"})
    for level, blocking in {"never": 0, "critical": 0, "high": 1, "medium": 2, "low": 2}.items():
        (tmp_path / "policy.yaml").write_text(f"scan: {{block: {level}}}")
        report = scan(imageless, "--policy", "policy.yaml", "code", status=int(blocking > 0))
        assert sum(finding["blocking"] for finding in report["findings"]) == blocking


def test_ignored_files_are_left_out_unless_tracked_or_named(imageless, tmp_path):
    project = make_repository(tmp_path / "project", {".gitignore": "out/\n", "out/tracked.py": FAULTY})
    write_tree(project, {"out/built.py": FAULTY, "src/new.py": FAULTY})
    assert [path for path, _, _ in found(scan(imageless, cwd=project, status=1))] == [
        "out/tracked.py",
        "src/new.py",
    ]
    assert len(found(scan(imageless, "../out", cwd=project / "src", status=1))) == 2
    assert git(project, "status", "--short") == "?? src/\n"


RULES = """version: 1
languages: [python]
rules:
  - {id: shouting, title: Shouting, cwe: 117, sink: the log, fix: Whisper., severity: {request: high}}
sources:
  - names: radio.listen
sinks:
  - {names: "log.{shout,yell}", rule: shouting, argument: 0}
sanitisers:
  - {names: hush, rules: shouting}
"""


def test_users_add_their_own_rules(imageless, tmp_path):
    code = "import radio, log\nlog.yell(radio.listen())\nlog.yell(hush(radio.listen()))\n"
    write_tree(tmp_path, {"code/app.py": code, "own.yaml": RULES, "policy.yaml": "scan: {rules: [own.yaml]}"})
    assert found(scan(imageless, "code")) == []
    assert found(scan(imageless, "--policy", "policy.yaml", "code", status=1)) == [
        ("code/app.py", 2, "shouting")
    ]
    write_tree(tmp_path, {".cordon/rules/own.yaml": RULES})
    assert len(found(scan(imageless, "code", status=1))) == 1


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("argument:", "argumnet:", 'own.yaml:8: unknown key "argumnet"'),
        ("argument: 0", "argument: 0-1", 'own.yaml:8: "0-1" is not an argument'),
        ("rule: shouting", "rule: loud", 'own.yaml:8: no rule has the id "loud"'),
        ("shout,yell}", "shout,yell", 'own.yaml:8: "log.{shout,yell" is not a name'),
        ("version: 1", "version: 2", "own.yaml:1: this Cordon reads only version 1"),
        ("[python]", "[ruby]", 'own.yaml:2: unknown language "ruby"'),
        ("request: high", "request: grave", 'own.yaml:4: unknown severity "grave"'),
        ("names: hush", "names: *hush", "own.yaml:10: aliases are not supported"),
        ("sources:", "sources: [", "this is not valid YAML"),
    ],
)
def test_a_bad_rule_file_ends_the_scan(imageless, tmp_path, old, new, message):
    write_tree(tmp_path, {".cordon/rules/own.yaml": RULES.replace(old, new)})
    imageless.refuses("scan", saying=message)


def test_suppressions(imageless, tmp_path):
    files = {
        "code/same.py": FAULTY.rstrip() + "  # cordon: ignore\n",
        "code/above.py": FAULTY.replace(
            ":\n", ":\n    # cordon: ignore[other, sql-injection] it is a number\n"
        ),
        "code/other.py": FAULTY.rstrip() + "  # cordon: ignore[other]\n",
        "code/other_spaced.py": FAULTY.rstrip() + "  # cordon: ignore [other]\n",
        "code/other_word.py": FAULTY.rstrip() + "  # cordon: ignore-next-line\n",
        "code/lab/listed.py": FAULTY,
        ".cordon/rules/a.yaml": "ignore:\n  - {rule: sql-*, path: 'code/lab/**', reason: It is a lab.}\n",
        "policy.yaml": "scan: {suppressions: false}",
    }
    write_tree(tmp_path, files)
    report = scan(imageless, "code", status=1)
    assert found(report) == [(name, 2, "sql-injection") for name in files if "other" in name]
    assert len(report["suppressed"]) == 3
    assert len(found(scan(imageless, "--policy", "policy.yaml", "code", status=1))) == 6


def test_a_lock_file_that_is_not_read_is_uncovered(imageless, tmp_path):
    write_tree(
        tmp_path,
        {
            "code/pdm.lock": "",
            "code/pom.xml": "",
            "code/other.xml": "",
            "policy.yaml": "scan: {uncovered: block}",
        },
    )
    assert set(gaps(scan(imageless, "--policy", "policy.yaml", "code", status=1))) == {
        "code/pdm.lock",
        "code/pom.xml",
    }


def test_misuse_is_never_a_pass(imageless):
    imageless.refuses("scan", "absent.py", saying="cannot scan absent.py")
    imageless.refuses("scan", "--format", "xml", saying="text, json or sarif")
    imageless.refuses("scan", "--base", "HEAD", saying="needs a git repository")
    imageless.refuses("scan", "--base", "HEAD", "--staged", saying="only one of")
    imageless.refuses("scan", "--advisories", "absent", saying="cannot read absent")


def test_the_parser_is_confined_and_its_death_is_no_pass(imageless, tmp_path):
    write_tree(tmp_path, {f"{i}.py": "x = f(1)\n" * 300_000 for i in range(8)})
    with imageless.start("scan") as process:
        while not (workers := children(process.pid)) or process_status(workers[0])["Threads"] == "1":
            time.sleep(0.01)
        status = process_status(workers[0])
        os.kill(workers[0], 9)
        assert process.wait() == 125 and b"cordon-scanner was killed" in process.stderr.read()
    assert (status["Seccomp"], status["NoNewPrivs"]) == ("2", "1")
    assert int(status["CapEff"], 16) & ~0b100 == 0
