"""One plot from several `insugen evaluate --sweep --json` files: NAME=FILE ... > plot.svg"""

import json
import sys
from pathlib import Path

from insugen.inference.evaluation import curve_chart

files = (argument.split("=") for argument in sys.argv[1:])
print(curve_chart({name: json.loads(Path(file).read_text())["sweep"]["L"] for name, file in files}))
