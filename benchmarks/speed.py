"""The daemon's speed through each interface, beside BirdNET in the same run.

python -m benchmarks.speed [analyze] [start] [microphone] [streams] [birdnet_streams]
    [api] [unusual]
"""

import compileall
import json
import statistics
import subprocess
import time
from pathlib import Path

import numpy as np
import soundfile
import zmq

import harken
from benchmarks.birdnet_peer import birdnet_cpu_s_per_audio_s
from benchmarks.imported import imported
from benchmarks.workloads import (
    DATA,
    HARKEN,
    cost_of,
    process_cpu_s,
    resident_mib,
    run_chosen,
    write_audio,
)
from harken.model.file import Model
from tests.rigs import RunningDaemon, SoundServer
from tests.support import free_port

HOUR_S = 3600


def analyze_row(title: str, path: Path, peer_s: float, *options: object, repeats: int = 3) -> None:
    info = soundfile.info(path)
    command = [*HARKEN, "analyze", path, *options]
    cost = sorted(cost_of(command) for _ in range(repeats))[repeats // 2]
    heard_s = info.duration * info.channels
    print(
        f"{title:<34} {cost.cpu_s:6.2f} s CPU  {heard_s / cost.cpu_s:6.0f}x real time  "
        f"{peer_s * heard_s / cost.cpu_s:5.1f}x BirdNET  {cost.peak_mib:4.0f} MiB"
    )
    path.unlink()


def analyze(scratch: Path) -> None:
    """`harken analyze` as a whole process; the median of three runs."""
    for title, name, duration_s, rate_hz in [
        ("an hour, 44.1 kHz WAV", "a.wav", HOUR_S, 44_100),
        ("an hour, 48 kHz WAV", "a.wav", HOUR_S, 48_000),
        ("an hour, 44.1 kHz FLAC", "a.flac", HOUR_S, 44_100),
        ("six minutes, 44.1 kHz WAV", "a.wav", 360, 44_100),
    ]:
        path = write_audio(scratch / name, duration_s=duration_s, rate_hz=rate_hz)
        peer_s = birdnet_cpu_s_per_audio_s()
        print(f"{'BirdNET, an hour':<34} {peer_s * HOUR_S:6.2f} s CPU")
        analyze_row(title, path, peer_s)


def unusual(scratch: Path) -> None:
    """Audio that nothing was tuned on."""
    peer_s, path = birdnet_cpu_s_per_audio_s(), scratch / "a.wav"
    write_audio(path, duration_s=HOUR_S, pattern="xeno-canto/*.flac")
    analyze_row("loud song (xeno-canto)", path, peer_s, repeats=1)
    write_audio(path, duration_s=HOUR_S, pattern="finch-gy6or6/*.flac")
    analyze_row("dense syllables (finch)", path, peer_s, repeats=1)
    random = np.random.default_rng(0)
    with soundfile.SoundFile(path, "w", 44_100, 1) as out:
        for _ in range(HOUR_S):
            drops = np.convolve(random.random(44_100) < 1e-3, 0.97 ** np.arange(200), "same")
            out.write(random.normal(0, 0.01, 44_100) * (1 + 5 * drops))
    analyze_row("steady rain (synthetic)", path, peer_s, repeats=1)
    write_audio(path, duration_s=HOUR_S / 8, channels=8)
    analyze_row("eight channels", path, peer_s, repeats=1)
    write_audio(path, duration_s=HOUR_S, rate_hz=96_000, pattern="humpback-song/*.wav")
    analyze_row("96 kHz hydrophone, humpback", path, peer_s, "--model", "humpback", repeats=1)


def start(scratch: Path) -> None:
    """From starting the process to its first ranking; the median of nine runs."""
    path = write_audio(scratch / "short.wav", duration_s=5)
    for command in (["analyze"], ["listen", "--json", "--bind", "tcp://127.0.0.1:*"]):
        times_s = []
        for _ in range(9):
            started = time.perf_counter()
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
            with subprocess.Popen([*HARKEN, *command, path], **pipes) as process:
                next(line for line in process.stdout if b'"ranking"' in line)
                times_s.append(time.perf_counter() - started)
        print(f"{command[0]}: first ranking after {statistics.median(times_s):.2f} s")


def microphone(scratch: Path) -> None:
    """A minute of unbroken song, and one of a forest, through PortAudio with store and clips."""
    path = write_audio(scratch / "song.wav", duration_s=75)
    _listen_a_minute("new store", path, scratch / "new")
    # A new store keeps a clip of every unit until each cluster has its examples.
    earlier = sorted(DATA.glob("nips4b/audio/*.flac"))[40:]
    options = ("--quiet", "--bind", "tcp://127.0.0.1:*", "--state", scratch / "used")
    cost_of([*HARKEN, "listen", *options, *earlier])
    _listen_a_minute("after 45 minutes of other song", path, scratch / "used")
    night_and_day = "forest-day/*_?[39]0000.opus"  # 20 s each from 03:00, 09:00, 13:00 and 19:00
    forest = write_audio(scratch / "forest.wav", duration_s=75, pattern=night_and_day)
    _listen_a_minute("a forest, with a new store", forest, scratch / "forest")
    _latency(scratch, path)


def _listen_a_minute(title: str, path: Path, state: Path) -> None:
    with SoundServer() as server:
        server.play(path)
        options = ("mic:vmic", "--state", state)
        with RunningDaemon(*options, folder=path.parent, env=server.environment) as daemon:
            messages = harken.subscribe(daemon.endpoint, topics="ranking/", timeout_s=30)
            next(each for each in messages if each.end_s > 5)
            pid, started = daemon.process.pid, time.perf_counter()
            cpu_before_s = process_cpu_s(pid)
            next(each for each in messages if each.end_s > 65)
            share = (process_cpu_s(pid) - cpu_before_s) / (time.perf_counter() - started)
            print(f"{title}: {share:.2%} of a core, capture process included")
            print(f"daemon's peak memory: {resident_mib(pid, 'VmHWM'):.0f} MiB")


def _latency(scratch: Path, path: Path) -> None:
    """From writing the block that holds a window's last sample to receiving its ranking."""
    samples, block_samples = soundfile.read(path, dtype="int16")[0], 882
    options = ("-", "--rate", 44_100, "--state", scratch / "state")
    front_end = harken.load_model().species.front_end
    overhang_samples = front_end.frame_samples - front_end.step_samples
    with (
        RunningDaemon(*options, folder=scratch, stdin=subprocess.PIPE) as daemon,
        zmq.Context() as context,
        context.socket(zmq.SUB) as client,
    ):
        client.linger = 0
        client.subscribe(b"ranking/")
        client.connect(daemon.endpoint)
        daemon.wait_for("status")
        written, delays_s = [], []
        for block in samples[: len(samples) // block_samples * block_samples].reshape(
            -1, block_samples
        ):
            daemon.process.stdin.write(block.tobytes())
            daemon.process.stdin.flush()
            written.append(time.perf_counter())
            while client.poll(max(0, 20 - 1000 * (time.perf_counter() - written[-1]))):
                end_s = json.loads(client.recv_multipart()[1])["end_s"]
                last_sample = round(end_s * 44_100) + overhang_samples - 1
                delays_s.append(time.perf_counter() - written[last_sample // block_samples])
    median_ms, worst_ms = 1000 * np.percentile(delays_s, [50, 99])
    print(f"last sample to subscriber: median {median_ms:.1f} ms, 99th centile {worst_ms:.1f} ms")


def streams(scratch: Path) -> None:
    """Many sources at their own pace in one daemon, held to one core."""
    path = write_audio(scratch / "song.wav", duration_s=30)
    for n_streams in (200, 500):
        carry_streams(path, n_streams)


def birdnet_streams(scratch: Path) -> None:
    """The same with BirdNET: half and then twice as many as its bare interpreter could carry."""
    path = write_audio(scratch / "song.wav", duration_s=30, rate_hz=48_000)
    model = imported(scratch / "birdnet.harken")
    for load in (0.5, 2):
        before_s = birdnet_cpu_s_per_audio_s()
        n_carried = 1 / carry_streams(path, round(load / before_s), "--model", model)
        n_bare = 2 / (before_s + birdnet_cpu_s_per_audio_s())
        print(
            f"a core would carry {n_carried:.0f}, against {n_bare:.0f}: {n_carried / n_bare:.2f}x"
        )


def carry_streams(path: Path, n_streams: int, *options: object) -> float:
    """Returns the CPU time for each second of audio, after the start."""
    config = path.with_name("many.toml")
    config.write_text(f'[[sources]]\ninput = "{path}"\nrealtime = true\n' * n_streams)
    endpoint = f"tcp://127.0.0.1:{free_port()}"
    command = [*HARKEN, "listen", "--quiet", "--config", config, "--bind", endpoint, *options]
    with subprocess.Popen(["taskset", "-c", "0", *command]) as daemon:
        statuses = harken.subscribe(endpoint, topics="status/", timeout_s=60)
        marks = []
        for heard_s in (4, 24):
            status = next(s for s in statuses if s.sources[-1].analysed_s >= heard_s)
            total_s = sum(each.analysed_s for each in status.sources)
            marks.append((time.perf_counter(), process_cpu_s(daemon.pid), total_s))
        wall_s, cpu_s, analysed_s = np.diff(marks, axis=0)[0]
        print(
            f"{n_streams} streams: {cpu_s / wall_s:.0%} of a core, "
            f"{analysed_s / wall_s:.0f} s analysed a second, "
            f"worst lag {max(each.lag_s for each in status.sources):.2f} s, "
            f"{resident_mib(daemon.pid):.0f} MiB"
        )
        daemon.terminate()
    return cpu_s / analysed_s


def api(scratch: Path) -> None:
    """`Pipeline.push` on ten minutes of audio; the least of three runs."""
    samples = soundfile.read(write_audio(scratch / "a.wav", duration_s=600), dtype="float32")[0]
    model, peer_s = harken.load_model(), birdnet_cpu_s_per_audio_s()
    ways = [(len(samples), 0), (44_100, 0), (1024, 0), (1024, 10)]
    times_s = np.min([[_push(model, samples, *way) for way in ways] for _ in range(3)], axis=0)
    for (block_samples, batch_s), cpu_s in zip(ways, times_s, strict=True):
        print(
            f"blocks of {block_samples} samples, batch_s={batch_s}: "
            f"{peer_s * 600 / cpu_s:.1f}x BirdNET, {times_s[0] / cpu_s:.2f} of one block"
        )


def _push(model: Model, samples: np.ndarray, block_samples: int, batch_s: float) -> float:
    pipeline, started = harken.Pipeline(model, rate_hz=44_100, batch_s=batch_s), time.thread_time()
    for first in range(0, len(samples), block_samples):
        pipeline.push(samples[first : first + block_samples])
    return time.thread_time() - started


if __name__ == "__main__":
    compileall.compile_dir(harken.__path__[0], quiet=1)  # as installing a wheel does
    run_chosen(analyze, start, microphone, streams, birdnet_streams, api, unusual)
