"""Has other programs read each format. Usage: test_consumers.py WRITE_SAMPLES CTEST [unittest arguments]"""

import json
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from urllib.parse import unquote_to_bytes
from xml.etree import ElementTree

HERE = Path(__file__).resolve().parent
WRITE_SAMPLES, CTEST = sys.argv.pop(1), sys.argv.pop(1)
ERRORS = 23
HOSTILE = "x\\x0a========= Invalid \"<&'\\x1b[31m\\xff\\xc2\\x85\\xe2\\x80\\xa8 ]]> [a](b) {0} é"


class Samples(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)
        self.text = subprocess.check_output([WRITE_SAMPLES], cwd=self.folder, encoding="utf-8")

    def load(self, name):
        return json.loads((self.folder / name).read_text(encoding="utf-8"))


class Formats(Samples):
    def test_ctest_counts_exactly_the_errors(self):
        (self.folder / "log").write_text(self.text, encoding="utf-8")
        checker = self.folder / "compute-sanitizer"
        checker.write_text('#!/bin/sh\ncp log "$2"\n')
        checker.chmod(0o755)
        (self.folder / "CTestTestfile.cmake").write_text("add_test(sample true)\n")
        (self.folder / "DartConfiguration.tcl").write_text(
            f"BuildDirectory: {self.folder}\nSourceDirectory: {self.folder}\nMemoryCheckCommand: {checker}\n"
        )
        output = subprocess.check_output([CTEST, "-T", "memcheck"], cwd=self.folder, text=True)
        self.assertRegex(output, rf"Defects: {ERRORS}\n")

    def test_a_bare_prefix_closes_each_error_and_nothing_else(self):
        lines = self.text.splitlines()
        self.assertEqual([line for line in lines if not line.startswith("=========")], [])
        self.assertEqual(lines.count("========="), ERRORS)
        self.assertEqual(
            [line for line in lines if "ERROR SUMMARY" in line], [f"========= ERROR SUMMARY: {ERRORS} errors"]
        )

    def test_json(self):
        run = self.load("run.json")
        summary = {"errors": ERRORS, "warnings": 1, "suppressed": 1, "baseline": 0, "complete": False}
        self.assertEqual(run["summary"], summary | {"leaked_bytes": 8000, "leaked_allocations": 2})
        first = run["findings"][0]
        self.assertEqual(
            first["access"], {"space": "global", "direction": "write", "address": "0x7f0000000fa0", "size": 4}
        )
        self.assertEqual((first["location"]["line"], first["thread"], first["counts"]["total"]), (12, [232, 0, 0], 25))
        self.assertEqual(run["unchecked"][0]["kernel"], HOSTILE)
        self.assertEqual(run["unused_suppressions"], ["rules:2"])

    def test_sarif(self):
        (run,) = self.load("run.sarif")["runs"]
        self.assertFalse(run["invocations"][0]["executionSuccessful"])
        self.assertEqual(sorted(result["level"] for result in run["results"]), ["error"] * ERRORS + ["warning"])
        for result in run["results"]:
            self.assertEqual(run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"], result["ruleId"])
        places = [result["locations"][0]["physicalLocation"] for result in run["results"]]
        self.assertEqual(
            places[0], {"artifactLocation": {"uri": "file:///home/ann/sim/scale.cu"}, "region": {"startLine": 12}}
        )
        hostile = places[-2]["artifactLocation"]["uri"]
        self.assertRegex(hostile, r"\A[-\w%/:.~]+\Z")
        self.assertTrue(unquote_to_bytes(hostile).startswith(b"file:///a b/x\n====="))
        self.assertIn("[a] (b) {{0}}", run["results"][-2]["message"]["text"])

    def test_junit(self):
        (suite,) = ElementTree.parse(self.folder / "junit.xml").getroot()
        counted = {"tests": "testcase", "failures": "*/failure", "errors": "*/error", "skipped": "*/skipped"}
        for attribute, path in counted.items():
            self.assertEqual(int(suite.get(attribute)), len(suite.findall(path)), attribute)
        self.assertEqual([suite.get(name) for name in ("failures", "errors", "skipped")], [str(ERRORS + 1), "1", "1"])
        self.assertIn("12 | data[i] *= 2;", suite.findall("*/failure")[1].text)
        self.assertIn(HOSTILE, suite.find("*/error").get("message"))

    def test_xml(self):
        root = ElementTree.parse(self.folder / "run.xml").getroot()
        self.assertEqual(root.tag, "ComputeSanitizerOutput")
        self.assertEqual(len(root.findall("record[level='Error']")), ERRORS + 1)
        fields = ("kind", "what/size", "where/line", "who/threadIdx/x")
        self.assertEqual([root[0].findtext(field) for field in fields], ["Precise", "4", "12", "232"])
        self.assertIn(HOSTILE, [element.text for element in root.findall("*/where/func")])


class Schema(Samples):
    def test_output_and_fixture_follow_the_schema(self):
        schema = json.loads((HERE.parent.parent / "docs/results.schema.json").read_text())
        # Readers must allow keys that later releases add. Here, a key that the schema lacks is a gap in the schema.
        for definition in [schema, *schema["properties"].values(), *schema["$defs"].values()]:
            if "properties" in definition:
                definition["additionalProperties"] = False
        (self.folder / "schema.json").write_text(json.dumps(schema))
        files = ["run.json", HERE / "saved_run_v1.json"]
        done = subprocess.run(["check-jsonschema", "--schemafile", "schema.json", *files], cwd=self.folder, check=False)
        self.assertEqual(done.returncode, 0)


if __name__ == "__main__":
    if "Schema" in sys.argv and not shutil.which("check-jsonschema"):
        print("check-jsonschema is not installed")
        sys.exit(77)
    unittest.main()
