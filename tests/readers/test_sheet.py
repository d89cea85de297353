"""Tests of reading and validating the recordings sheet."""

import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from dynacomp.core.sheet import SheetRow
from dynacomp.errors import InputError
from dynacomp.io.sheet import read_sheet
from readers.lab_files import save_text

CANONICAL_TEXT = "recording,path,condition,rate_hz\n007,a.csv,,2.5\nNA,b $(c).h5,immobilised,\n"
EXPECTED_ROWS = [
    SheetRow(recording="007", path="a.csv", rate_hz=2.5),
    SheetRow(recording="NA", path="b $(c).h5", condition="immobilised"),
]


def resolve_path(cell, directory):
    if "absent" in cell:
        raise InputError(f"no such file: {cell}")
    return Path(cell)


def parse_sheet(directory, text):
    return read_sheet(save_text(directory / "sheet.tsv", text), resolve_path)


def collect_problems(directory, text):
    with pytest.raises(InputError) as exc_info:
        parse_sheet(directory, text)
    return str(exc_info.value).replace(f"{directory / 'sheet.tsv'}, ", "").splitlines()


FORMAT_VARIANTS = {
    "tabs, with the last empty cells cut": CANONICAL_TEXT.replace(",", "\t").replace("\t\n", "\n"),
    "from a European Excel": "\ufeff"
    + CANONICAL_TEXT.replace(",", ";").replace("2.5", "2,5").replace("\n", "\r\n"),
    "edited by hand": "My worms\n\n Recording , Path,CONDITION,Rate (Hz)\n"
    "007, a.csv,Freely moving,2.5\n"
    ",,,\n# 008,absent.csv,,\nNA,b $(c).h5,Immobilized,n/a\n",
    "index and notes": ",recording,path,condition,rate_hz,Notes\n0,007,a.csv,,2.5,dim\n"
    '1,NA,b $(c).h5,immobilised,,"two\nlines"\n',
    "R's NA": "recording,path,condition,rate_hz,animal\n007,a.csv,NA,2.5,NA\n"
    "NA,b $(c).h5,immobilised,NA,NA\n",
}


@pytest.mark.parametrize("text", FORMAT_VARIANTS.values(), ids=FORMAT_VARIANTS)
def test_read_sheet_accepts_format_variants(tmp_path, text):
    assert parse_sheet(tmp_path, text) == parse_sheet(tmp_path, CANONICAL_TEXT) == EXPECTED_ROWS


def test_read_sheet_reads_workbook(tmp_path):
    columns = {"recording": [12, "b"], "path": ["a", "b"], "worm": [2, None], "simulated": True}
    pd.DataFrame(columns).to_excel(tmp_path / "sheet.xlsx", startrow=1)
    assert read_sheet(tmp_path / "sheet.xlsx", resolve_path) == [
        SheetRow(recording="12", path="a", worm=2, simulated=True),
        SheetRow(recording="b", path="b", simulated=True),
    ]


def test_read_sheet_reports_every_problem_with_its_row(tmp_path):
    text = (
        "recording,path,conditon,rate_hz,start_s,stop_s,exclude_s,group,sleap\n"
        "a,absent.csv,,,,,,N2,absent.h5\n\n"
        "b,b.csv,,-1,#REF!,,,n2,\n"
        "a,c.csv,,,9,3,,,\n"
        ",d.csv,,,,,5,,\n"
        "e,e.csv,,,,,7-6,,,stray\n"
    )
    expected = [
        "row 1: unknown column 'conditon'; did you mean 'condition'?",
        "row 2: `path`: no such file: absent.csv",
        "row 2: `sleap`: no such file: absent.h5",
        "row 4: `rate_hz` is '-1'",
        "row 4: `start_s` is '#REF!'",
        "row 4: group 'n2' differs only in case from 'N2' in row 2",
        "row 5: stop_s (3) must be after start_s (9)",
        "row 5: the name 'a' is a duplicate of that in row 2",
        "row 6: `recording` is empty",
        "row 6: `exclude_s` is '5': write spans",
        "row 7: 'stray' is in column 10",
        "row 7: `exclude_s` is ['7', '6']: a span must stop after",
    ]
    messages = collect_problems(tmp_path, text)
    assert [
        line[: len(prefix)] for line, prefix in zip(messages, expected, strict=True)
    ] == expected


def test_read_sheet_rejects_overlapping_crops_of_same_traces(tmp_path):
    sheet = "recording,path,start_s,stop_s\nearly,a.csv,,60\nlate,./a.csv,{},\n"
    assert "also in row 2" in collect_problems(tmp_path, sheet.format(59))[0]
    assert [row.animal for row in parse_sheet(tmp_path, sheet.format(60))] == ["early", "early"]
    two_worm_rows = parse_sheet(tmp_path, "recording,path,worm\na,z.mat,1\nb,z.mat,2\n")
    assert [row.animal for row in two_worm_rows] == ["a", "b"]


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("recording,path\n", "lists no recordings"),
        ("recording,signal\na,raw\n", "the header has no column `path`"),
        ("a,a.csv\nb,b.csv\n", "the header has no column `recording`"),
        ("recording,path\n" + "a,b\n" * 10_001, "limit of 10,000 rows"),
    ],
    ids=["no rows", "no path", "no header", "too long"],
)
def test_read_sheet_rejects_unusable_sheet(tmp_path, text, expected_message):
    assert any(expected_message in line for line in collect_problems(tmp_path, text))


def test_read_sheet_imports_no_array_library(tmp_path):
    script = (
        "import sys, pathlib; from dynacomp.io.sheet import read_sheet;"
        "assert read_sheet(pathlib.Path(sys.argv[1]), lambda cell, directory: directory / cell);"
        "assert not {'numpy', 'pandas', 'h5py'} & sys.modules.keys()"
    )
    subprocess.run(
        [sys.executable, "-c", script, save_text(tmp_path / "s.csv", CANONICAL_TEXT)], check=True
    )
