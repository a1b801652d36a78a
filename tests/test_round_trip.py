"""Any dataset, written in any format and read back, keeps what that format can hold."""

import json
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
import shapely
from helpers import ROOT, bar, cli, labelled, put, put_photo
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import insugen
from insugen import choices, geometry
from insugen.dataset import Dataset, Instance, Photo

SIZE = (200, 150)
# Written here again, and not taken from the writers, whose claims are under test.
HOLDS = {
    "coco": {"box", "outline", "holes", "difficult", "crowd", "score"},
    "labelme": {"box", "outline", "difficult", "crowd", "score"},
    "voc": {"box", "difficult", "score"},
    "yolo": {"box"},
    "yolo-seg": {"outline"},
    "yolo-obb": set(),
    "dota": {"difficult"},
}
NAMES = ["insulator", "no", "007", "1.0", "défaut", "绝缘子", "a&<b>", "two words", "#1: x", "'q\"", "[a]"]


@st.composite
def instances(draw, label):
    """Shapes lie well inside the picture, so that their rectangles do too."""
    centre = draw(st.floats(60, 140)), draw(st.floats(60, 90))
    length, angle = draw(st.floats(50, 90)), draw(st.integers(5, 85)) * draw(st.sampled_from([1, -1]))
    whole = shapely.Polygon(bar(centre, length, draw(st.floats(14, 24)), angle))
    outline = {
        "box": None,
        "bar": whole,
        "notched": whole - shapely.Point(whole.exterior.coords[0]).buffer(5),
        "parts": whole - shapely.Polygon(bar(centre, 6, 40, angle)),
        "holed": whole - shapely.Point(centre).buffer(4),
    }[draw(st.sampled_from(["box", "bar", "notched", "parts", "holed"]))]
    score = draw(st.none() | st.integers(1, 100).map(lambda n: n / 100))
    flags = {"difficult": draw(st.booleans()), "crowd": draw(st.booleans())}
    box = (outline or whole).bounds
    return Instance(draw(label), box, outline, "model" if score else "box", score=score, **flags)


@st.composite
def contents(draw):
    classes = draw(st.lists(st.sampled_from(NAMES), min_size=1, max_size=4, unique=True))
    objects = st.lists(instances(st.sampled_from(classes)), max_size=3).map(tuple)
    stems = st.sampled_from(["a", "b.v2", "tour é", "train", "classes", "7"])
    photos = st.dictionaries(
        stems, st.tuples(st.sampled_from(["train", "val", "test"]), objects), min_size=1, max_size=3
    )
    return tuple(classes), draw(photos.filter(lambda drawn: any(objects for _, objects in drawn.values())))


def filled(outline):
    return shapely.union_all([shapely.Polygon(part.exterior) for part in shapely.get_parts(outline)])


@pytest.mark.parametrize("format", choices.WRITTEN_FORMATS)
@settings(max_examples=15, derandomize=True, deadline=None, database=None, phases=[Phase.generate])
@given(contents())
def test_a_dataset_keeps_what_the_format_holds_and_the_manifest_the_rest(format, content):
    (classes, drawn), holds = content, HOLDS[format]
    with tempfile.TemporaryDirectory() as name:
        src, out = Path(name, "src"), Path(name, "out")
        photos = [
            Photo(put_photo(src / f"{stem}.jpg", seed=n, size=SIZE), f"{stem}.jpg", SIZE, objects, split)
            for n, (stem, (split, objects)) in enumerate(drawn.items())
        ]
        insugen.save(Dataset(src, "coco", classes, tuple(photos)), out, format, outline="box", jobs=1)
        whole = insugen.load(out)
        (out / "run.json").unlink(), (out / "manifest.jsonl").unlink()
        bare = insugen.load(out)

    def spelled(name):
        return name.replace(" ", "-") if format == "dota" else name

    assert (whole.classes, bare.classes, whole.format) == (classes, tuple(map(spelled, classes)), format)
    for dataset in (whole, bare):
        assert {p.path.stem: p.split for p in dataset.photos} == {s: split for s, (split, _) in drawn.items()}
        assert {problem.kind for problem in dataset.problems} <= {"unreviewed predictions"}
    for full, plain in zip(whole.photos, bare.photos, strict=True):
        for given_, kept, read in zip(drawn[full.path.stem][1], full.instances, plain.instances, strict=True):
            assert replace(kept, box=0, outline=None, axis=None) == replace(given_, box=0, outline=None)
            assert (
                kept.box == pytest.approx(given_.box) and geometry.iou(kept.polygon, given_.polygon) > 0.999
            )
            assert read.label == spelled(given_.label)
            for field in holds & {"difficult", "crowd", "score"}:
                assert getattr(read, field) == getattr(given_, field)
            if "box" in holds:
                assert read.box == pytest.approx(given_.box, abs=0.5 if format == "voc" else 0.01)
                assert (read.outline is None) == (given_.outline is None or "outline" not in holds)
            if "outline" in holds:
                shape = given_.polygon if "holes" in holds else filled(given_.polygon)
                as_mask = format == "coco" and (given_.crowd or shape.area < filled(shape).area - 1)
                assert geometry.iou(read.polygon, shape) > (0.9 if as_mask else 0.999)
                assert "holes" not in holds or read.polygon.area == pytest.approx(shape.area, abs=25)
            elif "box" not in holds:
                rectangle = given_.polygon.minimum_rotated_rectangle
                assert geometry.iou(read.outline, rectangle) > 0.99


