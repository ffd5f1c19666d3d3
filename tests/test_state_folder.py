import sqlite3
import stat
import subprocess
import sys
from contextlib import closing

import pytest

from harken.audio.scanning import scan_folder
from harken.state_folder import make_private
from tests.support import run_harken


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("command", [["listen", "--bind", "tcp://127.0.0.1:*"], ["analyze"]])
def test_a_new_state_folder_is_private(command, clip, tmp_path):
    assert run_harken(*command, clip, "--state", tmp_path / "state", umask=0).returncode == 0
    assert mode(tmp_path / "state") == 0o700


@pytest.mark.parametrize(("before", "after"), [(0o755, 0o700), (0o750, 0o750)])
def test_an_earlier_folder_is_closed_unless_it_is_a_groups(tmp_path, before, after):
    (tmp_path / "harken.sqlite").touch()
    tmp_path.chmod(before)
    make_private(tmp_path)
    assert mode(tmp_path) == after


def test_among_other_things_only_its_own_files_are_closed(clip, tmp_path):
    (tmp_path / "notes.txt").touch(0o644)
    tmp_path.chmod(0o755)
    assert run_harken("listen", clip, "--state", tmp_path, "--bind", "tcp://127.0.0.1:*").stdout
    assert (mode(tmp_path), mode(tmp_path / "notes.txt")) == (0o755, 0o644)
    assert (mode(tmp_path / "harken.sqlite"), mode(tmp_path / "clips")) == (0o600, 0o700)


def test_scanning_a_folder_that_holds_the_store_leaves_its_locks(tmp_path):
    path = tmp_path / "harken.sqlite"
    with closing(sqlite3.connect(path)) as database:
        database.executescript("CREATE TABLE t (x); BEGIN EXCLUSIVE")
        assert scan_folder(tmp_path) == []
        rival = f"import sqlite3; sqlite3.connect({str(path)!r}, 0).execute('BEGIN EXCLUSIVE')"
        result = subprocess.run([sys.executable, "-c", rival], capture_output=True, text=True)
    assert "database is locked" in result.stderr
