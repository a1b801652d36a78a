"""What each labelling tool writes beyond its format's usual fields, as its own source code has it."""

import math

import cv2
import numpy as np
import pytest
import shapely
from helpers import bar, boxes, labelled, labelme, painted, put, put_photo, voc
from PIL import Image
from pycocotools import mask as rle

import insugen
from insugen import DataError, geometry

BOX, OTHER = (20, 34, 80, 46), (5, 5, 25, 15)
TURNED = bar((50, 40), 60, 12, -30)  # BOX, turned 30 degrees clockwise
SIZE = {"width": 100, "height": 80}
ELLIPSE = cv2.ellipse2Poly((5000, 4000), (3000, 600), 30, 0, 360, 2) / 100


def coco(**entry):
    return {
        "images": [{"id": 1, "file_name": "a.jpg", **SIZE}],
        "categories": [{"id": 1, "name": "insulator"}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": [20, 34, 60, 12], **entry}],
    }


def voc_object(body):
    return f"<annotation><object><name>insulator</name>{body}</object></annotation>"


def supervisely(**shape):
    return {"size": SIZE, "objects": [{"classTitle": "insulator", **shape}]}


def region(kind="rectanglelabels", **value):
    return {
        "original_width": 100,
        "original_height": 80,
        "type": kind,
        "value": value | {kind: ["insulator"]},
    }


def task(*results, image="/data/upload/3/9f2c01ab-a.jpg", **more):
    return {"id": 1, "data": {"image": image}, "annotations": [{"result": list(results)}], **more}


def brush(mask):
    """Label Studio's bit stream, with runs of one byte listed and the others repeated."""
    values = np.repeat(mask.ravel() * 255, 4)
    bits = f"{values.size:032b}{7:05b}" + "".join(f"{size - 1:04b}" for size in (3, 4, 8, 16))
    bits += f"000{1:03b}{0:08b}{0:08b}"
    for run in np.split(values[2:], np.flatnonzero(np.diff(values[2:])) + 1):
        bits += f"111{len(run) - 1:016b}{run[0]:08b}"
    return np.packbits(np.array(list(bits), int)).tolist()


def mask_of(*polygons):
    return painted((100, 80), *polygons)[..., 0] // 255


def only_instance(src, name, content):
    put_photo(src / "a.jpg"), put(src / name, content)
    [photo] = insugen.load(src).photos
    [instance] = photo.instances
    return instance


ROTATION = "<attributes><attribute><name>rotation</name><value>30.0</value></attribute></attributes>"
NUMBERED = "".join(f"<x{n}>{x}</x{n}><y{n}>{y}</y{n}>" for n, (x, y) in enumerate(TURNED, 1))
CORNER = np.array([50, 40]) + np.array([-30, -6]) @ [[0.75**0.5, 0.5], [-0.5, 0.75**0.5]]
TURNED_BARS = {
    "cvat coco": ("x.json", coco(segmentation=[], attributes={"occluded": False, "rotation": 30})),
    "cvat voc": ("a.xml", voc(("insulator", BOX, ROTATION))),
    "voc polygon": ("a.xml", voc(("insulator", geometry.bounds(TURNED), f"<polygon>{NUMBERED}</polygon>"))),
    "voc polygon alone": ("a.xml", voc_object(f"<polygon>{NUMBERED}</polygon>")),
    "voc points": (
        "a.xml",
        voc_object(f"<polygon>{''.join(f'<pt><x>{x}</x><y>{y}</y></pt>' for x, y in TURNED)}</polygon>"),
    ),
    "dota by numpy": ("a.txt", " ".join(f"{value:.1f}" for value in [*TURNED.ravel(), 1, 0])),
    "yolo-obb with a score": ("a.txt", f"0 {' '.join(map(str, (TURNED / (100, 80)).ravel()))} 1"),
    "supervisely": (
        "a.jpg.json",
        supervisely(geometryType="oriented_bbox", points=[[20, 34], [79, 45]], angle=math.pi / 6),
    ),
    "label studio": (
        "x.json",
        [task(region(x=CORNER[0], y=CORNER[1] / 0.8, width=60, height=15, rotation=30))],
    ),
    "label studio polygon": ("x.json", [task(region("polygonlabels", points=(TURNED / (1, 0.8)).tolist()))]),
}


@pytest.mark.parametrize("tool", TURNED_BARS)
def test_a_turned_bar(tool, src):
    instance = only_instance(src, *TURNED_BARS[tool])
    assert geometry.iou(instance.outline, shapely.Polygon(TURNED)) > 0.99
    assert instance.box == pytest.approx(geometry.bounds(TURNED), abs=0.06)
    assert (instance.angle, instance.origin) == (pytest.approx(-30, abs=0.2), "label")


MINIMAL = {"x": 20, "y": 42.5, "width": 60, "height": 15, "original_width": 100, "original_height": 80}
UPRIGHT_BOXES = {
    "supervisely": (
        "a.jpg.json",
        supervisely(geometryType="rectangle", points={"exterior": [[20, 34], [79, 45]]}),
    ),
    "apple": (
        "x.json",
        [
            {
                "imagefilename": "a.jpg",
                "annotation": [
                    {"label": "insulator", "coordinates": {"x": 50, "y": 40, "width": 60, "height": 12}}
                ],
            }
        ],
    ),
    "cvat coco": ("x.json", coco(attributes={"occluded": False, "rotation": 0})),
    "yolo score": ("a.txt", "0 .5 .5 .6 .15 0.83"),
    "yolo track": ("a.txt", "0 .5 .5 .6 .15 17"),
    "yolo score and track": ("a.txt", "0 .5 .5 .6 .15 0.83 1"),
    "yolo pose": ("a.txt", "0 .5 .5 .6 .15 .2 .5 2 0 0 0"),
    "label studio local file": (
        "x.json",
        [task(region(**MINIMAL), image="/data/local-files/?d=my%20set/a.jpg")],
    ),
    "label studio json-min": (
        "x.json",
        [
            {
                "image": "s3://b/a.jpg",
                "annotation_id": 4,
                "label": [MINIMAL | {"rectanglelabels": ["insulator"]}],
            }
        ],
    ),
}


@pytest.mark.parametrize("tool", UPRIGHT_BOXES)
def test_an_upright_box(tool, src):
    instance = only_instance(src, *UPRIGHT_BOXES[tool])
    assert (instance.box, instance.outline, instance.predicted) == (pytest.approx(BOX), None, False)
    notes = [problem.kind for problem in insugen.load(src).problems]
    assert notes == (["values left out"] if tool.startswith("yolo") else [])


@pytest.mark.parametrize(
    "content",
    [
        labelme(("insulator", "ellipse", np.roll(TURNED, -1, axis=0))),
        [task(region("ellipselabels", x=50, y=50, radiusX=30, radiusY=7.5, rotation=30))],
    ],
)
def test_a_turned_ellipse(content, src):
    assert geometry.iou(only_instance(src, "a.json", content).outline, shapely.Polygon(ELLIPSE)) > 0.98


@pytest.mark.parametrize(("attributes", "crowd"), [({}, True), ({"attributes": {"occluded": False}}, False)])
def test_only_cvats_masks_are_no_crowds(attributes, crowd, src):
    packed = rle.encode(np.asfortranarray(mask_of(TURNED)))
    segmentation = packed | {"counts": packed["counts"].decode()}
    instance = only_instance(src, "x.json", coco(segmentation=segmentation, iscrowd=1, **attributes))
    assert instance.crowd == crowd and geometry.iou(instance.outline, shapely.Polygon(TURNED)) > 0.9


def test_cocos_ignore_is_difficult(src):
    assert only_instance(src, "x.json", coco(ignore=1)).difficult


def test_each_box_of_a_voc_object_is_an_object_but_not_its_parts(src):
    second = "<bndbox><xmin>5</xmin><ymin>5</ymin><xmax>25</xmax><ymax>15</ymax></bndbox>"
    labelled(
        src / "a.jpg", ("insulator", BOX, second), ("nest", BOX, f"<part><name>egg</name>{second}</part>")
    )
    assert boxes(insugen.load(src))["a.jpg"] == [("insulator", OTHER), ("insulator", BOX), ("nest", BOX)]


def test_grouped_boxes_stay_apart_but_a_box_around_its_polygon_joins_it(src):
    def shape(kind, corners, group):
        return "insulator", kind, corners, {"group_id": group}

    apart = [shape("rectangle", geometry.corners(box), 1) for box in (BOX, OTHER)]
    apart += [shape("rotation", TURNED + offset, 2) for offset in (0, 9)]
    joined = [shape("polygon", TURNED, 3), shape("rectangle", [[20, 19], [80, 61]], 3)]
    put_photo(src / "a.jpg"), put(src / "a.json", labelme(*apart, *joined))
    instances = insugen.load(src).photos[0].instances
    assert [round(i.polygon.area) for i in instances] == [720, 200, 720, 720, 720]
    assert instances[-1].box == (20, 19, 80, 61)


def test_keypoints_that_data_yaml_declares_are_no_polygon(src):
    put(src / "data.yaml", "names: [insulator]\nkpt_shape: [2, 2]")
    instance = only_instance(src, "a.txt", "0 .5 .5 .6 .15 .2 .5 .8 .5")
    assert (instance.label, instance.box, instance.outline) == ("insulator", pytest.approx(BOX), None)


def test_a_corner_far_outside_is_cut(src):
    assert only_instance(src, "a.txt", "0 .5 .4 1.9 .4 1.9 .5 .5 .5").box == pytest.approx((50, 32, 100, 40))


@pytest.mark.parametrize(
    "rows", ["0 50 40 60 12", "0 .5 .5 .6 .15 -0.52", "0 .1 .1 .9 .1 .9 .9\n0 .1 .1 .9 .1 .9 .9 .1"]
)
def test_pixels_angles_and_cut_rows_are_no_yolo(rows, src):
    with pytest.raises(DataError, match=r"a\.txt, line"):
        only_instance(src, "a.txt", rows)


def test_label_studios_brush(src):
    content = [task(region("brushlabels", format="rle", rle=brush(mask_of(TURNED))))]
    assert only_instance(src, "x.json", content).outline.equals(geometry.trace(mask_of(TURNED)))


def test_label_studio_gives_only_what_a_person_submitted_last(src):
    drawn, wrong = [region(**MINIMAL)], [region(**MINIMAL | {"x": 1})]
    versions = [
        {"result": wrong, "created_at": "2024-01-01"},
        {"result": drawn, "created_at": "2024-02-01"},
        {"result": wrong, "created_at": "2024-03-01", "was_cancelled": True},
    ]
    tasks = [
        task(image="a.jpg", annotations=versions),
        task(image="guessed.jpg", annotations=[], predictions=[{"result": drawn}]),
        task(image="empty.jpg"),
    ]
    for one in tasks:
        put_photo(src / one["data"]["image"])
    assert boxes(insugen.load(put(src / "export.json", tasks))) == {
        "a.jpg": [("insulator", BOX)],
        "empty.jpg": [],
    }


@pytest.mark.parametrize("place", ["masks/a.png", "ground_truth/a.tif", "images/a_mask.png", "images/a.png"])
@pytest.mark.parametrize("kind", ["1", "255", "red", "soft"])
def test_masks_of_two_values_are_strings(place, kind, src):
    mask = mask_of(TURNED, geometry.corners(OTHER))
    soft = cv2.GaussianBlur(mask * 255, (0, 0), 0.6)
    put_photo(src / "images/a.jpg")
    put_photo(
        src / place,
        {"1": mask, "255": mask * 255, "red": mask[..., None] * np.uint8([128, 0, 0]), "soft": soft}[kind],
    )
    dataset = insugen.load(src)
    assert (dataset.format, len(dataset), dataset.counts(), dataset.problems) == (
        "masks",
        1,
        {"insulator": 2},
        (),
    )
    small, turned = dataset.photos[0].instances
    assert small.box == OTHER and geometry.iou(turned.outline, shapely.Polygon(TURNED)) > 0.9


@pytest.mark.parametrize("mode", ["P", "RGB"])
def test_cvats_masks_have_named_colours_and_numbered_objects(mode, src):
    def save(path, values):
        image = Image.fromarray(values)
        image.putpalette([0, 0, 0, 250, 50, 83, 0, 0, 200])
        path.parent.mkdir(), image.convert(mode).save(path)

    halves = [mask_of(geometry.corners(box)) for box in ((20, 34, 50, 46), (50, 34, 80, 46))]
    nest = mask_of(geometry.corners(OTHER))
    put_photo(src / "JPEGImages/a.jpg")
    put(
        src / "labelmap.txt",
        "# label:color_rgb:parts:actions\nbackground:0,0,0::\nnest:0,0,200::\nrod:250,50,83::\n",
    )
    save(src / "SegmentationClass/a.png", sum(halves) + 2 * nest)
    save(src / "SegmentationObject/a.png", halves[0] + 2 * halves[1] + nest)
    found = sorted(boxes(insugen.load(src))["JPEGImages/a.jpg"])
    assert found == [("nest", OTHER), ("rod", (20, 34, 50, 46)), ("rod", (50, 34, 80, 46))]


@pytest.mark.parametrize(
    ("classes", "names"),
    [("", "12"), ("rod\nnest", ["rod", "nest"]), ("_background_\nrod\nnest", ["rod", "nest"])],
)
def test_a_masks_values_are_classes(classes, names, src):
    values = mask_of(geometry.corners(BOX)) + 2 * mask_of(geometry.corners(OTHER))
    values[70:] = 255  # VOC's unsure border
    put_photo(src / "images/a.jpg"), put_photo(src / "masks/a.png", values)
    if classes:
        put(src / "classes.txt", classes)
    assert boxes(insugen.load(src))["images/a.jpg"] == list(zip(names, (BOX, OTHER), strict=True))


def test_a_folder_of_masks_for_each_class(src):
    put_photo(src / "images/a.jpg")
    for name, box in (("insulator", BOX), ("defect", OTHER)):
        put_photo(src / f"masks/{name}/a.png", mask_of(geometry.corners(box)) * 255)
    assert boxes(insugen.load(src))["images/a.jpg"] == [("defect", OTHER), ("insulator", BOX)]


def test_masks_beside_other_labels_are_named_and_are_no_photos(src):
    labelled(src / "images/a.jpg"), put_photo(src / "masks/a.png", mask_of(TURNED))
    dataset = insugen.load(src, unlabelled="background")
    assert (dataset.format, len(dataset)) == ("voc", 1) and "--from masks" in str(dataset.problems[0])
    assert insugen.load(src, from_format="masks").photos[0].instances[0].angle == pytest.approx(-30, abs=1)


def test_a_second_copy_of_a_photo_is_no_mask(src):
    put_photo(src / "a.jpg"), put_photo(src / "a.png")
    with pytest.raises(DataError, match="2 photos, but no labels"):
        insugen.load(src)
