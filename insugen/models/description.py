"""What a model folder holds, and `model.json`, which describes it. No file in it is a pickle."""

from pathlib import Path
from typing import Any

import msgspec

from insugen.errors import DataError, UsageError
from insugen.models.detector.calibration import Calibration
from insugen.models.detector.config import DetectorConfig
from insugen.models.gan.config import GanConfig

FORMAT_VERSION = 2  # 1 had no ONNX files, calibration or thresholds
DESCRIPTION_FILE, IMPRINTS_FILE, LOG_FILE = "model.json", "photos.safetensors", "metrics.jsonl"
MAIN_NETWORK = "model"  # a network NAME is stored as NAME.safetensors and NAME.onnx


class Version(msgspec.Struct):
    format_version: int
    insugen_version: str


class TrainingRecord(msgspec.Struct):
    steps: int = 0
    kept_step: int = 0
    validation: dict[str, float] = {}  # the scores of the kept step
    finished: bool = False


class Run(Version):
    """What decides a training. A folder is resumed only by the same run."""

    command: str
    options: dict[str, Any]
    recipe: Any
    seed: int
    data_options: dict[str, Any]
    source: dict[str, Any]


class _Description(Run, kw_only=True, tag_field="kind"):
    thresholds: dict[str, float] = {}  # by class, the score from which a prediction is reported
    training: TrainingRecord = msgspec.field(default_factory=TrainingRecord)
    photos: list[str] = []  # identities of the photos that it was trained and chosen on


class DetectorDescription(_Description, kw_only=True, tag="detector"):
    config: DetectorConfig
    calibration: dict[str, Calibration] = {}


class GanDescription(_Description, kw_only=True, tag="gan"):
    config: GanConfig


Description = DetectorDescription | GanDescription


def read_description(folder: Path) -> Description:
    path = folder / DESCRIPTION_FILE
    if not path.is_file():
        raise UsageError(f"{folder} is not a model folder: it has no {DESCRIPTION_FILE}.")
    try:
        text = path.read_text("utf-8-sig")
        version = msgspec.json.decode(text, type=Version)
        if version.format_version > FORMAT_VERSION:
            raise DataError(f"{folder} was written by insugen {version.insugen_version}. Upgrade to use it.")
        return msgspec.json.Decoder(Description).decode(text)
    except (OSError, UnicodeError, msgspec.DecodeError) as error:
        raise DataError(f"{path} is damaged: {error}.") from None
