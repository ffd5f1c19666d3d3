"""The long cases of the fault suite. Each exits non-zero if its promise is broken.

python -m benchmarks.endurance [kills] [week] [full_disk] [recovery]
"""

import contextlib
import random
import shutil
import sqlite3
import subprocess
import time
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.workloads import HARKEN, let_run, resident_mib, run_chosen, write_audio
from tests.rigs import RunningDaemon, SoundServer
from tests.support import content, events_of, exported, wait_until


def kills(scratch: Path, n_kills: int = 200) -> None:
    """SIGKILL at random moments while a watched folder is processed."""
    (scratch / "in").mkdir()
    song = soundfile.read(write_audio(scratch / "song.wav", duration_s=2800), dtype="int16")[0]
    rng, files = random.Random(0), []

    for index in range(40):
        n_samples = rng.randrange(5, 240) * 44_100
        first = rng.randrange(len(song) - n_samples)
        soundfile.write(scratch / f"{index}.wav", song[first : first + n_samples], 44_100)

    def add_file() -> None:
        # Each has a time of its own, or the same audio would be one recording.
        files.append(scratch / f"in/{2000 + len(files) // 12}{len(files) % 12 + 1:02}01_060000.wav")
        files[-1].symlink_to(scratch / f"{rng.randrange(40)}.wav")

    def start(state: str) -> RunningDaemon:
        source = '[[sources]]\ninput = "in"\nwatch = true\nsettle_s = 0'
        (scratch / "harken.toml").write_text(f'state = "{state}"\nclip_quota_mb = 20\n{source}')
        return RunningDaemon("--config", scratch / "harken.toml", folder=scratch)

    n_finished = n_at_work = 0
    for _ in range(n_kills):
        while len(files) < n_finished + 12:  # never let it run out of work
            add_file()
        with start("killed") as daemon:
            if rng.random() < 0.9:  # the rest die while starting
                wait_until(daemon.seq)
            let_run(daemon.process, rng.uniform(0, 0.4))
        n_at_work += bool(daemon.messages("ranking"))
        if (path := scratch / "killed/harken.sqlite").exists():
            # A copy, so that the next daemon finds the store just as the kill left it.
            for part in path.parent.glob("harken.sqlite*"):
                shutil.copy(part, scratch)
            with contextlib.closing(sqlite3.connect(scratch / path.name)) as database:
                assert database.execute("PRAGMA quick_check").fetchone() == ("ok",)
                if database.execute("PRAGMA user_version").fetchone()[0]:
                    query = "SELECT count(*) FROM analyses WHERE finished"
                    n_finished = database.execute(query).fetchone()[0]
    for state in ("killed", "calm"):
        with start(state) as daemon:
            while not any(each["sources"][0]["state"] == "waiting" for each in _statuses(daemon)):
                time.sleep(2)
            daemon.stop()
    killed, calm = (content(exported(scratch / state)) for state in ("killed", "calm"))
    print(f"{n_kills} kills, {n_at_work} during analysis; {len(files)} files, {len(calm)} events")
    assert n_finished > n_kills / 10, "too little was committed between kills to show anything"
    assert killed == calm and not list(scratch.glob("killed/damaged*"))
    print("the store equals that of an undisturbed run")


def _statuses(daemon: RunningDaemon) -> list[dict]:
    return daemon.messages("status")[-1:]


def week(scratch: Path, n_hours: int = 7 * 24) -> None:
    """Seven days of song on standard input, with store and clips on."""
    hour = soundfile.read(write_audio(scratch / "song.wav", duration_s=3600), dtype="int16")[0]
    command = [*HARKEN, "listen", "-", "--rate", "44100", "--quiet", "--bind", "tcp://127.0.0.1:*"]
    with subprocess.Popen(
        [*command, "--state", scratch / "state"], stdin=subprocess.PIPE
    ) as daemon:
        memory_mib, descriptors = [], []
        for index in range(n_hours):
            minutes = np.roll(hour, index * 1234).reshape(60, -1)
            readings = []
            for minute in minutes:
                daemon.stdin.write(minute)
                n_open = len(list(Path(f"/proc/{daemon.pid}/fd").iterdir()))
                readings.append((resident_mib(daemon.pid), n_open))
            memory_mib.append(np.median([mib for mib, _ in readings]))
            descriptors.append(np.median([n_open for _, n_open in readings]))
        peak_mib = resident_mib(daemon.pid, "VmHWM")
    growth = memory_mib[-1] / memory_mib[1] - 1
    database_mb = (scratch / "state/harken.sqlite").stat().st_size / 1e6
    print(f"second hour {memory_mib[1]:.0f} MiB, last {memory_mib[-1]:.0f} MiB ({growth:+.1%})")
    print(f"peak {peak_mib:.0f} MiB; descriptors {descriptors[1]:.0f}, then {descriptors[-1]:.0f}")
    print(f"database: {database_mb / n_hours * 24:.0f} MB a day of unbroken song")
    assert growth < 0.05 and peak_mib < 150 and descriptors[-1] <= descriptors[1]


def full_disk(scratch: Path) -> None:
    """A really full file system (a small tmpfs, so this needs root)."""
    disk = scratch / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", disk], check=True)
    try:
        with RunningDaemon("--demo", "--state", disk / "state", folder=scratch) as daemon:
            daemon.wait_for("cluster")
            with contextlib.suppress(OSError):
                (disk / "ballast").write_bytes(bytes(17 << 20))
            status = daemon.wait_for("status", lambda each: each["state"] == "degraded")
            print(*(each["problem"] for each in status["outputs"] if each["problem"]))
            daemon.wait_for("cluster", after=status["seq"])
            (disk / "ballast").unlink()
            daemon.wait_for("status", lambda each: each["state"] == "ok", after=daemon.seq())
            daemon.stop()
        assert exported(disk / "state") == events_of(daemon.messages())
        print("publishing went on, and every event was saved once there was room")
    finally:
        subprocess.run(["umount", disk], check=True)


def recovery(scratch: Path) -> None:
    """How soon a returning microphone is heard, and how soon SIGTERM ends a frozen daemon."""
    with SoundServer() as server:
        options = ("mic:vmic", "--state", scratch / "state")
        with RunningDaemon(*options, folder=scratch, env=server.environment) as daemon:
            delays_s = []
            for absence_s in (2, 13, 15, 17):
                daemon.wait_for("ranking", after=daemon.seq())
                server.unplug()
                time.sleep(absence_s)
                seq, started = daemon.seq(), time.perf_counter()
                server.plug_in()
                daemon.wait_for("ranking", after=seq)
                delays_s.append(time.perf_counter() - started)
            server.freeze()
            time.sleep(1)
            started = time.perf_counter()
            daemon.stop()
            stop_s = time.perf_counter() - started
    print(f"first ranking at most {max(delays_s):.1f} s after its return; stop in {stop_s:.1f} s")
    assert max(delays_s) < 10 and stop_s < 5


if __name__ == "__main__":
    run_chosen(kills, week, full_disk, recovery)