def test_voc_from_png_loads_as_voc_loaders_expect(src, out):
    labelled(src / "a.png")
    insugen.convert(src, out / "asked", "voc"), insugen.convert(src, out / "own")
    assert (out / "asked/JPEGImages/a.jpg").read_bytes().startswith(b"\xff\xd8")
    assert (out / "own/JPEGImages/a.png").exists()
    datasets = pytest.importorskip("torchvision.datasets")
    shutil.copytree(out / "asked", out / "VOCdevkit/VOC2012")
    picture, target = datasets.VOCDetection(out, "2012", "train")[0]
    assert (picture.size, target["annotation"]["object"][0]["bndbox"]["xmax"]) == ((100, 80), "60")


def test_a_sliver_keeps_a_pixel_in_voc_and_edges_are_truncated(src, out):
    labelled(src / "a.jpg", ("x", (99.6, 10.1, 100, 10.3)), ("x", (1, 1, 9, 9)))
    insugen.convert(src, out)
    assert (out / "Annotations/a.xml").read_text().count("<truncated>1") == 1
    (out / "run.json").unlink()
    assert insugen.load(out).photos[0].instances[0].box == (99, 10, 100, 11)


@pytest.mark.parametrize("format", choices.WRITTEN_FORMATS)
def test_predictions_are_announced_until_a_person_redraws_them(format, src, out):
    guess = Instance("insulator", (10, 20, 60, 40), origin="model", score=0.5)
    photos = [
        Photo(put_photo(src / f"{n}.jpg", seed=n), f"{n}.jpg", (100, 80), (guess,)[:n], predicted=True)
        for n in (0, 1)
    ]
    insugen.save(Dataset(src, "coco", ("insulator",), tuple(photos)), out, format, outline="box")
    for command in (["check"], ["convert", "-o", out.with_name("next")]):
        assert "2 of 2 photos are a model's unreviewed predictions" in cli(*command, out).output
    [file] = insugen.load(out).photos[1].label_files
    redrawn = {"coco": ("[10,20,50,", "[12,20,48,"), "yolo": ("0.35", "0.37")}.get(format, ("60", "62"))
    put(file, file.read_text().replace(*redrawn))
    assert [photo.unreviewed for photo in insugen.load(out).photos] == [True, False]


@pytest.mark.parametrize("name", sorted(path.name for path in (ROOT / "tests/outputs-0.3.0").iterdir()))
def test_an_output_of_version_0_3_0_opens_whole(name, src):
    """The folders hold that version's label files and manifest, of one photo; the pictures are made here."""
    shutil.copytree(ROOT / "tests/outputs-0.3.0" / name, src)
    lines = [json.loads(line) for line in (src / "manifest.jsonl").read_text().splitlines()]
    for line in lines:
        put_photo(src / line["file"], size=(line["width"], line["height"]))
    dataset = insugen.load(src)
    assert dataset.classes == ("broken disc", "insulator")
    assert all(problem.severity == "repaired" for problem in dataset.problems)
    assert (dataset.tile, dataset.pair_options is not None) == (
        256 if name == "voc" else None,
        name == "pairs",
    )
    for photo, line in zip(dataset.photos, sorted(lines, key=lambda line: line["file"]), strict=True):
        assert (photo.identity, photo.group, photo.split) == (line["photo"], line["group"], line["split"])
        assert (photo.made_from, photo.sweep and photo.sweep.angle) == (line["source"], line.get("angle"))
        found = [
            (i.label, list(i.box), i.origin, i.confidence, i.angle, i.difficult) for i in photo.instances
        ]
        keys = ("class", "box", "origin", "confidence", "angle")
        assert found == [
            (*map(entry.get, keys), entry.get("difficult", False)) for entry in line["instances"]
        ]
