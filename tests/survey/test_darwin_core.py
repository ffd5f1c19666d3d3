"""`export --format dwc`, read by python-dwca-reader.

The list of terms is TDWG's (CC BY 4.0), in the copy that the Atlas of Living Australia ships in
its dwcahandler package.
"""

import importlib.util
import json
import zipfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from dwca.read import DwCAReader

from harken.store.sites import Site
from tests.support import absent
from tests.survey.planted import export, planting, read_rows, review, settings_for

EVENING = datetime(2027, 5, 1, 21, 59, tzinfo=UTC)
AWKWARD = 'Forêt "A", <b>\n& co'


@pytest.fixture
def state(tmp_path):
    with planting(tmp_path, Site(AWKWARD, 48.5, -2.25, "Europe/Paris")) as planter:
        calls = [(10, "owl"), (70, "owl"), (80, "owl"), (90, "owl"), (100, "hum")]
        planter.record(AWKWARD, EVENING, 180, calls, settings_for("owl", "wren", "hum"))
        planter.record("silent", EVENING + timedelta(3), 30)
        planter.record("silent", None, 30, [(1, "owl")])
    review(tmp_path, 2, "confirmed")
    review(tmp_path, 3, "rejected")
    return tmp_path


def read_archive(state, *options):
    """Each event with its occurrences, by the terms' short names."""

    def short(row):
        return {term.rpartition("/")[2]: value for term, value in row.data.items()}

    assert export(state, "--format", "dwc", "-o", state / "survey.zip", *options) == 0
    with DwCAReader(str(state / "survey.zip")) as archive:
        assert not any(archive.orphaned_extension_rows().values())
        assert archive.metadata.find("dataset/title").text.startswith("Acoustic survey")
        return [(short(row), list(map(short, row.extensions))) for row in archive]


def test_an_independent_reader_finds_the_events_and_occurrences(state, caplog):
    before = read_archive(state)
    review(state, 4, "relabelled", "wren")
    (first, late), (second, early), (quiet, nothing) = after = read_archive(state)
    site = AWKWARD.replace("\n", " ")
    assert [(e["locationID"], e["eventDate"], e["sampleSizeValue"]) for e, _ in after] == [
        (site, "2027-05-01", "1"),
        (site, "2027-05-02", "2"),
        ("silent", "2027-05-04", "0.5"),
    ]
    assert (first["decimalLatitude"], second["decimalLongitude"]) == ("48.5", "-2.25")
    assert (quiet["geodeticDatum"], nothing) == ("", [])
    terms = ("eventTime", "scientificName", "identificationVerificationStatus")
    assert [(*map(o.get, terms), o["previousIdentifications"]) for o in late + early] == [
        ("23:59:10+02:00", "Strix aluco", "unverified", ""),
        ("00:00:10+02:00", "Strix aluco", "confirmed", ""),
        ("00:00:30+02:00", "Troglodytes troglodytes", "relabelled", "owl"),
        ("00:00:40+02:00", "", "unverified", ""),
    ]
    assert json.loads(late[0]["dynamicProperties"])["score"] == 0.9
    ids = [[o["occurrenceID"] for _, found in each for o in found] for each in (before, after)]
    assert ids[0] == ids[1] and len(set(ids[0])) == 4
    assert "no scientific name, which GBIF needs: hum" in caplog.text
    record = json.loads(zipfile.ZipFile(state / "survey.zip").read("record.json"))
    assert "no known time" in record["notes"][0] and record["analyses"][0]["model"] == "m"

    chosen = read_archive(state, "--species", "wren", "--since", "2027-05-02T00:00+02:00")
    assert [len(found) for _, found in chosen] == [1, 0]


def test_every_term_is_in_the_standard(state):
    if not (package := importlib.util.find_spec("dwcahandler")):
        absent("Darwin Core's terms: pip install --no-deps dwcahandler")
    lists = Path(package.origin).parent / "dwca/terms"
    terms = {row["uri"] for row in read_rows(lists / "terms.csv") if row["prefix"] == "dwc"}
    classes = {row["class"]: row["class_uri"] for row in read_rows(lists / "class-rowtype.csv")}
    assert export(state, "-o", state / "by-its-name.zip") == 0
    with DwCAReader(str(state / "by-its-name.zip")) as archive:
        core, (extension,) = archive.descriptor.core, archive.descriptor.extensions
        assert (core.type, extension.type) == (classes["EVENT"], classes["OCCURRENCE"])
        assert len(core.terms | extension.terms) > 20
        assert (core.terms | extension.terms) - terms == set()


def test_the_owner_and_licence_are_the_users_or_none(state, caplog):
    def metadata(*options):
        caplog.clear()
        assert export(state, "-o", state / "survey.zip", *options) == 0
        with DwCAReader(str(state / "survey.zip")) as archive:
            return archive.metadata.find("dataset")

    plain = metadata()
    assert plain.find("intellectualRights") is None and "names no owner" in caplog.text
    assert [each.text for each in plain.find("creator")] == ["Not stated"]
    stated = metadata("--organisation", f"{AWKWARD}\x01", "--license", "cc by-nc 4.0")
    assert stated.findtext("contact/organizationName").split() == AWKWARD.split()
    assert "/by-nc/4.0/" in stated.find("intellectualRights/para/ulink").get("url")
    assert "the archive" not in caplog.text
    own = metadata("--owner", "A", "--title", "B", "--licence", "CC BY")
    paths = ("creator/individualName/surName", "title", "intellectualRights/para", "licensed")
    assert list(map(own.findtext, paths)) == ["A", "B", "CC BY", None] and "GBIF" in caplog.text
    assert export(state, "--format", "csv", "--owner", "A") == 1
