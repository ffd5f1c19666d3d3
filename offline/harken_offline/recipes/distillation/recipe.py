"""The steps from a teacher and audio to a student."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

from harken.errors import HarkenError
from harken.features import FrontEndSettings
from harken.identity import digest_of, fingerprint
from harken.model.catalogue import shipped
from harken.model.file import DEFAULT_MODEL, Model, load_model
from harken.species import SoundClass, SpeciesPart
from harken_offline.datasets import Clip
from harken_offline.datasets.profile import AudioProfile
from harken_offline.encoders.pretrained import read_network
from harken_offline.extension.examples import LabelledClip
from harken_offline.heads.thresholds import with_class_thresholds
from harken_offline.recipe_base import Count, Settings
from harken_offline.recipes.distillation.agreement import Agreement
from harken_offline.recipes.distillation.choice import choose_classes, hold_out, with_names
from harken_offline.recipes.distillation.examples import TeacherBatches
from harken_offline.recipes.distillation.scoring import ScoredAudio, WindowScorer
from harken_offline.recipes.distillation.sources import PIECE_S, gather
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
_WORKSPACE_FORMAT = 2
MAX_EXAMPLE_FRAMES = 30_000_000  # 1.9 GB

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Student:
    part: SpeciesPart
    agreement: Agreement
    held_out_unit: str
    unheard: tuple[SoundClass, ...]
    is_pretrained: bool  # whether its encoder started as that of `birds`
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
    ) -> Student:
        """Learn from audio, labelled audio and state folders, keeping steps in `folder`.

        `class_names` says which species people's labels stand for.
        """
        assert model.species
        rng = np.random.default_rng(self.seed)
        clips, named = gather(paths, hours=self.hours, rng=rng)
        named = with_names(named, class_names)
        settings = _front_end(model, [each.clip for each in clips])
        teacher = WindowScorer(
            model.species, rate_hz=max(model.species.needs.rate_hz, settings.rate_hz)
        )
        start = _shipped_part(settings) if self.pretrained else None
        choices = (species, place, start and start.encoder.digest)
        workspace = Workspace(folder, self._job(model, clips, named, choices))
        if workspace.is_resumed:
            log.info("resuming from %s", folder)
        try:
            audio = ScoredAudio.score(clips, teacher, workspace)
            targets = choose_classes(model.species, audio, named, species=species, place=place)
            is_held_out, unit = hold_out(audio, targets.detected)
        except HarkenError:
            workspace.remove()  # the same run would only fail again
            raise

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
            checkpoint=folder / "training.pt",
            pretrained=read_network(start) if start else None,
        )
        del examples  # most of the memory

        part = build_part(
            network,
            head,
            taxa,
            settings,
            window_hops=max(1, round(teacher.window_s / settings.hop_s)),
            clips=[clips[number].clip for number in np.unique(audio.clip_of[~is_held_out])],
        )
        agreement = Agreement.measure(part, audio, targets, is_held_out)
        if not agreement.is_learnt.any():
            workspace.remove()
            raise HarkenError(f"no class was learnt; give more audio\n{agreement.table()}")
        part = with_class_thresholds(part, agreement.thresholds)
        part = only_classes(part, head, taxa, np.flatnonzero(agreement.is_learnt))
        return Student(part, agreement, unit, targets.unheard, start is not None, workspace)

    def _job(self, model: Model, clips: Sequence[LabelledClip], *choices: object) -> str:
        files = [
            (each.clip.path.stat().st_size, each.clip.path.stat().st_mtime_ns) for each in clips
        ]
        facts = [(each.clip, each.is_complete, sorted(each.absent)) for each in clips]
        versions = (version("harken"), _WORKSPACE_FORMAT)
        return digest_of(
            ascii((versions, self, fingerprint(model), files, facts, choices)).encode()
        )


def _shipped_part(settings: FrontEndSettings) -> SpeciesPart | None:
    """That of `birds`, if its encoder was trained on frames with these settings."""
    part = load_model(shipped()[DEFAULT_MODEL]).species
    return part if isinstance(part, SpeciesPart) and part.front_end == settings else None


def _front_end(model: Model, clips: Sequence[Clip]) -> FrontEndSettings:
    """The teacher's own where it suits, and else one for the band that the teacher hears."""
    assert model.species
    (low_hz, high_hz), rate_hz = model.species.needs.band_hz, model.species.needs.rate_hz
    if (settings := usable_front_end(model)) and 0.75 < settings.high_hz / high_hz < 1.5:
        return settings
    band = AudioProfile(rate_hz, max(low_hz, high_hz / 100), high_hz, sound_s=None, clip_s=PIECE_S)
    settings = choose_front_end(band, rate_hz=None, low_hz=None, high_hz=None, frame_rate_hz=None)
    return with_floor_depth(settings, clips)
