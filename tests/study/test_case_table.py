import zipfile

import pytest

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.study.case_table import read_case_table
from napari_bayes_us.study.reading import checked_reading

BOX = (slice(10, 80), slice(20, 90))
EXPECTED = [
    ("lésion 1.png", "007", {"spacing": [0.078]}, [("lesion", BOX)], ""),
    ("more/b.png", "B", {"spacing": [0.1, 0.2]}, [], ""),
]
CLEAN = 'path,case,spacing,box\nlésion 1.png,007,0.078,"10:80,20:90"\nmore/b.png,B,0.1 0.2,\n'
SEMICOLONS = "path;case;spacing;box\nlésion 1.png;007;0,078;10:80,20:90\nmore/b.png;B;0,1 x 0,2;\n"
FORMS = {
    "clean": CLEAN.encode(),
    "Excel UTF-8": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "Excel for Windows": SEMICOLONS.encode("cp1252"),
    "Unicode text": SEMICOLONS.replace(";", "\t").encode("utf-16"),
    "old Mac line ends": CLEAN.replace("\n", "\r").encode(),
    "title, hint and empty rows": f"sep=;\nScan;;;\n;;;\n{SEMICOLONS};;;\n\n# checked\n".encode(),
    "headings as typed": CLEAN.replace(
        "path,case,spacing", " File name ,CASE,Spacing (mm)"
    ).encode(),
    "Windows path": CLEAN.replace("more/b.png", ".\\more\\B.PNG").encode(),
    "no suffix": CLEAN.replace(".png", "").encode(),
    "decomposed accent": CLEAN.replace("é", "e\u0301").encode(),
    "kept zeros": CLEAN.replace("007", '="007"').replace("0.2,", "0.2,n/a").encode(),
    "total row": f"{CLEAN}Total,,0.378,\n".encode(),
    "row of dashes": f"{CLEAN},,-,-\n".encode(),
    "code fence": f"```csv\n{CLEAN}```\n".encode(),
    "row of units": CLEAN.replace("box\n", "box\n,,mm,px\n").encode(),
    "wide digits": CLEAN.replace("8", "\N{FULLWIDTH DIGIT EIGHT}").encode(),
    "padded with NUL": CLEAN.replace("007", "007\0\0").encode(),
    "other columns": CLEAN.replace("box\n", "box,notes,image\n").encode(),
}


@pytest.fixture
def read(tmp_path):
    (tmp_path / "more").mkdir()
    for name, *_ in EXPECTED:
        (tmp_path / name).touch()

    def read(content, name="cases.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        cases = read_case_table(tmp_path / name)
        return [(c.name, c.alias, c.reading, c.boxes, c.problem) for c in cases]

    return read


@pytest.mark.parametrize("form", FORMS)
def test_every_way_of_saving_gives_the_same_cases(read, form):
    assert read(FORMS[form]) == EXPECTED


def test_a_workbook_is_read_from_the_sheet_that_has_the_header(read, tmp_path):
    def sheet(name, *rows):
        def cell(value):
            kind = f'"float" office:value="{value}"' if isinstance(value, float) else '"string"'
            text = f"<text:p>{value}</text:p>"
            return f"<table:table-cell office:value-type={kind}>{text}</table:table-cell>"

        body = "".join(f"<table:table-row>{''.join(map(cell, r))}</table:table-row>" for r in rows)
        return f'<table:table table:name="{name}">{body}</table:table>'

    sheets = sheet("About", ["A study"]) + sheet(
        "Cases",
        ["Path", "Case", "Pixel size (µm)", "Box"],
        ["lésion 1.png", 7.0, 125.0, "10:80,20:90"],
    )
    with zipfile.ZipFile(tmp_path / "book", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr("content.xml", f"<office:spreadsheet>{sheets}</office:spreadsheet>")
    assert read((tmp_path / "book").read_bytes(), "cases.ods") == [
        ("lésion 1.png", "7", {"spacing": [0.125]}, [("lesion", BOX)], "")
    ]


def test_a_short_table_in_another_script_is_not_mistaken_for_cp1252(read):
    assert read("path,case\nx.png,教哥鹃告教哥\n")[0][1] == "教哥鹃告教哥"


def test_a_row_of_units_sets_the_unit(read):
    ((_, _, reading, *_),) = read("path;spacing\n-;[µm]\nmore/b.png;125\n")
    assert reading == {"spacing": [0.125]}


def test_rows_that_share_a_path_are_lesions_of_one_case(read):
    ((*_, boxes, problem),) = read("path;box;label\nx.png;10:80,20:90;cyst\nx.png;1:9,2:8;\n")
    assert (boxes, problem) == ([("cyst", BOX), ("lesion", (slice(1, 9), slice(2, 8)))], "")


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ('x.png,"1,5",', "could be one number or two"),
        ("x.png,-1,", "positive"),
        ("x.png,0.1,10 80 20 90", "start:stop"),
        ("x.png,0.1,10:80,20:90", "more cells"),
        ("x.png,0.1,\nx.png,0.2,", "another spacing"),
    ],
)
def test_a_bad_row_spoils_only_its_own_case(read, row, cause):
    good, bad = read(f"path,spacing,box\nmore/b.png,0.1,\n{row}\n")
    assert good[-1] == ""
    assert cause in bad[-1] and "cases.csv, row" in bad[-1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no column headed 'path'"),
        ("case,pixel_mm\n1,0.1\n", "no column headed 'path'"),
        ("path,spacng\nx.png,0.1\n", "'spacng', which is not understood"),
        ("path,spacing_x,spacing_y\nx.png,0.1,0.2\n", "not understood"),
        ("path,Path\na.png,b.png\n", "two path columns"),
        ("path,case\na.png,A\nb.png,A\n", "calls two scans 'A'"),
        ("path,spacing\n,0.1\n", "row 2 has no path"),
    ],
)
def test_an_unusable_table_names_the_cause(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


@pytest.mark.parametrize(
    "text", ["0.1 0.25", "0.1,0.25", "(0.1, 0.25)", "0,1 0,25", "0,1; 0,25", "0,1, 0,25",
             "0.1×0.25 mm", "100 x 250 µm", "0.1\\0.25", "1E-1 2.5e-1", "0.01cm x 0.025cm"],
)  # fmt: skip
def test_spacing_as_people_type_it(text):
    assert checked_reading({"spacing": text})["spacing"] == pytest.approx([0.1, 0.25])


def test_a_no_break_space_makes_no_other_label(read):
    ((*_, boxes, _),) = read("path;box;label\na.png;1:9, 1:9;solid\xa0mass\n")
    assert boxes[0][0] == "solid mass"
