import pytest

from harken.formats.spreadsheet import text_cell
from harken.names import name_key


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Great Tit", " great_tit"),
        ("Cetti's Warbler", "CETTI\u2019S-WARBLER"),
        ("M\u00e9sange", "Me\u0301sange"),
        ("type 1-2", "Type 1.2"),
        ("\u02bbApapane", "Apapane"),
    ],
)
def test_spellings_of_one_name_share_a_key(one, other):
    assert name_key(one) == name_key(other)


@pytest.mark.parametrize(
    ("one", "other"),
    [("song", "song?"), ("type 1.1", "type 11"), ("-", "_"), ("मोर", "मार"), ("call+", "call")],
)
def test_different_names_keep_different_keys(one, other):
    assert name_key(one) != name_key(other)


def test_only_text_that_starts_like_a_formula_is_guarded():
    assert [text_cell(each) for each in ("=1+1", ' "@SUM(A1)', "a=b", "-", "")] == [
        "'=1+1",
        "' \"@SUM(A1)",
        "a=b",
        "-",
        "",
    ]
    assert text_cell("-x.wav", prefix="./") == "./-x.wav"
