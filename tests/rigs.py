"""Real parts for tests and benchmarks to run against: a daemon process and a sound server."""

import json
import os
import signal
import subprocess
import tempfile
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from harken.store.database import open_for_reading
from tests.support import HARKEN, free_port, require_program, wait_until


class RunningDaemon:
    """`harken listen --json`, with what it has printed so far."""

    def __init__(self, *arguments, folder, endpoint=None, **options):
        self.endpoint = endpoint or f"tcp://127.0.0.1:{free_port()}"
        files = Path(tempfile.mkdtemp(dir=folder, prefix=".daemon"))
        self._output, self._log = files / "out", files / "log"
        command = [*HARKEN, "listen", "--json", "--bind", self.endpoint, *map(str, arguments)]
        with self._output.open("wb") as output, self._log.open("wb") as log:
            self.process = subprocess.Popen(command, **{"stdout": output, "stderr": log, **options})

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait()
        assert "Traceback" not in self.log(), self.log()

    def log(self):
        return self._log.read_text()

    def messages(self, kind=None):
        whole_lines = self._output.read_bytes().split(b"\n")[:-1]
        return [each for each in map(json.loads, whole_lines) if kind in (None, each["type"])]

    def wait_for(self, kind, condition=lambda message: True, *, after=0):
        """The first message of this type, later than seq `after`, that meets the condition."""

        def found():
            ended = self.process.poll() is not None
            matches = [m for m in self.messages(kind) if m["seq"] > after and condition(m)]
            assert matches or not ended, self.log()
            return matches

        return wait_until(found)[0]

    def seq(self):
        return len(self.messages())

    def wait_for_source(self, state, *, index=0):
        """Wait for a new status in which a source is in this state."""
        status = self.wait_for(
            "status", lambda each: each["sources"][index]["state"] == state, after=self.seq()
        )
        return status["sources"][index]

    def catch_up(self):
        """Wait until all that the daemon has published so far has been printed."""
        now = datetime.now(UTC)
        self.wait_for("status", lambda each: datetime.fromisoformat(each["time"]) > now)

    def wait_until_stored(self, state, paths):
        """Wait until the store has finished with these files as they now are."""
        wanted = {(os.fsencode(path), path.stat().st_mtime_ns) for path in paths}
        assert wanted

        def are_stored():
            assert self.process.poll() is None, self.log()
            if not (database := open_for_reading(state)):
                return False
            with closing(database):
                query = "SELECT path, modified_ns FROM files WHERE n_filled IS NOT NULL"
                return wanted <= set(map(tuple, database.execute(query)))

        wait_until(are_stored)
        self.catch_up()

    def stop(self):
        self.process.terminate()
        return self.process.wait(30)


class SoundServer:
    """A private PulseAudio whose sink is a microphone to PortAudio, named `vmic`."""

    def __init__(self, *, channels=1):
        require_program("pulseaudio")
        self._folder = tempfile.TemporaryDirectory()
        self._channels = channels
        folder = Path(self._folder.name)
        device = '{ type pulse  device "mic.monitor" }'
        (folder / "asound.conf").write_text(f"pcm.default {{ type null }}\npcm.vmic {device}\n")
        (folder / "client.conf").write_text("autospawn = no\n")
        self.environment = os.environ | {
            "ALSA_CONFIG_PATH": f"{folder}/asound.conf",
            "PULSE_SERVER": f"unix:{folder}/socket",
            "PULSE_CLIENTCONFIG": f"{folder}/client.conf",
            "PULSE_COOKIE": f"{folder}/cookie",
        }
        self.process = None

    def __enter__(self):
        self.plug_in()
        return self

    def __exit__(self, *exception):
        self.unplug()
        self._folder.cleanup()

    def plug_in(self):
        folder = self._folder.name
        private = dict.fromkeys(["HOME", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME"], folder)
        for bus in ("SESSION", "SYSTEM"):
            private[f"DBUS_{bus}_BUS_ADDRESS"] = f"unix:path={folder}/none"
        options = "-n --exit-idle-time=-1 --use-pid-file=no --disable-shm=yes --realtime=no"
        modules = [
            f"module-native-protocol-unix socket={folder}/socket auth-anonymous=1",
            f"module-null-sink sink_name=mic rate=44100 channels={self._channels} norewinds=1",
        ]
        self.process = subprocess.Popen(
            ["pulseaudio", *options.split(), *(f"--load={module}" for module in modules)],
            env=self.environment | private,
            stderr=subprocess.DEVNULL,
        )
        info = ["pactl", "get-sink-mute", "mic"]
        wait_until(
            lambda: not subprocess.run(info, env=self.environment, capture_output=True).returncode
        )

    def unplug(self):
        self.process.kill()
        self.process.wait()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def play(self, path):
        """Start playing a file; the player ends with the file or with the server."""
        command = ["paplay", "--device=mic", path]
        return subprocess.Popen(command, env=self.environment, stderr=subprocess.DEVNULL)
