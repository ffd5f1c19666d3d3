import csv
import io
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from hypothesis import given, settings
from hypothesis import strategies as st

from harken.audio.recording import Recording
from harken.formats.tables import Csv, cell
from harken.messages import Cluster, ClusterChange, Detection

TEXT = st.sampled_from(["wren", "", "=1+1", 'a "b", c', "two\nlines", "Grünfink"])
NUMBER = st.floats(0, 1e5).map(lambda each: round(each, 4))  # as in all messages
TIME = st.integers(0, 4 * 10**15).map(lambda us: datetime.fromtimestamp(us / 1e6, UTC))
SOUND = {
    "source": TEXT,
    "site": st.sampled_from(["pond", "=wood"]),
    "file": st.none() | TEXT,
    "channel": st.integers(1, 2),
    "start_s": NUMBER,
    "end_s": NUMBER,
    "time": st.none() | TIME,
    "model": TEXT,
}
UNIT = dict(mixture=TEXT, cluster=st.integers(0, 2), **SOUND)
EVENTS = (
    st.builds(Detection, **SOUND, label=TEXT, common_name=st.none() | TEXT, score=NUMBER)
    | st.builds(
        Cluster,
        **UNIT,
        probability=NUMBER,
        low_hz=NUMBER,
        high_hz=NUMBER,
        name=st.none() | TEXT,
        noise=...,
        peak_hz=st.none() | NUMBER,
    )
    | st.builds(ClusterChange, **UNIT)
)


@settings(max_examples=40)
@given(
    events=st.lists(EVENTS, min_size=1, max_size=4),
    zone=st.sampled_from([UTC, ZoneInfo("Europe/London"), ZoneInfo("America/St_Johns")]),
)
def test_each_value_stands_under_its_own_heading(events, zone):
    table = Csv(out := io.BytesIO())
    for site in ("pond", "=wood"):
        table.begin(Recording(source="a", site=site, rate_hz=48_000, zone=zone))
    table.write(events)
    rows = csv.DictReader(io.StringIO(out.getvalue().decode(), newline=""))
    for event, row in zip(events, rows, strict=True):
        local = event.time.astimezone(zone).isoformat(" ", "seconds") if event.time else ""
        assert row.pop("local_time") == local
        assert row == {name: cell(getattr(event, name, None)) for name in row}
