"""Every entry of rules/ shows what it is for: its bad examples are reported, and its good ones are not."""

import json

import pytest
import yaml
from harness import TOP, write_tree

ENDINGS = {"common": "py", "python": "py", "javascript": "js", "java": "java", "go": "go"}
SECTIONS = ["sources", "sinks", "mentions", "sanitisers", "checks"]


@pytest.mark.parametrize("name", ENDINGS)
def test_examples(imageless, tmp_path, name):
    rules = yaml.safe_load((TOP / "rules" / f"{name}.yaml").read_text())
    examples = {}
    for entry in (entry for section in SECTIONS for entry in rules.get(section, [])):
        for kind in ("bad", "good"):
            assert entry.get(kind), f"{entry['names']} has no {kind} example"
            for code in entry[kind]:
                examples[f"{len(examples)}/app.{ENDINGS[name]}"] = (kind, code, entry.get("rule"))
    files = {
        path: code if "\n" in code else rules["example"].replace("CODE", code)
        for path, (_, code, _) in examples.items()
    }
    write_tree(tmp_path / "code", files)
    report = json.loads(imageless("scan", "--format", "json", cwd=tmp_path / "code", status=1).stdout)
    assert report["not_scanned"] == []
    wrong = []
    for path, (kind, code, rule) in examples.items():
        found = {finding["rule"] for finding in report["findings"] if finding["path"] == path}
        if bool(found) if kind == "good" else not found or (rule and rule not in found):
            wrong.append(f"{kind}: {code} -> {found}")
    assert not wrong, "\n".join(wrong)
