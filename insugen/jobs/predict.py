"""predict: a model's labels for new photos or a video, and the list of defects among them."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from insugen import images
from insugen import progress as bars
from insugen.dataset import Dataset, Photo
from insugen.engine.earlier import with_earlier_class_order
from insugen.engine.guards import check_apart
from insugen.engine.job import Convert
from insugen.engine.layouts import DatasetLayout, Output
from insugen.engine.planning import safe_stem
from insugen.engine.result import IncompleteRun, Result
from insugen.engine.runner import run
from insugen.errors import UNREADABLE, DataError, Problem, UsageError, check_number, counted, suggest
from insugen.files import absolute, printable
from insugen.manifest import SEEN_FILE, ImageRecord, indented_json
from insugen.models.loading import model_for_threads
from insugen.operators.sample import Sample
from insugen.options import Names, Options, name_list
from insugen.report import parts
from insugen.report.findings import camera_position, findings_files, findings_in, findings_sheet
from insugen.sources.loading import load_photos
from insugen.video import Video, sharpest

if TYPE_CHECKING:
    from insugen.models.detector.model import Detector
    from insugen.models.gan.model import Gan

_CLIP_MILLISECONDS = 30_000  # a later split keeps the frames of each clip together


def predict(
    model: str | Path,
    photos: str | Path,
    out: str | Path,
    *,
    min_score: float | None = None,
    defects: Names | None = None,
    locations: bool = False,
    every: float | None = None,
    tile: bool = False,
    tile_size: int | None = None,
    format: str | None = None,
    image_format: str | None = None,
    group_by: str | None = None,
    device: str | None = None,
    skip_bad: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> Result:
    """Write `photos` as a dataset that `model` has labelled, with `findings.csv`. See docs/predict.md.

    Args:
        photos: a folder of photos, one photo, or a video.
        min_score: one threshold for all classes, in place of the model's own for each.
        defects: the classes that are findings. By default all that are not strings.
        locations: also write the camera's position for each finding.
        every: the seconds between a video's frames; 1 by default.
    """
    check_number("min-score", min_score, 0, 1)
    check_number("every", every, 0.001, 3600)
    options, path = Options.among(locals()), absolute(photos)
    check_apart(absolute(out), [path, absolute(model)])
    is_video = path.is_file() and path.suffix.lower() not in images.SUFFIXES | images.UNREAD_SUFFIXES
    if every is not None and not is_video:
        raise UsageError("--every is for a video.")
    if locations and is_video:
        raise UsageError("--locations needs photos, whose EXIF tags hold the camera's position.")
    with bars.shown(progress), ExitStack() as stack:
        loaded = stack.enter_context(model_for_threads(model, device=device, tile=tile, tile_size=tile_size))
        strings, findings = _class_roles(loaded, defects)
        if is_video:
            dataset = _frames(
                path, every or 1, Path(stack.enter_context(TemporaryDirectory(prefix="insugen-")))
            )
        else:
            dataset = load_photos(photos, jobs)
        dataset = with_earlier_class_order(replace(dataset, classes=loaded.classes), absolute(out))
        layout = _WithCrops(dataset, format, image_format, findings)
        job = Predict(layout, loaded, min_score, strings, locations)
        # An unreadable photo must not keep the others' findings from replacing an earlier run's. And groups
        # are only noted, for the split that comes after a review.
        result = run(job, dataset, out, replace(options, skip_bad=True, test_share=0, val_share=0))
    if not skip_bad and (failures := [p for p in result.problems if p.kind == UNREADABLE]):
        raise IncompleteRun(
            f"{counted(len(failures), 'file')} could not be read. All else is done.", result, failures
        )
    return result


def _class_roles(model: Detector | Gan, defects: Names | None) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The model's classes that are strings, and those that are findings."""
    strings = Dataset(model.folder, "", model.classes, ()).string_classes() or model.oriented
    asked = name_list(defects, model.classes)
    for name in asked:
        if name not in model.classes:
            raise UsageError(f"--defects: the model has no class '{name}'. {suggest(name, model.classes)}")
    return strings, tuple(name for name in model.classes if (name in asked if asked else name not in strings))


