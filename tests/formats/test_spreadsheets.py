"""Cells that a spreadsheet shows, but that would be read as blank."""

import zipfile

import openpyxl
import pytest

import mdpkit as mk

HEADER = ["state", "action", "next_state", "probability", "reward", "terminal", "note"]
ROWS = [["a", "go", "b", 1, 1, False], ["b", "go", "a", 1, 10, True], ["b", "stay", "b", 1, 0, False]]


def xlsx(folder, cells=(), merge=None):
    book = openpyxl.Workbook()
    for row in [HEADER, *ROWS]:
        book.active.append(row)
    for address, value in dict(cells).items():
        book.active[address] = value
    if merge:
        book.active.merge_cells(merge)
    book.save(folder / "model.xlsx")
    return folder / "model.xlsx"


def ods(folder, rows):
    """A cell that begins with < is XML."""

    def cell(text):
        plain = f'<table:table-cell office:value-type="string"><text:p>{text}</text:p></table:table-cell>'
        return text if str(text).startswith("<") else plain

    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text", "calcext")
    )
    body = "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in [HEADER, *rows])
    with zipfile.ZipFile(folder / "model.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f'<office:document-content {spaces}><office:body><office:spreadsheet><table:table table:name="S">'
            f"{body}</table:table></office:spreadsheet></office:body></office:document-content>",
        )
    return folder / "model.ods"


def values(path):
    return mk.solve(mk.load(path, discount=0.9)).values


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"F3": "#N/A"}, "cell F3 holds #N/A"),
        ({"F3": '=A3="b"'}, "cell F3 holds a formula with no computed value"),
        ({f"{column}5": "#REF!" for column in "ABCDE"}, "cell A5 holds #REF!"),
        ({f"{column}9": "=A2" for column in "ABCDE"}, "cell A9 holds a formula"),
        ({"CQ1048576": "note"}, "reaches CQ1048576"),
    ],
)
def test_a_cell_without_a_value_is_refused(tmp_path, cells, message):
    with pytest.raises(mk.ModelError, match=message):
        mk.load(xlsx(tmp_path, cells))


def test_faults_outside_the_table_do_no_harm(tmp_path):
    cells = {"G2": "#N/A", "G3": "=1+1", "A6": "# total", "E6": "=SUM(E2:E4)", "K900": "#REF!"}
    assert values(xlsx(tmp_path, cells)) == pytest.approx([10, 10])


def test_a_merge_two_columns_wide(tmp_path):
    assert mk.load(xlsx(tmp_path, {"E4": 50}, merge="F3:G4"), discount=0.9).ends.tolist() == [0, 1, 1]
    with pytest.raises(mk.ModelError, match="cell E3 is merged across columns"):
        mk.load(xlsx(tmp_path, merge="E3:F3"))


def test_ods(tmp_path):
    merged = '<table:table-cell table:number-rows-spanned="2" '
    merged += 'office:value-type="boolean" office:boolean-value="true"/>'
    rows = [ROWS[0], [*ROWS[1][:5], merged], ["b", "stay", "b", 1, 5, "<table:covered-table-cell/>"]]
    assert values(ods(tmp_path, rows)) == pytest.approx([10, 10])
    error = (
        '<table:table-cell table:formula="of:=NA()" office:value-type="string" office:string-value="" '
        'calcext:value-type="error"><text:p>#N/A</text:p></table:table-cell>'
    )
    for cell, message in [(error, "#N/A"), ('<table:table-cell table:formula="of:=1=1"/>', "a formula")]:
        with pytest.raises(mk.ModelError, match=f"cell F3 holds {message}"):
            mk.load(ods(tmp_path, [ROWS[0], [*ROWS[1][:5], cell]]))
