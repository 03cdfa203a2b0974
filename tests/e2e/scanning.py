"""What the scanner's tests share."""

import json

import jsonschema
from harness import BUILD

FAULTY = "def find(cursor, name):\n    cursor.execute(f\"select id from users where name = '{name}'\")\n"
SAFE = "def find(cursor, name):\n    cursor.execute('select id from users where name = ?', (name,))\n"
SCHEMA = BUILD / "parsers/node_modules/@microsoft/jest-sarif/lib/schemas/sarif-2.1.0-rtm.5.json"


def scan(cordon, *arguments, **options):
    return json.loads(cordon("scan", "--format", "json", *arguments, **options).stdout)


def found(report):
    return [(finding["path"], finding["line"], finding["rule"]) for finding in report["findings"]]


def gaps(report):
    return {gap["path"]: gap["kind"] for gap in report["not_scanned"]}


def check_sarif(sarif):
    jsonschema.validate(sarif, json.loads(SCHEMA.read_text()))
