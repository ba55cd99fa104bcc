"""What calamine does not tell of a workbook, read from its XML before calamine allocates a sheet."""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO
from xml.etree.ElementTree import Element, iterparse, parse

Cell = tuple[int, int]  # row and column, from 0
UNCOMPUTED = "a formula with no computed value"


@dataclass
class Survey:
    """Of one sheet."""

    filled: int = 0
    lowest: Cell = (0, 0)
    rightmost: Cell = (0, 0)
    faults: dict[Cell, str] = field(default_factory=dict)  # what cells hold that would be read as blank or 0
    merges: list[tuple[Cell, Cell]] = field(default_factory=list)  # only of .ods

    def add(self, cell: Cell, count: int = 1) -> None:
        self.filled += count
        if cell[0] > self.lowest[0]:
            self.lowest = cell
        if cell[1] > self.rightmost[1]:
            self.rightmost = cell


def surveys(file: IO[bytes]) -> dict[str, Survey]:
    """By sheet, for .xlsx and .ods."""
    if file.read(2) != b"PK":  # is_zipfile would also find the archive that an .xls can hold inside
        return {}
    with zipfile.ZipFile(file) as archive:
        if "content.xml" in archive.namelist():
            return dict(_ods(archive.open("content.xml")))
        book = parse(archive.open("xl/workbook.xml"))
        links = parse(archive.open("xl/_rels/workbook.xml.rels")).getroot()
        paths = {link.get("Id"): posixpath.join("/xl", link.attrib["Target"])[1:] for link in links}
        # XlsxWriter stores 0 for every formula, and asks for them to be computed on opening.
        stale = any(each.get("fullCalcOnLoad") in ("1", "true") for each in book.iterfind("{*}calcPr"))
        sheets = map(_attributes, book.iterfind("{*}sheets/{*}sheet"))
        return {
            sheet["name"]: _xlsx(archive.open(paths[sheet["id"]]), stale)
            for sheet in sheets
            if sheet.get("id")
        }


def _xlsx(xml: IO[bytes], stale: bool) -> Survey:
    survey, row = Survey(), -1
    for _, element in iterparse(xml):
        if element.tag.endswith("}row"):
            row, column, space = int(element.get("r", row + 2)) - 1, -1, element.tag[:-3]
            for cell in element:
                column = _column(cell.get("r", "").rstrip("0123456789"), column + 1)
                if len(cell):
                    survey.add((row, column))
                if cell.find(space + "f") is not None:
                    value = cell.findtext(space + "v")
                    if (not value and (stale or cell.get("t") != "str")) or (stale and value == "0"):
                        survey.faults[row, column] = UNCOMPUTED
            element.clear()
    return survey


def _column(letters: str, default: int) -> int:
    number = 0
    for letter in letters:
        number = 26 * number + ord(letter) - 64
    return number - 1 if letters else default


def _ods(xml: IO[bytes]) -> Iterator[tuple[str, Survey]]:
    survey, row = Survey(), 0
    for _, element in iterparse(xml):
        if element.tag.endswith("}table"):
            yield _attributes(element)["name"], survey
            survey, row = Survey(), 0
        elif element.tag.endswith("}table-row"):
            rows, column = int(_attributes(element).get("number-rows-repeated", 1)), 0
            for cell in element:
                has = _attributes(cell)
                columns = int(has.get("number-columns-repeated", 1))
                if "value-type" in has:
                    survey.add((row + rows - 1, column + columns - 1), rows * columns)
                if "error" in cell.attrib.values() and "formula" in has:
                    survey.faults[row, column] = "".join(cell.itertext()).strip() or "an error"
                elif "formula" in has and "value-type" not in has and not len(cell):
                    survey.faults[row, column] = UNCOMPUTED
                down, across = (int(has.get(f"number-{way}-spanned", 1)) - 1 for way in ("rows", "columns"))
                if down or across:
                    survey.merges.append(((row, column), (row + down, column + across)))
                column += columns
            row += rows
            element.clear()


def _attributes(element: Element) -> dict[str, str]:
    return {re.sub(r"\{.*\}", "", name): value for name, value in element.items()}
