"""A station's MQTT topics, and the discovery messages that make them Home Assistant's entities."""

import re
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

from harken.config import MqttConfig


def slug(name: str) -> str:
    """A name as one level of a topic and part of an id. Different names stay different."""
    if re.fullmatch(r"[A-Za-z0-9-]{1,64}", name):
        return name
    plain = re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-")[:48]
    return f"{plain}_{zlib.crc32(name.encode()):08x}"


class Topics:
    def __init__(self, config: MqttConfig, station: str) -> None:
        self._root = f"{config.topic}/{slug(station)}"
        self.availability = f"{self._root}/availability"
        self.status = f"{self._root}/status"

    def of(self, source: str, kind: str) -> str:
        return f"{self._root}/{slug(source)}/{kind}"


def discovery(
    config: MqttConfig, station: str, sources: Iterable[str], *, expire_after_s: int
) -> Iterator[tuple[str, dict[str, Any]]]:
    """The topic and content of each entity's configuration. No user's text goes in a template."""
    topics, node = Topics(config, station), f"harken_{slug(station)}"

    def entity(component: str, key: str, name: str, **fields: Any) -> tuple[str, dict[str, Any]]:
        return f"{config.discovery_prefix}/{component}/{node}/{key}/config", fields | {
            "name": name,
            "unique_id": f"{node}_{key}",
            "availability_topic": topics.availability,
            "device": {"identifiers": [node], "name": f"harken {station}", "model": "harken"},
            "origin": {"name": "harken"},
        }

    # The connection outlives a frozen analysis, so health also expires by itself.
    health = {"expire_after": expire_after_s, "entity_category": "diagnostic"}
    yield entity(
        "binary_sensor",
        "problem",
        "Problem",
        state_topic=topics.status,
        value_template="{{ 'ON' if value_json.state == 'degraded' else 'OFF' }}",
        device_class="problem",
        **health,
    )
    for source in sources:
        for kind, title, template in (
            ("detection", "last species", "{{ value_json.common_name or value_json.label }}"),
            ("first", "last new species", "{{ value_json.common_name or value_json.label }}"),
            ("cluster", "last named sound", "{{ value_json.name }}"),
        ):
            yield entity(
                "sensor",
                f"{slug(source)}_{kind}",
                f"{source} {title}",
                state_topic=topics.of(source, kind),
                json_attributes_topic=topics.of(source, kind),
                value_template=template,
                force_update=True,
                icon="mdi:waveform" if kind == "cluster" else "mdi:bird",
            )
        yield entity(
            "sensor",
            f"{slug(source)}_state",
            f"{source} state",
            state_topic=topics.of(source, "status"),
            json_attributes_topic=topics.of(source, "status"),
            value_template="{{ value_json.state }}",
            **health,
        )
