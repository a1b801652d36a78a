"""The names that options accept. This imports nothing, so that `--help` answers at once."""

# A line for each module in insugen/formats: the formats that it writes, and those that it only reads.
# Where two label as many photos of one folder, the earlier is used, since it can hold more.
FORMAT_MODULES: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "labelme": (("labelme",), ("x-anylabeling",)),
    "coco": (("coco",), ()),
    "cvat": ((), ("cvat",)),
    "labelstudio": ((), ("label-studio",)),
    "supervisely": ((), ("supervisely",)),
    "voc": (("voc",), ("rolabelimg",)),
    "createml": ((), ("createml",)),
    "dota": (("dota",), ()),
    "yolo": (("yolo", "yolo-seg", "yolo-obb"), ()),
    "masks": ((), ("masks",)),
}
WRITTEN_FORMATS = tuple(sorted(name for written, _ in FORMAT_MODULES.values() for name in written))
READ_FORMATS = (*WRITTEN_FORMATS, *(name for _, read in FORMAT_MODULES.values() for name in read), "pairs")
OUTLINE_FORMATS = ("coco", "labelme", "yolo-seg", "yolo-obb", "dota")
IMAGE_FORMATS = ("jpg", "png")
OUTLINE_METHODS = ("fit", "sam", "box")
SAM_MODEL = "facebook/sam2.1-hiera-tiny"
UNLABELLED = ("skip", "background")
RESIZE_MODES = ("stretch", "pad")
PAIR_LAYOUTS = ("pix2pix", "pix2pixhd")
POLYGONS = ("rectangle", "hull", "outline")
CANVASES = ("square", "keep")
KINDS = ("glass", "porcelain", "composite", "long-rod", "post", "pin")
DETECTORS = ("oriented", "faster-rcnn")
GAN_PRESETS = ("overlay", "paper", "pix2pix", "two-stage", "multi-scale", "full")
GAN_TABLES = ("ablation", "stages", "samples", "levels", "epochs", "share")
CLASS_NUMBERS = ("from-0", "from-1", "coco")
FEATURES = ("inception", "reference", "alexnet", "none")
