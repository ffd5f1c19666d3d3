"""A Darwin Core archive: an event for each site's day of listening, and an occurrence for each
detection. The standard is at https://dwc.tdwg.org/text/."""

import hashlib
import time
import uuid
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import islice
from typing import BinaryIO
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import msgspec

from harken.formats.tables import csv_lines
from harken.messages import Detection
from harken.store.counted import CountedAnalysis
from harken.store.results import ReviewedDetection
from harken.survey.attribution import Attribution
from harken.survey.effort import SurveyEffort
from harken.survey.record import ExportRecord, encode_record

TERMS = "http://rs.tdwg.org/dwc/terms/"
EVENT_TERMS = (
    *("eventID", "eventDate", "samplingProtocol", "sampleSizeValue", "sampleSizeUnit"),
    *("samplingEffort", "locationID", "decimalLatitude", "decimalLongitude", "geodeticDatum"),
)
OCCURRENCE_TERMS = (
    *("eventID", "occurrenceID", "basisOfRecord", "occurrenceStatus", "eventTime"),
    *("scientificName", "vernacularName", "verbatimIdentification", "identifiedBy"),
    *("identificationVerificationStatus", "previousIdentifications", "dynamicProperties"),
)
_PROTOCOL = "passive acoustic monitoring"
_UNKNOWN_PARTY = "Not stated"  # EML demands a creator and a contact
_BATCH_ROWS = 1000


def write_archive(
    out: BinaryIO,
    effort: SurveyEffort,
    detections: Iterable[tuple[CountedAnalysis, Detection]],
    record: ExportRecord,
    attribution: Attribution,
) -> list[str]:
    """Detections of unknown time are passed over. Returns warnings."""
    needed_events: set[tuple[str, str]] = set()
    unnamed: set[str] = set()

    def occurrences() -> Iterator[Sequence[object]]:
        for analysis, each in detections:
            if each.time:
                local_time = each.time.astimezone(analysis.recording.zone)
                needed_events.add((each.site, local_time.date().isoformat()))
                unnamed.update([] if each.scientific_name else [each.label])
                yield _occurrence(analysis, each, local_time)

    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("meta.xml", _descriptor())
        _write_table(archive, "occurrence.csv", OCCURRENCE_TERMS, occurrences())
        _write_table(archive, "event.csv", EVENT_TERMS, _events(effort, needed_events))
        archive.writestr("eml.xml", _metadata(effort, record, attribution))
        archive.writestr("record.json", encode_record(record))
    examples = ", ".join(sorted(unnamed)[:3]) + (", ..." if len(unnamed) > 3 else "")
    problem = f"{len(unnamed)} label(s) have no scientific name, which GBIF needs: {examples}"
    return [problem] * bool(unnamed) + attribution.warnings()


def _write_table(
    archive: zipfile.ZipFile, name: str, terms: Sequence[str], rows: Iterator[Sequence[object]]
) -> None:
    entry = zipfile.ZipInfo(name, time.localtime()[:6])
    entry.compress_type = zipfile.ZIP_DEFLATED
    with archive.open(entry, "w", force_zip64=True) as file:
        file.write(csv_lines([terms]))
        while batch := list(islice(rows, _BATCH_ROWS)):
            file.write(csv_lines(batch))


def _one_line(text: str | None) -> str | None:
    """Many readers of archives take each line for a row, whatever its quotes."""
    return text and " ".join(text.splitlines())


def _event_id(site: str, day: str) -> str:
    return f"{day}/{_one_line(site)}"


def _events(effort: SurveyEffort, needed: set[tuple[str, str]]) -> Iterator[Sequence[object]]:
    """Every day with listening, and the days that occurrences have `needed`."""
    sites = {site.name: site for site in effort.sites}
    minutes = dict.fromkeys(needed, 0.0)
    for site in effort.sites:
        listened = zip(effort.days, effort.minutes(site).tolist(), strict=True)
        minutes |= {(site.name, day.isoformat()): each for day, each in listened if each}
    for (name, day), listened_min in sorted(minutes.items()):
        size = f"{listened_min:.6g}"
        sampling = (_PROTOCOL, size, "minute", f"{size} minutes listened")
        position = (*place, "WGS84") if (place := sites[name].place) else (None, None, None)
        yield _event_id(name, day), day, *sampling, _one_line(name), *position


def _occurrence(analysis: CountedAnalysis, each: Detection, local: datetime) -> Sequence[object]:
    verdict, original_label = "unverified", None
    if isinstance(each, ReviewedDetection):
        verdict, original_label = each.verdict, each.original_label
    # A later export of the same store gives this sound the same id, even after a relabelling.
    sound = (analysis.key, each.channel, each.start_s, each.end_s, original_label or each.label)
    details = {"score": each.score, "duration_s": round(each.end_s - each.start_s, 4)}
    day, _, time_of_day = local.isoformat("T", "seconds").partition("T")
    return (
        _event_id(each.site, day),
        uuid.uuid5(uuid.NAMESPACE_OID, repr(sound)),
        *("MachineObservation", "present", time_of_day),
        *map(_one_line, (each.scientific_name, each.common_name, each.label)),
        None if original_label else _one_line(f"harken model {each.model}"),
        verdict,
        _one_line(original_label),
        msgspec.json.encode(details | {"channel": each.channel}).decode(),
    )


