import base64
import csv
import io
import re
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

import report
import results
from results import Row


def study(label, checksum="00ff", speedup="3.5"):
    machine = (label, "cpu", "g++", "4.6.1", "abc", "Serial", "avx2")
    figures = [
        ("1gbit", "allreduce", "block(8)", "1024", "speedup", speedup),
        ("1gbit", "allreduce", "block(8)", "1024", "checksum", checksum),
        ("", "compress", "block(8)", "1024", "bits", "8.25"),
        ("", "compress", "block(8)", "1024", "error", "0.01"),
        ("", "encode", "block(8)", "1024", "share_of_copy", "0.8"),
    ]
    return [Row(*machine, *figure) for figure in figures]


class ReportTest(unittest.TestCase):
    def test_labels_stay_text(self):
        label = '_<script>"$\\x$&'
        page, _ = report.page(study(label))
        self.assertNotIn("<script", page)
        self.assertIn("_&lt;script&gt;&quot;$\\x$&amp;", page)
        sources = re.findall(r'src="([^"]*)"', page)
        self.assertEqual(len(sources), 3)
        texts = [
            "".join(ElementTree.fromstring(base64.b64decode(source.split(",")[1])).itertext())
            for source in sources
        ]
        self.assertIn(label, texts[0])
        self.assertIn(label, texts[2])

    def test_merging_keeps_every_run_once(self):
        runs = [study("a"), study("a"), study("a", speedup="2"), study("b", checksum="beef")]
        rows = results.merge(runs)
        self.assertEqual(list(results.group(rows, lambda row: row.label)), ["a", "a (2)", "b"])
        self.assertEqual(report.page(rows)[1], 1)
        self.assertEqual(report.page(results.merge(runs[:3]))[1], 0)

    def test_one_target_is_not_called_the_same(self):
        self.assertIn("<td>not compared", report.page(study("a"))[0])
        self.assertIn("<td>same", report.page(study("a") + study("b"))[0])

    def test_files_round_trip_and_damage_is_named(self):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "results.csv"
            results.write(path, study('a,"b"'))
            self.assertEqual(results.read(path), study('a,"b"'))
            self.assertRaises(FileExistsError, results.write, path, [])
            whole = path.read_text()
            for text, words in [
                ("", "not the header"),
                (whole[:-30], "line 6"),
                (whole.replace("3.5", "nan"), "line 2"),
            ]:
                path.write_text(text)
                self.assertRaisesRegex(ValueError, words, results.read, path)


def saved(lines, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(lines)
    return text.getvalue()


class SpreadsheetTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.path = Path(folder.name) / "results.csv"
        self.rows = study("a", checksum="00123450")
        self.lines = [Row._fields, *self.rows]
        self.text = saved(self.lines)

    def read(self, text, encoding="utf-8-sig"):
        self.path.write_bytes(text.encode(encoding))
        return results.read(self.path)

    def test_another_layout_gives_the_same_rows(self):
        for text in [
            saved(line[::-1] for line in self.lines),
            saved(["note", *line, ""] for line in self.lines),
            saved([["Our study"], [], *self.lines[:3], [""] * 13, *self.lines[3:], [" "]]),
            self.text.replace("label,", " Label ,"),
            self.text.replace("1024", "1024.0"),
            self.text.replace("1024", "1.024E+03"),
            self.text.replace("1024", "1.02400e3"),
            saved(self.lines, "\t"),
            saved(self.lines, ";"),
            "sep=;\n" + re.sub(r"(;\d+)\.(\d+\r)", r"\1,\2", saved(self.lines, ";")),
        ]:
            self.assertEqual(self.read(text), self.rows, text)

    def test_a_checksum_that_became_a_number_still_agrees(self):
        for original in ["00123450", "12345e01"]:
            for number in ["123450", "123450.0"]:
                rows = self.read(self.text.replace("00123450", number))
                table, differing = report.checksums([rows[1], study("b", original)[1]])
                self.assertEqual(differing, 0)
                self.assertIn("<td>00123450<", table)
        self.assertEqual(report.checksums([rows[1], study("b", "12345000")[1]])[1], 1)

    def test_a_saved_copy_is_the_same_run(self):
        copy = study("a", checksum="123450", speedup="3.33333333333333")[::-1]
        original = study("a", checksum="00123450", speedup="3.3333333333333335")
        self.assertEqual(results.merge([original, copy]), original)

    def test_what_is_lost_or_ambiguous_is_named(self):
        for text, words in [
            (self.text.replace("metric", "kind"), "line 1: .* lacks metric"),
            (self.text.replace("value", "value,value"), "more than one column value"),
            (self.text.replace("1024", "1.02E+03"), "line 2: the column bytes has '1.02E"),
            (self.text.replace("1024", "1.0245E+03"), "line 2: the column bytes"),
            (self.text.replace("1024", "1.000"), "line 2: the column bytes"),
            (self.text.replace("00123450", "1.23E+12"), "line 3: .* checksum .* as text"),
            (self.text.replace("3.5", '"3,500"'), "line 2: the column value has '3,500'"),
            (self.text.replace("3.5", "3,5"), "line 2: it has 14 cells"),
            (saved(self.lines, ";").replace("3.5", "3,500"), "line 2: the column value"),
        ]:
            self.assertRaisesRegex(ValueError, words, self.read, text)
        self.assertRaisesRegex(ValueError, "save it as CSV UTF-8", self.read, self.text, "utf-16")

    def test_no_label_becomes_a_formula(self):
        for label in ["=1+1", "+1", "-1", "@sum(1)", "'=1"]:
            self.path.unlink(missing_ok=True)
            results.write(self.path, study(label))
            self.assertTrue(self.path.read_text().splitlines()[1].startswith(f"'{label},"))
            self.assertEqual(results.read(self.path), study(label))
        self.assertEqual(self.read(saved([Row._fields, *study("=1+1")])), study("=1+1"))
