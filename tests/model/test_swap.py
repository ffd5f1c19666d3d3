"""Rolling back, also when it is cut short."""

from pathlib import Path

import pytest
from msgspec.structs import replace

from harken.cli import main
from harken.model import swap
from harken.model.file import load_model


@pytest.fixture
def retrained(birds, tmp_path):
    path = tmp_path / "m.harken"
    swap.install(replace(birds, name="new"), path, base=birds, answers="a")
    return path


def test_a_rollback_lasts_until_there_are_new_answers(retrained, birds, caplog):
    retrained.chmod(0o600)
    assert not swap.rollback_holds(retrained, answers="a")
    for said in ("no station was changed", "already undone"):
        assert main(["rollback", str(retrained)]) == 0 and said in caplog.text
        assert load_model(retrained).name == "birds"
    assert retrained.stat().st_mode & 0o077 == 0
    assert [swap.rollback_holds(retrained, answers=each) for each in "ab"] == [True, False]
    swap.install(replace(birds, name="newer"), retrained, base=birds, answers="b")
    assert not swap.is_rolled_back(retrained)


@pytest.mark.parametrize("n_renames", [0, 1])
def test_both_models_survive_a_rollback_that_is_cut_short(retrained, monkeypatch, n_renames):
    rename, allowed = Path.replace, [True] * n_renames
    with monkeypatch.context() as patch, pytest.raises(IndexError):
        patch.setattr(Path, "replace", lambda *paths: allowed.pop() and rename(*paths))
        swap.roll_back(retrained)
    assert [load_model(f"{retrained}{end}").name for end in ("", ".previous")] == ["new", "birds"]
    swap.roll_back(retrained)
    names = [load_model(f"{retrained}{end}").name for end in ("", ".rolled-back")]
    assert names == ["birds", "new"]
