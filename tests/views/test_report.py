import csv
import re

import numpy as np
import pandas
import pytest
from scipy import stats

import mdpkit as mk


def test_a_report_holds_its_pictures_and_writes_their_data(tmp_path):
    best = mk.solve(mk.worlds.walker())
    report = mk.Report("<b>Mine</b>", {"who": "<i>"})
    report.heading("<u>")
    report.finding("one\n   two", "", "<script>")
    report.table("names", "<s>", [{"name": "=1+1", "<q>": 1 / 3}, {"name": "<em>"}])
    with report.figure("values", '"quoted"', ["$left$", "right"], grid=best) as (left, right):
        mk.plot.values(best, policy=True, ax=left)
        mk.plot.policy(best, ax=right)
    page = report.save(tmp_path / "new" / "folder")
    text = page.read_text(encoding="utf-8")
    assert not re.search("<(i|u|s|q|em|script)>|<b>Mine|http", re.sub('src="[^"]*"', "", text))
    assert "one two &lt;script&gt;" in text
    assert {file.name for file in page.parent.iterdir()} == {
        "report.html",
        "names.csv",
        "values.png",
        "values.csv",
    }
    assert (page.parent / "names.csv").read_text().splitlines()[1] == f"'=1+1,{1 / 3}"
    rows = list(csv.DictReader((page.parent / "values.csv").read_text().splitlines()))
    assert [float(row["value"]) for row in rows if row["panel"] == "$left$"] == best.values.tolist()
    assert [row["actions"] for row in rows if row["state"] == "1,1"] == ["up", "up"]


@pytest.mark.parametrize("name", ["../up", "", "a b", "twice"])
def test_a_part_needs_a_plain_name_of_its_own(name):
    report = mk.Report("Space")
    report.table("twice", "", {"a": [1]})
    with pytest.raises(mk.ModelError):
        report.table(name, "", {"a": [1]})


def test_contrast_agrees_with_welchs_test():
    rng, verdicts = np.random.default_rng(0), set()
    for _ in range(100):
        a, b = rng.normal(0, 1, 6), rng.normal(1.5, 3, 11)
        apart = stats.ttest_ind(a, b, equal_var=False).pvalue < 0.05
        sentence = mk.contrast("It", {"a": a, "b": b})
        assert (f"higher with {'a' if a.mean() > b.mean() else 'b'}" if apart else "noise") in sentence
        verdicts.add(apart)
    assert verdicts == {True, False}
    assert "the same" in mk.contrast("It", {"a": [1, 1], "b": [1, 1]})
    assert "cannot be ranked" in mk.contrast("It", {"a": [1], "b": [2]})
    assert "cannot be ranked" in mk.contrast("It", {"a": [1, -np.inf], "b": [2, 3]})


@pytest.mark.parametrize(
    ("content", "lines"),
    [
        (pandas.DataFrame({"a": [1, 2], 7: ["x", None]}), ["a,7", "1,x", "2,"]),
        (pandas.DataFrame({"k": ["p", "q"], "v": [0.5, 2.5]}).set_index("k"), ["k,v", "p,0.5", "q,2.5"]),
        (pandas.Series({"p": 1}, name="v"), ["index,v", "p,1"]),
    ],
)
def test_a_table_from_a_data_frame(content, lines):
    report = mk.Report("Frames")
    report.table("frame", "A frame.", content)
    assert report.files["frame.csv"].decode().splitlines() == lines
    assert report.html().count("<tr") == len(lines)


@pytest.mark.parametrize("content", [[[1, 2]], 5, pandas.DataFrame([[1, 2]], columns=["a", "a"])])
def test_what_is_no_table_is_refused(content):
    with pytest.raises(mk.ModelError, match="data frame"):
        mk.Report("Frames").table("frame", "A frame.", content)
