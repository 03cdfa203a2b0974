"""Small programs, model-labelled. In programs/*.txt a line "=== PATH" starts a file, and each line that
must be reported ends with a comment "finds RULE" or, if that must not block, "warns RULE"."""

import json
import re
from pathlib import Path

import pytest
from harness import write_tree

SETS = sorted((Path(__file__).parent / "programs").glob("*.txt"))
SAVED = {
    "plain": lambda text: text.encode(),
    "windows": lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("programs", SETS, ids=lambda path: path.stem)
def test_exactly_the_marked_lines_are_reported(imageless, tmp_path, programs, saved):
    _, *parts = re.split(r"^=== (.+)\n", programs.read_text(), flags=re.MULTILINE)
    files = dict(zip(parts[::2], parts[1::2], strict=True))
    expected = {
        (path, number, rule, verb == "finds")
        for path, text in files.items()
        for number, line in enumerate(text.split("\n"), 1)
        for verb, rule in re.findall(r"(?:#|//) (finds|warns) ([a-z-]+)", line)
    }
    write_tree(tmp_path / "code", {path: SAVED[saved](text) for path, text in files.items()})
    report = json.loads(imageless("scan", "--format", "json", cwd=tmp_path / "code", status=1).stdout)
    found = {(each["path"], each["line"], each["rule"], each["blocking"]) for each in report["findings"]}
    assert {"missed": sorted(expected - found), "false": sorted(found - expected)} == {
        "missed": [],
        "false": [],
    }
    assert report["not_scanned"] == []
