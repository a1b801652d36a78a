"""Every format that is read or written."""

from insugen.formats import coco, createml, cvat, dota, labelme, supervisely, voc, yolo

# Where two cover as many photos, the earlier one is used: it can hold more.
READERS = (
    labelme.READER,
    coco.READER,
    cvat.READER,
    supervisely.READER,
    voc.READER,
    createml.READER,
    dota.READER,
    yolo.READER,
)

WRITERS = {
    "coco": coco.WRITER,
    "voc": voc.WRITER,
    "yolo": yolo.WRITER,
    "yolo-seg": yolo.SEG_WRITER,
    "yolo-obb": yolo.OBB_WRITER,
    "dota": dota.WRITER,
    "labelme": labelme.WRITER,
}

# Formats that share a reader with another.
READ_AS = {"yolo-seg": "yolo", "yolo-obb": "yolo", "rolabelimg": "voc", "x-anylabeling": "labelme"}
