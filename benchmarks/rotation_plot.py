"""Recall by angle of several detectors in one SVG, from the JSON of `insugen evaluate --sweep --json`."""

import argparse
import json
from pathlib import Path

import msgspec

from insugen.scoring.rotation import Curve, curve_chart

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("files", type=Path, nargs="+", help="each curve is named after its file")
curves = {file.stem: json.loads(file.read_text())["sweep"]["L"] for file in parser.parse_args().files}
print(curve_chart(msgspec.convert(curves, dict[str, Curve])))
