import numpy as np
import pytest
import shapely
from helpers import bar, labelme, painted, put, put_photo, white_share

import insugen

torch = pytest.importorskip("torch")
pytest.importorskip("timm")


def images(stream, **loading):
    loader = torch.utils.data.DataLoader(stream, batch_size=2, collate_fn=stream.collate, **loading)
    epochs = []
    for epoch in (0, 1):
        stream.set_epoch(epoch)
        epochs.append(torch.cat([pictures for pictures, _ in loader]))
    return torch.stack(epochs)


def test_workers_give_the_same_items_and_each_epoch_new_ones(scenes):
    stream = insugen.stream(scenes, size=96)
    alone = images(stream)
    assert alone.shape == (2, 7, 3, 96, 96)
    assert torch.equal(alone, images(stream, num_workers=2, persistent_workers=True))
    assert (alone[0] != alone[1]).flatten(1).any(dim=1).all()


@pytest.mark.parametrize("recipe", ["robust", "variants: {a: [{tile: {size: 200}}, rotate]}"])
def test_rectangles_lie_on_the_pixels(recipe, src, tmp_path):
    corners = bar((300, 200), 260, 80, 30)
    (
        put_photo(src / "a.png", painted((600, 400), corners)),
        put(src / "a.json", labelme(("a", "polygon", corners))),
    )
    stream = insugen.stream(
        src, put(tmp_path / "r.yaml", recipe) if ":" in recipe else recipe, size=160, test_share=0
    )
    samples = [sample for epoch in range(12) if (sample := stream.sample(0, epoch)).instances]
    assert len(samples) > 8
    assert np.median([white_share(s.picture.pixels, s.instances[0].outline) for s in samples]) > 0.93
    item = stream[0]
    assert item["outlined"].all() and shapely.Polygon(item["rectangles"][0]).contains(
        shapely.box(*item["boxes"][0].tolist()).centroid
    )


def test_an_augmented_folder_gets_no_recipe(scenes, out):
    insugen.augment(scenes, out, "paper")
    assert (insugen.stream(scenes, size=64).recipe.name, insugen.stream(out, size=64).recipe.name) == (
        "robust",
        "none",
    )
