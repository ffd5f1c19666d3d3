"""The report of a store: which species were where and when, with what effort and precision."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from harken.errors import AudioError, HarkenError
from harken.store.clusters import best_examples, cluster_totals, heard_mixtures
from harken.store.database import Database, reading
from harken.store.detections import best_detections, reviewed_scores
from harken.store.labels import Labels
from harken.store.model_classes import ModelClass, detections_by_model, model_names
from harken.store.naming import read_groups
from harken.store.query import Query, omissions
from harken.store.samples import sampled_classes
from harken.store.sites import Site, read_sites
from harken.store.sounds import ClipFinder, StoredClip
from harken.store.thresholds import read_thresholds
from harken.survey.activity import read_activity
from harken.survey.effort import SurveyEffort, labels_listened_for
from harken.survey.overview import site_overviews
from harken.survey.precision import Estimate
from harken.survey.record import AnalysisRecord, store_record
from harken.survey.soundscape import read_site_levels
from harken.survey.validation import read_validation
from harken_offline.reports.charts import Chart
from harken_offline.reports.examples import RenderedExample, rendered_example
from harken_offline.reports.level_charts import level_charts
from harken_offline.reports.page import PAGE_NAME, write_page
from harken_offline.reports.survey_charts import MAX_SHOWN_GAP_DAYS, SurveyCharts, precision_chart

MAX_CHARTED_SPECIES = 40
MAX_SHOWN_CLUSTERS = 12
_N_EXAMPLES = 4


class Checked(NamedTuple):
    """`precision` is that of the detections which count, and None with too few answers."""

    title: str
    threshold: float | None
    n_answers: int
    n_right: int
    precision: Estimate | None
    chart: Chart | None


def write_report(
    state: Path, folder: Path, *, problems: Sequence[str] = (), notes: Sequence[str] = ()
) -> None:
    """`problems` are those of the files in the run that asks for the report."""
    with reading(state) as database:
        page = _Report(database, state).values(list(notes)) | {"problems": problems}
        write_page(folder / PAGE_NAME, "survey.html", title="Acoustic survey", **page)


class _Report:
    def __init__(self, database: Database, state: Path) -> None:
        self._database = database
        self._sounds = ClipFinder(database, state)
        self._labels = Labels(database)
        self._sites = read_sites(database)
        self._thresholds = read_thresholds(database)
        self._models = model_names(database)

    def values(self, notes: list[str]) -> dict[str, Any]:
        database, names = self._database, self._labels.names
        sites = site_overviews(database)
        totals = sum((Counter(each.detections) for each in sites), Counter())
        totals = Counter(dict(sorted(totals.items())))
        titles = {label: names(label).title for label, _ in totals.most_common(MAX_CHARTED_SPECIES)}
        effort = charts = None
        try:
            effort = SurveyEffort(database, Query())
        except HarkenError:
            notes.append("No recording has a known time, so there are no charts by day or hour.")
        else:
            charts = SurveyCharts(read_activity(database, effort, list(titles)))
            if undated_s := sum(each.listening.undated_s for each in sites):
                notes.append(
                    f"{undated_s / 60:.1f} minutes have no known time. They count in the tables, "
                    "but in no chart by day or hour."
                )
        # Without reviews, the record holds the thresholds as analysed.
        record = store_record(database, Query(reviews="ignore"), "report", {}, notes=[])
        checked = {of: self._checked(of) for of in sampled_classes(database)}
        return {
            "sites": sites,
            "heard_s": sum(each.listening.heard_s for each in sites),
            "totals": totals,
            "listened_for": labels_listened_for(database, effort, list(totals)),
            "n_species": len({names(label).species for label in totals}),
            "names": names,
            "titles": titles,
            "charts": charts,
            "max_gap_days": MAX_SHOWN_GAP_DAYS,
            "thresholds": {
                self._title(ModelClass(label, model_id)): threshold
                for model_id, thresholds in self._thresholds.items()
                for label, threshold in thresholds.items()
            },
            "checked": list(checked.values()),
            # One model's precision says nothing of a count that holds another's detections too.
            "precisions": {
                of.label: each.precision
                for of, each in checked.items()
                if each.precision and [*detections_by_model(database, of.label)] == [of.model_id]
            },
            "n_answers": sum(1 for _ in reviewed_scores(database)),
            "examples": lambda label: self._examples(best_detections(database, label, _N_EXAMPLES)),
            "clusters": self._clusters(),
            "levels": list(level_charts(database, read_site_levels(database), self._sites)),
            "record": record,
            "model_sentences": dict.fromkeys(map(_model_sentence, record.analyses)),
            "counted": _counted,
            "notes": notes + [f"{each.capitalize()}." for each in omissions(database, Query())],
            "local_date": _local_date,
        }

    def _title(self, of: ModelClass) -> str:
        title, model = self._labels.names(of.label).title, self._models.get(of.model_id)
        return f"{title} by {model}" if len(self._models) > 1 else title

    def _checked(self, of: ModelClass) -> Checked:
        validation = read_validation(self._database, of)
        assert validation
        fit, threshold = validation.fit, self._thresholds.get(of.model_id, {}).get(of.label)
        return Checked(
            self._title(of),
            threshold,
            validation.n_answers,
            validation.n_right,
            validation.precision(threshold),
            precision_chart(fit, threshold) if fit else None,
        )

    def _clusters(self) -> list[tuple[str, int, list[RenderedExample]]]:
        """The largest of the latest mixture, each with its title, units and examples."""
        database, groups = self._database, read_groups(self._database)
        mixture = next(iter(heard_mixtures(database)), "")
        sizes: Counter[int] = Counter()
        for each in cluster_totals(database, mixture):
            if not (group := groups.of(mixture, each.cluster)).noise:
                sizes[group.cluster] += each.n_units
        clusters = []
        for number, n_units in sizes.most_common(MAX_SHOWN_CLUSTERS):
            group = groups.of(mixture, number)
            title = f"Cluster {number}" + (
                f", {self._labels.title(group.name)}" if group.name else ""
            )
            events = best_examples(database, group, _N_EXAMPLES, rejected=False)
            clusters.append((title, n_units, self._examples(events)))
        return clusters

    def _examples(self, events: Iterable[int]) -> list[RenderedExample]:
        return [self._example(clip) for clip in self._sounds.of_events(events)]

    def _example(self, clip: StoredClip) -> RenderedExample:
        parts = [f"{clip.site}, channel {clip.channel}"]
        if clip.time:
            zone = self._sites[clip.site].zone
            parts.append(f"{clip.time.astimezone(zone):%Y-%m-%d %H:%M:%S %Z}")
        if file := self._sounds.recording_at(clip.recording_id, 0).file:
            parts.append(f"{file} at {clip.offset_s + clip.start_s:.1f} s")
        if clip.label:
            parts.append(f"score {clip.score:.2f}")
        caption = ", ".join([*parts, *filter(None, [clip.verdict])])
        try:
            samples, rate_hz = clip.read()
        except AudioError as error:
            return RenderedExample(caption, missing=str(error))
        return rendered_example(caption, samples, rate_hz, clip.band_hz, (clip.start_s, clip.end_s))


def _model_sentence(analysis: AnalysisRecord) -> str:
    usual, own = analysis.usual_threshold, analysis.thresholds.values()
    sentence = f"The model {analysis.model} (id {analysis.model_id}) scored "
    sentence += _counted(analysis.n_classes, "class", "classes")
    if usual:
        sentence += f", with a threshold of {usual:g}"
        sentence += f" for all but {len(own)} of them" if own else ""
    elif len(set(own)) == 1:
        sentence += f", with a threshold of {min(own):g}"
    elif own:
        sentence += f", with thresholds from {min(own):.2f} to {max(own):.2f}"
    if analysis.limited_by_range:
        sentence += "; its range model limited them to those expected at the site"
    return f"{sentence}."


def _counted(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def _local_date(unix_time: float, site: Site) -> str:
    return f"{datetime.fromtimestamp(unix_time, site.zone):%Y-%m-%d}"
