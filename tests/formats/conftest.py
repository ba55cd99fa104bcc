import pytest

from mdpkit.formats.tables import columns, delimited


@pytest.fixture(params=["small", "large"])
def written(request, tmp_path, monkeypatch):
    """Writes text to a file, which is then read as a small one is, and as a large one is."""
    if request.param == "large":
        monkeypatch.setattr(delimited, "LARGE_FILE", 0)
        monkeypatch.setattr(delimited, "HEAD", 150)
        monkeypatch.setattr(columns, "LONG_COLUMN", 0)

    def written(text):
        (tmp_path / "table.csv").write_text(text, encoding="utf-8")
        return tmp_path / "table.csv"

    return written
