"""VOC to COCO, photos included, with supervision or Datumaro. `speed.py` runs this."""

import sys
from pathlib import Path

library, source, out = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
if library == "supervision":
    import supervision

    dataset = supervision.DetectionDataset.from_pascal_voc(
        str(source / "JPEGImages"), str(source / "Annotations")
    )
    dataset.as_coco(str(out / "images"), str(out / "instances.json"))
else:
    import datumaro

    datumaro.Dataset.import_from(str(source), "voc_detection").export(
        str(out), "coco_instances", save_media=True
    )
