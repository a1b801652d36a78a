"""Public datasets and real tools' exports. They are not part of the project, so these tests may skip."""

import pytest

import insugen


@pytest.mark.parametrize(
    ("folder", "photos", "objects"),
    [
        ("cplid", 678, 1055 + 198),
        ("cplid-camera", 16, 26),
        ("idd", 33, 33 + 24 + 51),
        ("exports/roboflow-yolo", 24, 40),
        ("exports/roboflow-yolo-obb", 6, 45),
        ("exports/roboflow-coco", 6, 128),
        ("exports/labelimg-yolo", 4, 10),
        ("exports/rolabelimg", 2, 8),
        ("exports/dota", 1, 64),
        ("exports/cvat", 10, 10),
        ("exports/labelme-coco", 3, 12),
    ],
)
def test_published_counts(folder, photos, objects, real_data):
    dataset = insugen.load(real_data / folder)
    assert (len(dataset), sum(dataset.counts().values())) == (photos, objects)


@pytest.mark.parametrize(
    "form", ["coco_format_v1", "coco_format_v2", "cvat_format", "labelme_format", "yolo_format"]
)
def test_one_set_of_labels_agrees_in_six_forms(form, real_data):
    def read(name):
        photos = insugen.load(real_data / "exports/same-labels/gts" / name).photos
        return sorted((p.path.name, i.label, *i.box) for p in photos for i in p.instances)

    expected = read("pascalvoc_format")
    assert len(expected) == 25
    assert read(form) == [pytest.approx(row, abs=1.001) for row in expected]


def test_camera_files_lose_their_gps(real_data, out):
    insugen.convert(real_data / "cplid-camera", out)
    written = list(out.glob("JPEGImages/*"))
    assert len(written) == 16 and not any(b"Exif\0" in path.read_bytes() for path in written)
