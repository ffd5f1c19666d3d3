"""The steps from a teacher and audio to a student."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import filterfalse
from pathlib import Path
from typing import Annotated, cast

import msgspec
import numpy as np

from harken.audio.scanning import scan_folder
from harken.features import FrontEndSettings
from harken.identity import digest_of, fingerprint
from harken.model.catalogue import shipped
from harken.model.file import DEFAULT_MODEL, Model, load_model
from harken.species import SoundClass, SpeciesPart
from harken.state_folder import is_state_folder
from harken.version import __version__
from harken_offline.datasets import Clip
from harken_offline.datasets.profile import AudioProfile
from harken_offline.encoders.pretrained import read_network
from harken_offline.extension.examples import LabelledClip
from harken_offline.heads.thresholds import with_class_thresholds
from harken_offline.recipe_base import Count, Settings
from harken_offline.recipes.distillation.agreement import Agreement
from harken_offline.recipes.distillation.choice import (
    Candidates,
    NothingToLearnError,
    hold_out,
    with_names,
)
from harken_offline.recipes.distillation.examples import TeacherBatches
from harken_offline.recipes.distillation.scoring import ScoredAudio, WindowScorer
from harken_offline.recipes.distillation.sources import (
    DEFAULT_OPTIONS,
    PIECE_S,
    InputOptions,
    gather,
)
from harken_offline.recipes.distillation.workspace import Workspace
from harken_offline.recipes.field.front_end import (
    choose_front_end,
    usable_front_end,
    with_floor_depth,
)
from harken_offline.recipes.supervised.part import build_part, only_classes
from harken_offline.recipes.supervised.taxa import Taxa
from harken_offline.recipes.supervised.training import train

# Altered windows for each scored one, and training steps for each altered window.
_WINDOWS_PER_SCORED, _WINDOWS = 12, (1000, 80_000)
_STEPS_PER_WINDOW = 0.2
_WORKSPACE_FORMAT = 4
MAX_EXAMPLE_FRAMES = 30_000_000  # 1.9 GB

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Student:
    part: SpeciesPart
    agreement: Agreement
    held_out_unit: str
    unheard: tuple[SoundClass, ...]
    start: Model | None  # the model whose encoder it started from
    workspace: Workspace  # to be removed once the student is saved


class Distillation(Settings, frozen=True, kw_only=True):
    """Settings left at None are chosen from the data. docs/training.md describes each."""

    hours: Annotated[float, msgspec.Meta(gt=0, le=100)] = 10.0
    n_windows: Count | None = None
    n_steps: Count | None = None
    pretrained: bool = True

    def run(
        self,
        model: Model,
        paths: Sequence[Path],
        *,
        folder: Path,
        species: Sequence[str] = (),
        place: tuple[float, float] | None = None,
        class_names: Sequence[SoundClass] = (),
        options: InputOptions = DEFAULT_OPTIONS,
    ) -> Student:
        """Learn from audio, labelled audio and state folders, keeping steps in `folder`.

        `class_names` says which species people's labels stand for.
        """
        assert model.species
        rng = np.random.default_rng(self.seed)
        known = {each.label for each in model.species.classes}
        clips, named = gather(paths, hours=self.hours, rng=rng, options=options, known_labels=known)
        named = with_names(named, class_names)
        candidates = Candidates.of(model.species, clips, named, species=species, place=place)
        settings = _front_end(model, [each.clip for each in clips])
        start = _pretrained_model(settings) if self.pretrained else None
        teacher = WindowScorer(
            model.species, rate_hz=max(model.species.needs.rate_hz, settings.rate_hz)
        )
        choices = (named, species, place, options, settings, start and fingerprint(start))
        workspace = Workspace(folder)
        try:
            with workspace.claimed(self._job(model, paths, clips, choices)):
                clips = workspace.first_value("clips", clips, list[LabelledClip])
                return self._teach(teacher, clips, candidates, settings, start, workspace, rng)
        except NothingToLearnError:
            workspace.remove()  # the same run would only fail again
            raise

    def _teach(
        self,
        teacher: WindowScorer,
        clips: Sequence[LabelledClip],
        candidates: Candidates,
        settings: FrontEndSettings,
        start: Model | None,
        workspace: Workspace,
        rng: np.random.Generator,
    ) -> Student:
        audio = ScoredAudio.score(clips, teacher, workspace)
        targets = candidates.choose(audio)
        is_held_out, unit = hold_out(audio, targets.detected)

        n_windows = self.n_windows or int(
            np.clip(_WINDOWS_PER_SCORED * len(is_held_out), *_WINDOWS)
        )
        n_windows = min(
            n_windows, MAX_EXAMPLE_FRAMES // settings.seconds_to_frames(teacher.window_s)
        )
        log.info("learning %d classes from %d altered windows", len(targets.classes), n_windows)
        examples = TeacherBatches.make(
            teacher,
            audio,
            targets,
            settings,
            workspace,
            rng,
            is_usable=~is_held_out,
            n_windows=n_windows,
        )
        n_steps = self.n_steps or round(_STEPS_PER_WINDOW * n_windows)
        taxa = Taxa.apart(targets.classes)
        network, head = train(
            examples,
            taxa,
            rng,
            n_steps=n_steps,
            checkpoint=workspace.folder / "training.pt",
            pretrained=read_network(cast(SpeciesPart, start.species)) if start else None,
        )
        del examples  # most of the memory

        numbers = {clips[at].clip.key: at for at in np.unique(audio.clip_of[~is_held_out]).tolist()}
        part = build_part(
            network,
            head,
            taxa,
            settings,
            window_hops=max(1, round(teacher.window_s / settings.hop_s)),
            clips=[clips[number].clip for number in numbers.values()],
            frames_of=lambda clip, settings: audio.clip_frames(numbers[clip.key], settings),
        )
        agreement = Agreement.measure(part, audio, targets, is_held_out)
        if not agreement.is_learnt.any():
            raise NothingToLearnError(f"no class was learnt; give more audio\n{agreement.table()}")
        part = with_class_thresholds(part, agreement.thresholds)
        part = only_classes(part, head, taxa, np.flatnonzero(agreement.is_learnt))
        return Student(part, agreement, unit, targets.unheard, start, workspace)

    def _job(
        self, model: Model, paths: Sequence[Path], clips: Sequence[LabelledClip], choices: object
    ) -> str:
        """A station's unchecked audio is no part of it, or no run beside a daemon could resume."""
        given = [each.resolve() for each in paths]
        checked = [each for each in clips if each.is_checked]
        files = [each.clip.path for each in checked]
        for path in filterfalse(is_state_folder, given):
            files += scan_folder(path, lambda _: None) if path.is_dir() else [path]
        stamps = [(each, each.stat().st_size, each.stat().st_mtime_ns) for each in files]
        labels = [(each.clip, each.is_complete, sorted(each.absent)) for each in checked]
        versions = (__version__, _WORKSPACE_FORMAT)
        return digest_of(
            ascii((versions, self, fingerprint(model), given, stamps, labels, choices)).encode()
        )


def _pretrained_model(settings: FrontEndSettings) -> Model | None:
    """`birds`, if its encoder was trained on frames with these settings."""
    model = load_model(shipped()[DEFAULT_MODEL])
    return model if model.species and model.species.needs.front_ends == (settings,) else None


def _front_end(model: Model, clips: Sequence[Clip]) -> FrontEndSettings:
    """The teacher's own where it suits, and else one for the band that the teacher hears."""
    assert model.species
    (low_hz, high_hz), rate_hz = model.species.needs.band_hz, model.species.needs.rate_hz
    if (settings := usable_front_end(model)) and 0.75 < settings.high_hz / high_hz < 1.5:
        return settings
    band = AudioProfile(rate_hz, max(low_hz, high_hz / 100), high_hz, sound_s=None, clip_s=PIECE_S)
    settings = choose_front_end(band, rate_hz=None, low_hz=None, high_hz=None, frame_rate_hz=None)
    return with_floor_depth(settings, clips)
