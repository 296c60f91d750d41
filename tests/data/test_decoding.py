"""Turning bytes into text."""

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from saved_forms import quick

from workbench.data.readers import blocks
from workbench.errors import WorkbenchError


def test_a_guess_at_the_encoding_is_said_aloud(select, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 50)
    content = ("y,g\n" + "1,Kalisz\n" * 20 + "2,Łódź\n").encode("iso-8859-2")
    (warning,) = select(content, "y ~ g").summary.warnings
    assert all(part in warning for part in ("line 22", "'£ód¼'", "option encoding"))
    dataset = select(content, "y ~ g", {"encoding": "iso-8859-2"})
    assert (dataset.labels("g").levels, dataset.summary.warnings) == (("Kalisz", "Łódź"), ())


@quick
@given(
    st.lists(st.text("aé€½°цена東ñ§😀", min_size=1, max_size=3), min_size=1, max_size=9),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]),
)
def test_no_encoding_is_taken_for_another(read, words, encoding):
    content = "".join(f"{y},{word}\n" for y, word in [("y", "group"), *enumerate(words)])
    saved = content.encode(encoding, errors="replace")
    expected = [line.partition(",")[2] for line in saved.decode(encoding).splitlines()[1:]]
    lines = [line for line in saved.splitlines() if not line.isascii() and encoding == "cp1252"]
    assume(all("\ufffd" in line.decode(errors="replace") for line in lines))  # or it is UTF-8 too
    assert read(saved, skip=0).to_frame()["group"].tolist() == expected


@pytest.mark.parametrize("block", [8, 2**20])
def test_a_line_in_another_encoding_is_named(select, monkeypatch, block):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", block)
    content = "y,g\n1,Süd\n2,Ost\n".encode() + "3,Süd\n".encode("cp1252")
    with pytest.raises(WorkbenchError, match=r"line 4: .*(not UTF-8|not valid utf-8).*encoding"):
        select(content, "y ~ g")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("block", [40, 44, 48])
def test_no_block_cuts_a_character(read, monkeypatch, encoding, block):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", block)
    words = ["plain"] * 9 + ["é€" * size for size in range(1, 9)]
    content = "y,g\r\n" + "".join(f"1,{word}\r\n" for word in words)
    assert read(content.encode(encoding)).to_frame()["g"].tolist() == words


@pytest.mark.parametrize("end", [b"3,\0\n", b"3,\0a\n"])
def test_a_late_zero_byte_does_not_make_the_text_wide(read, monkeypatch, end):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 40)
    with pytest.raises(WorkbenchError, match="not a text table"):
        read(b"y,g\n" + b"1,a\n" * 20 + end)
