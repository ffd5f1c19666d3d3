"""`doctor` passes the stations that work, and no others."""

import socket

import pytest

from tests.outputs.test_mqtt import broker  # noqa: F401
from tests.outputs.test_notifications import service  # noqa: F401
from tests.support import ANY_PORT, free_port, run_harken

SUN = '[[schedule]]\nstart = "sunrise"\nend = "sunset"\n'


@pytest.fixture
def doctor(clip, tmp_path):
    def run(settings, *, source=f'input = "{clip}"'):
        (tmp_path / "c.toml").write_text(f'state = "state"\n{settings}\n[[sources]]\n{source}')
        return run_harken("doctor", "--config", tmp_path / "c.toml", *ANY_PORT, timeout=120)

    return run


def test_it_tries_the_broker_and_publishes_nothing(doctor, broker):  # noqa: F811
    mqtt = f'[mqtt]\nhost = "127.0.0.1"\nport = {broker.port}\n'
    assert doctor(mqtt).returncode == 0 and not broker.received
    assert "FAIL  mqtt: " in doctor(f'{mqtt}ca_file = "absent.pem"').stdout
    assert (
        "FAIL  mqtt: no answer" in doctor(mqtt.replace(str(broker.port), str(free_port()))).stdout
    )
    broker.stop()
    broker.start(anonymous=False)
    assert "FAIL  mqtt: the broker refuses: Not authorized" in doctor(mqtt).stdout


def test_it_looks_for_the_species_to_notify_and_sends_nothing(doctor, service):  # noqa: F811
    notify = f'[notify]\naddresses = ["{service.address}"]\nspecies = '
    assert doctor(f'{notify}["Sardinian Warbler"]').returncode == 0 and not service.received
    assert "FAIL  start: notify" in doctor(f'{notify}["Dodo"]').stdout


def test_it_tries_the_history_port(doctor):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "FAIL  endpoint" in doctor(f"history_port = {taken.getsockname()[1]}").stdout


def test_a_schedule_takes_the_position_from_the_table_of_sites(doctor, tmp_path):
    (tmp_path / "sites.csv").write_text("site,latitude,longitude\ngarden,43,5\n")
    result = doctor(f'sites = "sites.csv"\n{SUN}', source='input = "demo:"\nname = "garden"')
    assert result.returncode == 0, result
