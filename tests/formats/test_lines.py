import pytest

from harken.formats.lines import LineFormat
from harken.messages import Ranking, Score

WHERE = {"source": "mic", "file": None, "channel": 1, "time": None, "time_source": None}


@pytest.mark.parametrize(
    ("label", "common_name", "shown"),
    [
        ("Parmaj_song", "Great Tit", "Great Tit (Parmaj_song) 0.90"),
        ("Parus major_Great Tit", "Great Tit", "Great Tit (Parus major) 0.90"),
        ("cry", None, "cry 0.90"),
    ],
)
def test_a_line_names_a_species_once(label, common_name, shown):
    species = [Score(label, None, common_name, 0.9)]
    ranking = Ranking(**WHERE, model="m", start_s=0, end_s=1, species=species)
    assert LineFormat(json=False)(ranking).decode().endswith(f"ranking    {shown}\n")
