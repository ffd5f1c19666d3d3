"""The manual against the code."""

import json
import re
import shlex
import subprocess
import sys
import typing

import msgspec
import pytest

import harken
from harken import messages
from harken.cli import COMMANDS
from tests.docstrings import run_example
from tests.support import REPOSITORY, command_parser

PAGES = [
    *REPOSITORY.glob("*.md"),
    *REPOSITORY.glob("docs/**/*.md"),
    *REPOSITORY.glob("models/*.md"),
]
PROTOCOL = (REPOSITORY / "docs/protocol.md").read_text()


def code_blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def test_the_protocols_examples_are_exactly_what_the_code_sends():
    *examples, request, reply = code_blocks(PROTOCOL, "json")
    decoded = [messages.decode(example.encode()) for example in examples]
    assert {type(each) for each in decoded} == set(typing.get_args(messages.AnyMessage))
    decoded.append(msgspec.json.decode(request, type=messages.HistoryRequest))
    decoded.append(msgspec.json.decode(reply, type=messages.HistoryReply))
    for example, message in zip([*examples, request, reply], decoded, strict=True):
        assert json.loads(messages.encode(message)) == json.loads(example)
    assert PROTOCOL.startswith(f"# Protocol, version {messages.PROTOCOL_VERSION}\n")


def test_the_protocol_explains_every_field_and_state():
    records = (*typing.get_args(messages.AnyMessage), messages.SourceStatus, messages.OutputStatus)
    names = {name for record in records for name in record.__struct_fields__}
    assert [
        n for n in names | set(typing.get_args(messages.SourceState)) if f"`{n}`" not in PROTOCOL
    ] == []


def test_receivers_ignore_what_they_do_not_know():
    example = json.loads(code_blocks(PROTOCOL, "json")[0])
    assert messages.decode(json.dumps(example | {"colour": 1}).encode()).type == "ranking"
    assert messages.decode(json.dumps(example | {"type": "weather"}).encode()) is None


def test_a_sources_name_cannot_reach_into_another_topic():
    ranking = messages.decode(code_blocks(PROTOCOL, "json")[0].encode())
    assert msgspec.structs.replace(ranking, source="mic/1%").topic == "ranking/mic%2F1%25/"


def test_the_subscribers_guide_runs(start_daemon, chorus_file, tmp_path):
    daemon = start_daemon("--demo")
    run_example(harken.subscribe, {"harken": harken}, {messages.DEFAULT_ENDPOINT: daemon.endpoint})
    (tmp_path / "dawn.wav").symlink_to(chorus_file)
    examples = code_blocks((REPOSITORY / "docs/subscribing.md").read_text(), "python")
    assert examples
    for code in examples:
        command = [sys.executable, "-c", code.replace(messages.DEFAULT_ENDPOINT, daemon.endpoint)]
        assert subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, check=True).stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY)))
def test_commands_parse_and_links_lead_somewhere(page):
    text = page.read_text()
    assert all(re.fullmatch(r" *```\w*", line) for line in text.splitlines() if "```" in line)
    for block in code_blocks(text.replace("\\\n", " "), "sh"):
        for command, rest in re.findall(r"(?m)(?:^|bin/)harken (\w+)([^#|>&\n]*)", block):
            command_parser(command).parse_intermixed_args(shlex.split(rest))
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def test_the_pages_that_code_and_settings_name_exist():
    patterns = (
        "daemon/**/*.py",
        "daemon/**/*.js",
        "offline/**/*.py",
        "benchmarks/*.py",
        "systemd/*",
    )
    files = [path for pattern in patterns for path in REPOSITORY.glob(pattern) if path.is_file()]
    named = {name for path in files for name in re.findall(r"docs/[\w/-]+\.md", path.read_text())}
    assert named
    assert [name for name in named if not (REPOSITORY / name).exists()] == []


def manual_of(command):
    """Its row and sections in the page of commands, and the pages that those link to."""
    page = REPOSITORY / "docs/commands.md"
    opening, *sections = re.split(r"(?m)^(?=## )", page.read_text())
    is_named = re.compile(rf"`(harken )?{command}\b").search
    own = [row for row in opening.splitlines() if row[:1] == "|" and is_named(row.split("|")[1])]
    own += [section for section in sections if is_named(section.partition("\n")[0])]
    linked = set(re.findall(r"\]\(([\w/-]+\.md)", "".join(own)))
    own += map(manual_of, re.findall(r"takes `(\w+)`'s options", "".join(own)))
    return "\n".join([*own, *((page.parent / name).read_text() for name in linked)])


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_is_in_its_commands_part_of_the_manual(command):
    explained = set(re.findall(r"--[\w-]+", manual_of(command)))
    options = set(re.findall(r"--[\w-]+", command_parser(command).format_usage())) - {"--help"}
    assert options - explained == set()
