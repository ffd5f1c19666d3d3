from urllib.parse import unquote, urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harken.errors import HarkenError
from harken.stream_address import StreamAddress, is_url, without_secrets


@pytest.mark.parametrize(
    "password", ["Secret12#", "a?b", "a/b", "/", "p@ss", "p@ss/word", "12#34", "it's 100%", "[é]:"]
)
def test_a_password_may_be_typed_as_it_is(password):
    address = StreamAddress.parse(f"RTSP://admin:{password}@10.0.0.9:554/live?x=1")
    parts = urlsplit(address.url)
    assert address.host == "10.0.0.9:554"
    assert (parts.hostname, parts.path, unquote(parts.password)) == ("10.0.0.9", "/live", password)


@pytest.mark.parametrize(
    ("url", "host"),
    [
        ("http://radio.example/@birds/live", "radio.example"),
        ("http://pi:8000/live?user=me@mail.example&key=1", "pi:8000"),
        ("http://me:p%40ss@[::1]:80/a", "[::1]:80"),
        ("http://relay:1984/a?src=rtsp://me:pw@10.0.0.9/live", "relay:1984"),
        ("https://radio.example", "radio.example"),
    ],
)
def test_a_correct_url_is_left_as_it_is(url, host):
    address = StreamAddress.parse(url)
    assert (address.url, address.host) == (url, host)


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*"@/?#:%=' .[]\\", "/?a=", "zq", "zq.zq", "77"]), max_size=6))
def test_no_part_of_any_password_is_shown(pieces):
    url = f"rtsp://admin:{''.join(pieces)}@camera.example/live"
    assert without_secrets(f"cannot open {url}: no") == "cannot open rtsp://... no"
    try:
        assert StreamAddress.parse(url).host == "camera.example"
    except HarkenError as error:
        assert "%40" in str(error) and "zq" not in str(error) and "77" not in str(error)


def test_mistyped_urls_are_not_taken_for_files():
    assert all(map(is_url, ["rtmp://h/s", " rtsp:/me:pw@h/s", "admin:pw@10.0.0.9/live"]))
    assert not any(map(is_url, ["C:/cards/a@b", "mic:USB@1", "demo:", "cards/10:00@pond"]))