def _descriptor() -> bytes:
    root = Element("archive", xmlns="http://rs.tdwg.org/dwc/text/", metadata="eml.xml")
    dialect = {
        "encoding": "UTF-8",
        "fieldsTerminatedBy": ",",
        "linesTerminatedBy": "\\r\\n",
        "fieldsEnclosedBy": '"',
        "ignoreHeaderLines": "1",
    }
    for role, key, row_type, terms in (
        ("core", "id", "Event", EVENT_TERMS),
        ("extension", "coreid", "Occurrence", OCCURRENCE_TERMS),
    ):
        table = SubElement(root, role, dialect, rowType=TERMS + row_type)
        _add(table, "files/location", f"{row_type.lower()}.csv")
        SubElement(table, key, index="0")
        for index, term in enumerate(terms):
            SubElement(table, "field", index=str(index), term=TERMS + term)
    return _document(root)


def _metadata(effort: SurveyEffort, record: ExportRecord, attribution: Attribution) -> bytes:
    """In the Ecological Metadata Language 2.2.0, whose schema fixes the order of elements."""
    first, last = effort.days[0].isoformat(), effort.days[-1].isoformat()
    digest = hashlib.sha256(encode_record(record)).hexdigest()
    package = {"packageId": str(uuid.uuid5(uuid.NAMESPACE_OID, digest)), "system": "uuid"}
    namespace = {"xmlns:eml": "https://eml.ecoinformatics.org/eml-2.2.0", "xml:lang": "eng"}
    root = Element("eml:eml", namespace | package)
    dataset = SubElement(root, "dataset")
    usual_title = f"Acoustic survey of {len(effort.sites)} site(s), {first} to {last}"
    _add(dataset, "title", attribution.title or usual_title)
    _describe_party(_add(dataset, "creator"), attribution)
    _add(dataset, "pubDate", datetime.now(UTC).date().isoformat())
    _add(dataset, "language", "eng")
    abstract = (
        "Sounds detected automatically in audio recordings. An event is one site's listening on "
        "one local date, and an occurrence is one detection, not one individual."
    )
    _add(dataset, "abstract/para", abstract)
    _describe_rights(dataset, attribution)
    coverage = SubElement(dataset, "coverage")
    if places := [site.place for site in effort.sites if site.place]:
        latitudes, longitudes = zip(*places, strict=True)
        area = SubElement(coverage, "geographicCoverage")
        _add(area, "geographicDescription", "The recording sites")
        box = SubElement(area, "boundingCoordinates")
        limits = (min(longitudes), max(longitudes), max(latitudes), min(latitudes))
        for side, degrees in zip(("west", "east", "north", "south"), limits, strict=True):
            _add(box, f"{side}BoundingCoordinate", f"{degrees:f}")
    dates = _add(coverage, "temporalCoverage/rangeOfDates")
    _add(dates, "beginDate/calendarDate", first)
    _add(dates, "endDate/calendarDate", last)
    _describe_party(_add(dataset, "contact"), attribution)
    models = ", ".join(sorted({each.model for each in record.analyses}))
    method = (
        f"Detected by harken {record.harken} with the model(s) {models}. record.json in this "
        "archive gives the thresholds and settings. identificationVerificationStatus tells which "
        "detections a person has checked."
    )
    _add(dataset, "methods/methodStep/description/para", method)
    return _document(root)


def _describe_party(party: Element, attribution: Attribution) -> None:
    if attribution.owner:  # whole, since nothing tells which part of a name is the family's
        _add(party, "individualName/surName", attribution.owner)
    if attribution.organisation:
        _add(party, "organizationName", attribution.organisation)
    if not len(party):
        _add(party, "positionName", _UNKNOWN_PARTY)
    if attribution.email:
        _add(party, "electronicMailAddress", attribution.email)


def _describe_rights(dataset: Element, attribution: Attribution) -> None:
    if licence := attribution.known_licence:
        words = _add(dataset, "intellectualRights/para", "This work is licensed under ")
        _add(SubElement(words, "ulink", url=licence.url), "citetitle", licence.name)
        licensed = _add(dataset, "licensed")
        _add(licensed, "licenseName", licence.name)
        _add(licensed, "url", licence.url)
        _add(licensed, "identifier", licence.identifier)
    elif attribution.licence:
        _add(dataset, "intellectualRights/para", attribution.licence)


def _add(parent: Element, path: str, text: str | None = None) -> Element:
    for tag in path.split("/"):
        parent = SubElement(parent, tag)
    # XML cannot hold control characters.
    parent.text = text and "".join(each if each.isprintable() else " " for each in text)
    return parent


def _document(root: Element) -> bytes:
    indent(root)
    return tostring(root, "UTF-8", xml_declaration=True) + b"\n"