def _frames(path: Path, every: float, folder: Path) -> Dataset:
    """The sharpest frame of each interval, written to `folder` and named as `frames` would name it."""
    video, name = Video(path), printable(path.name)
    for frame in sharpest(
        bars.track(video.frames(), video.stated_frames or None, "Reading", "frames"), every
    ):
        clip = 1 + frame.milliseconds // _CLIP_MILLISECONDS
        file = folder / f"{safe_stem(name)[:40]}__clip{clip:03}_{frame.milliseconds:08}ms.jpg"
        file.write_bytes(images.encode_jpeg(frame.pixels))
    if not video.frames_read:
        raise DataError(f"{path} has no frame that can be decoded. Check that a player shows it.")
    dataset = load_photos(folder)
    cause = f"the video is truncated or damaged after {video.frames_read:,} of {video.stated_frames:,} frames"
    return (
        replace(dataset, problems=(Problem("error", UNREADABLE, name, cause),))
        if video.ended_early
        else dataset
    )


class _WithCrops(DatasetLayout):
    def __init__(
        self, dataset: Dataset, format: str | None, image_format: str | None, defects: tuple[str, ...]
    ) -> None:
        super().__init__(dataset, format, image_format)
        self.defects = defects

    def image_files(
        self, photo: Photo, name: str, output: Output, record: ImageRecord
    ) -> dict[str, bytes | str]:
        files = super().image_files(photo, name, output, record)
        for finding in findings_in([record], self.defects, ()):
            left, top, right, bottom = finding.window
            files[finding.crop] = images.encode_jpeg(
                output.sample.picture.pixels[top:bottom, left:right].copy()
            )
        return files


class Predict(Convert):
    command = "predict"
    layout: _WithCrops
    threads = True

    def __init__(
        self,
        layout: _WithCrops,
        model: Detector | Gan,
        min_score: float | None,
        strings: tuple[str, ...],
        locations: bool,
    ) -> None:
        super().__init__(layout, strings)
        self.model, self.tile, self.min_score, self.locations = model, model.tile, min_score, locations

    def settings(self) -> dict[str, Any]:
        """Without `locations`, so that asking for them later does not run the model again."""
        own = {"model": self.model.digest, "tile": self.tile, "min_score": self.min_score}
        return super().settings() | own | {"defects": self.layout.defects}

    def needs_outlines(self, photo: Photo) -> bool:
        return False

    def outputs(self, photo: Photo, sample: Sample, dropped: Counter[str]) -> Iterator[Output]:
        model, drawn = self.model, None
        if model.kind == "gan":
            generated = model.generate(sample.picture.pixels, square=False)
            found, drawn = generated.strings(model.classes[0], photo.size), generated.drawn
        else:
            found = model.find(sample.picture)
        found = model.confident(found, self.min_score)
        yield Output(replace(sample, instances=tuple(found)), len(found), generated=drawn)

    def notes(self, result: Result) -> list[str]:
        defects, records = self.layout.defects, result.manifest
        counts = Counter(entry.label for record in records for entry in record.instances)
        photos = sum(any(entry.label in defects for entry in record.instances) for record in records)
        found = ", ".join(f"{counts[name]:,} {name}" for name in defects)
        least = (
            self.model.thresholds
            if self.min_score is None
            else dict.fromkeys(self.model.classes, self.min_score)
        )
        return [
            *self.model.notes,
            f"findings.csv lists {found}, in {counted(photos, 'photo')}."
            if defects
            else "findings.csv is empty, because the model finds only strings.",
            f"Scores count from: {', '.join(f'{name} {score:.2f}' for name, score in least.items())}.",
        ]

    def files(self, result: Result) -> dict[str, bytes | str]:
        findings, positions = findings_in(result.manifest, self.layout.defects, self.strings), None
        if self.locations:
            paths = {photo.source: photo.path for photo in result.source.photos}
            positions = {
                source: camera_position(paths[source]) for source in {f.record.source for f in findings}
            }
            if lacking := sum(position is None for position in positions.values()):
                result.notes.append(f"{counted(lacking, 'photo')} with findings hold no position.")
        timed = any("__clip" in record.source for record in result.manifest)
        page = parts.render(
            title="insugen predict",
            summary=[
                (head, text) for head, text in result.summary() if head != "Split" and text != "nothing"
            ],
            problems=parts.problem_groups(result.problems),
            sheets=[findings_sheet(findings, result.out), *super().sheets(result)],
        )
        seen = sorted({record.photo for record in result.manifest} & set(self.model.description.photos))
        own: dict[str, bytes | str] = {"report.html": page, SEEN_FILE: indented_json(seen)}
        return findings_files(findings, result.out, timed, positions) | own
