import re
import subprocess
import sys

import pytest

from harken import HarkenError
from harken.config import Config, SourceConfig, read_config
from harken.service.sources import make_schedule, named_sources
from tests.support import REPOSITORY, require_program

EXAMPLE = REPOSITORY / "systemd/harken.toml"


def read(tmp_path, text):
    (tmp_path / "harken.toml").write_text(text, encoding="utf-8")
    return read_config(tmp_path / "harken.toml")


def test_the_example_shows_every_key_and_they_all_work(tmp_path):
    assert read_config(EXAMPLE).sources == (SourceConfig(input="mic"),)
    text = re.sub(r"(?m)^#(?=[\w\[])", "", EXAMPLE.read_text())
    for key in Config.__struct_fields__ + SourceConfig.__struct_fields__:
        assert re.search(rf"(?m)^\[*{key}\b", text), key
    config = read(tmp_path, text)
    assert list(named_sources(config)) == ["garden", "recordings"]
    assert make_schedule(config).is_awake() in (True, False)


def test_a_windows_file_with_relative_paths(tmp_path):
    text = '\ufeffstate = "här"\r\nmodel = "my.harken"\r\n[[sources]]\r\ninput = "cards"\r\n'
    config = read(tmp_path, text)
    assert (config.state, config.model) == (tmp_path / "här", str(tmp_path / "my.harken"))
    assert config.sources[0].input == str(tmp_path / "cards")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('modle = "birds"', "'modle'; did you mean 'model'"),
        ('State = "x"', "did you mean 'state'"),
        ('[[source]]\ninput = "mic"', "did you mean 'sources'"),
        ('[[sources]]\ninput = "mic"\nrate = 1', "did you mean 'rate_hz'"),
        ('[[sources]]\ninput = "mic"\nstate = "x"', "top of the file"),
        ("latitude = 95\nlongitude = 0", "latitude"),
        ("latitude = 45", "go together"),
        ("state = 3", "state"),
        ("model = birds", "line 1"),
        ("top = " + "[" * 5000, "harken.toml"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, complaint):
    with pytest.raises(HarkenError, match=complaint):
        read(tmp_path, text)


def test_a_misspelt_time_zone_names_the_nearest():
    with pytest.raises(HarkenError, match="Europe/Paris"):
        _ = Config(timezone="Europe/Pari").zone


@pytest.mark.parametrize("unit", sorted(REPOSITORY.glob("systemd/*.service")), ids=lambda p: p.name)
def test_a_unit_is_valid_and_hardened(unit, tmp_path):
    analyze = require_program("systemd-analyze")
    for each in REPOSITORY.glob("systemd/harken*"):
        text = each.read_text().replace("/opt/harken/bin/harken", sys.executable)
        (tmp_path / each.name).write_text(text)
    for check in ("verify --recursive-errors=no", "security --offline=true --threshold=19"):
        result = subprocess.run(
            [analyze, *check.split(), tmp_path / unit.name], capture_output=True
        )
        assert result.returncode == 0, result
