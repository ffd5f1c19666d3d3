"""The rule for replacing files, with receipts in extended attributes and beside the file."""

import os
import stat
from pathlib import Path

import pytest

from harken.errors import HarkenError
from harken.result_files import Coverage, check_replaceable, covering, writing


@pytest.fixture(params=["as this system has it", "without extended attributes"])
def table(request, tmp_path, monkeypatch):
    if request.param == "without extended attributes":
        for name in ("getxattr", "setxattr", "chown"):
            monkeypatch.delattr(os, name, raising=False)
    (tmp_path / "out").mkdir()
    return tmp_path / "out/season.csv"


def write(path, content, recordings="", **options):
    with writing(path, Coverage(set(recordings), **options)) as file:
        file.write(content)


def test_its_own_file_is_replaced_also_after_a_move(table):
    write(table, b"one")
    moved = table.parent.rename(table.parent.with_name("elsewhere")) / table.name
    os.utime(moved, (0, 0))
    write(moved, b"two")
    assert moved.read_bytes() == b"two"
    assert list(moved.parent.rglob("*.csv")) == [moved]


def test_a_persons_file_and_a_changed_one_are_refused(table):
    table.write_bytes(b"mine")
    with pytest.raises(HarkenError, match=r"no record of writing it.*move or delete"):
        write(table, b"new")
    table.unlink()
    write(table, b"ours")
    times = table.stat().st_atime_ns, table.stat().st_mtime_ns
    table.write_bytes(b"Ours")
    os.utime(table, ns=times)
    with pytest.raises(HarkenError, match="changed since"):
        write(table, b"new")
    assert table.read_bytes() == b"Ours"


def test_an_input_and_a_read_only_file_are_refused(table):
    write(table, b"ours")
    (link := table.with_name("link")).symlink_to(table)
    with pytest.raises(HarkenError, match="one of the inputs"):
        check_replaceable(table, inputs=[None, "Parus major" * 99, link])
    table.chmod(0o444)
    with pytest.raises(HarkenError, match="read-only"):
        check_replaceable(table)


def test_a_private_file_stays_private_even_as_a_draft(table):
    table.touch(0o600)
    with writing(table) as file:
        assert stat.S_IMODE(os.fstat(file.fileno()).st_mode) == 0o600
    assert stat.S_IMODE(table.stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("recordings", "allowed_by"),
    [
        ("ab", {"none", "all or none", "any"}),
        ("abc", {"none", "all or none", "any"}),
        ("c", {"all or none", "any"}),
        ("a", {"any"}),
        ("ac", {"any"}),
    ],
)
@pytest.mark.parametrize("may_lose", ["none", "all or none", "any"])
def test_a_partial_result_does_not_replace_a_whole_one(table, recordings, allowed_by, may_lose):
    write(table, b"whole", "ab")
    if may_lose in allowed_by:
        write(table, b"new", recordings, may_lose=may_lose)
    else:
        with pytest.raises(HarkenError, match="of its 2 recordings"):
            write(table, b"new", recordings, may_lose=may_lose)
    assert table.read_bytes() == (b"new" if may_lose in allowed_by else b"whole")


def test_one_lost_recording_among_very_many_is_noticed(table):
    recordings = set(map(str, range(20_000)))
    with covering([table], Coverage(recordings)):
        write(table, b"whole")
    with pytest.raises(HarkenError, match="1 of its 20000"):
        check_replaceable(table, Coverage(recordings - {"7"}))


@pytest.mark.parametrize("event", ["a recording fails", "someone edits the file"])
def test_work_that_may_no_longer_replace_a_file_is_kept_beside_it(table, event):
    write(table, b"whole", "ab")
    coverage = Coverage({"a", "b"})
    with pytest.raises(HarkenError, match=r"new-1-season\.csv"), writing(table, coverage) as file:
        file.write(b"work")
        if event == "a recording fails":
            coverage.damaged.add("b")
        else:
            table.write_bytes(b"whole, and checked")
    assert table.read_bytes().startswith(b"whole")
    assert table.with_name("new-1-season.csv").read_bytes() == b"work"


def test_a_crash_at_the_last_step_leaves_the_old_file_replaceable(table, monkeypatch):
    write(table, b"one")
    rename = Path.replace

    def crash(draft, target):
        if target == table:
            raise KeyboardInterrupt
        rename(draft, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", crash)
        write(table, b"two")
    assert table.read_bytes() == b"one"
    write(table, b"three")
