"""The names that options accept. This imports nothing, so that `--help` answers at once."""

WRITTEN_FORMATS = ("coco", "voc", "yolo", "yolo-seg", "yolo-obb", "dota", "labelme")
READ_FORMATS = (*WRITTEN_FORMATS, "x-anylabeling", "rolabelimg", "cvat", "createml", "supervisely", "pairs")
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
FEATURES = ("inception", "alexnet", "none")
