import base64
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
