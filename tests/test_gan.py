import json
from dataclasses import replace

import cv2
import msgspec
import numpy as np
import pytest
import shapely
from helpers import (
    assert_resumes_to_the_same_weights,
    bar,
    cli,
    outlined,
    pixels_of,
    put_photo,
    sample_of,
    splits_of,
    texture,
)

import insugen
from insugen import parallel
from insugen.models.gan.config import PRESETS, configured
from insugen.scoring.pictures import frechet_distance, inception_score, likeness

torch = pytest.importorskip("torch")
pytest.importorskip("timm")

from insugen.models.gan.networks import Discriminators, Generator, UNet  # noqa: E402
from insugen.scoring.features import Classifier  # noqa: E402
from insugen.training.gan import expected_time  # noqa: E402
from insugen.training.gan_task import task_class  # noqa: E402
from insugen.training.loop import made_by_workers  # noqa: E402
from insugen.training.stream import Stream  # noqa: E402
from insugen.training.task import Budget  # noqa: E402

TINY_FULL = {"preset": "full", "size": 128, "width": 2, "samples": 2, "batch": 1}
TINY_OVERLAY = {"backbone": "test_resnet", "pretrained": False, "size": 256, "levels": 1}


def output_shapes(network, *inputs):
    shapes = []
    for layer in network.modules():
        if isinstance(layer, torch.nn.Conv2d | torch.nn.ConvTranspose2d):
            layer.register_forward_hook(
                lambda m, _, y: shapes.append((m.kernel_size[0], y.shape[2], y.shape[1]))
            )
    network(*inputs)
    return shapes


def test_the_paper_preset_has_the_tables_layers():
    paper, down = PRESETS["paper"], [(3, 256, 128), (3, 128, 256), (3, 64, 512)]
    with torch.device("meta"):
        picture, generator = torch.empty(1, 3, 512, 512), UNet(3, paper)
        assert output_shapes(generator, picture) == [
            *[(7, 512, 64), *down, *[(3, 32, 1024)] * 10],
            *[*reversed(down), (3, 512, 64), (7, 512, 3)],
        ]
        table = [(4, 256, 64), (4, 128, 128), (4, 64, 256), (4, 32, 512), (1, 32, 1)]
        levels = [(kernel, side >> level, channels) for level in range(3) for kernel, side, channels in table]
        assert output_shapes(Discriminators(paper), picture, picture) == [(3, 512, 3), *levels]
        made = Generator(paper)(picture)
    assert (made.coarse[0].shape[-1], made.samples.shape) == (256, (5, 3, 512, 512))
    assert round(sum(p.numel() for p in generator.parameters()) / 1e6) == 97
    assert "hours" in expected_time(paper, Budget(1000))


CONFIGS = {
    "pix2pix": configured("pix2pix", size=64, width=2, batch=2),
    "full": configured(
        "full", size=256, width=2, stages=3, samples=2, levels=4, g_steps=2, d_steps=2, batch=1
    ),
    "overlay": configured("overlay", size=384, architecture="test_resnet", batch=2),
}


@pytest.fixture(scope="module")
def new_task(scenes):
    plain = insugen.stream(scenes, "none", size=256)

    def new(config):
        stream = Stream(plain.photos, config.classes, plain.recipe, config.canvas, 0)
        task = task_class(config)(config, None, torch.device("cpu"), stream)
        return task, {name: torch.from_numpy(array) for name, array in task.batch(0).items()}

    return new


@pytest.mark.parametrize("name", CONFIGS)
def test_every_part_receives_gradient(name, new_task):
    task, batch = new_task(CONFIGS[name])
    reached = set()
    for weight in task.networks.parameters():
        weight.register_post_accumulate_grad_hook(lambda p: reached.add(p) if p.grad.any() else None)
    for _ in range(2):  # a residual branch that starts at zero passes gradient from the second step
        losses = task.step(batch, 0.5)
    assert reached == set(task.networks.parameters())
    assert ("penalty" in losses) == ("coarse L1" in losses) == (name == "full")


def test_where_nothing_forks_spawned_workers_make_the_same_batches(new_task, monkeypatch):
    task, _ = new_task(CONFIGS["full"])
    monkeypatch.setattr(parallel, "forks", lambda: False)
    monkeypatch.setattr(parallel, "ThreadPoolExecutor", None)
    for number, batch in zip(range(3, 40, 2), made_by_workers(task, range(3, 40, 2), 2), strict=True):
        assert np.array_equal(batch["targets"], task.batch(number)["targets"])


def generated(task, batch):
    torch.manual_seed(0)
    return task.forward(batch)


@pytest.mark.parametrize("name", CONFIGS)
def test_the_generator_never_sees_the_target(name, new_task):
    task, batch = new_task(CONFIGS[name])
    other = batch | {"targets": 255 - batch["targets"]}
    assert torch.equal(generated(task, batch).fake, generated(task, other).fake)


@pytest.mark.parametrize("name", ["pix2pix", "overlay"])
def test_each_side_gains_on_the_other_through_the_adversarial_loss_alone(name, new_task, monkeypatch):
    task, batch = new_task(msgspec.structs.replace(CONFIGS[name], matching_weight=0, learning_rate=4e-4))
    forward = task.forward
    monkeypatch.setattr(task, "forward", lambda batch: replace(forward(batch), losses={}))

    def after_training_only(side):
        """The discriminators' mean logits on the target and on the generated picture."""
        for number, optimizer in enumerate(task.optimizers):
            for group in optimizer.param_groups:
                group["initial_lr"] = 4e-4 if number == side else 0
        for _ in range(8):
            task.step(batch, 0.3)
        with torch.no_grad():
            made = generated(task, batch)
            return [task.discriminators(made.photo, p)[0][-1].mean() for p in (made.real, made.fake)]

    real, fake = after_training_only(side=1)
    assert real > fake + 0.02
    assert after_training_only(side=0)[1] > fake + 0.01


def test_the_search_draws_different_samples_and_its_penalty_is_how_fake_they_look(new_task):
    task, batch = new_task(configured("paper", size=128, width=2, samples=2, discriminator_width=4))
    for level in task.discriminators.levels:  # so that each gives every picture a chance of 0.75
        level[-1].weight.data *= 1e-3
        level[-1].bias.data.fill_(np.log(3))
    first, second = generated(task, batch).samples
    assert (first - second).abs().mean() > 1e-3
    losses, _ = task.generator_losses(batch)
    assert losses["penalty"].item() == pytest.approx(0.25, abs=0.01)
    for name in ("penalty", "matching", "L1", "coarse L1"):
        [gradient] = torch.autograd.grad(losses[name], next(task.model.parameters()), retain_graph=True)
        assert gradient.any(), name


def test_one_samples_gradient_is_on_average_that_of_them_all():
    quick = Generator(configured("full", size=128, width=2, samples=3))
    photo = torch.rand(1, 3, 32, 32).repeat_interleave(2, 2).repeat_interleave(2, 3) * 2 - 1

    def gradient(seed):
        torch.manual_seed(seed)
        picture = quick(photo, torch.Generator().manual_seed(0)).picture
        weights = [quick.stages[0].stem[0].weight, quick.stages[1].up[1][0].weight]
        return torch.cat([part.flatten() for part in torch.autograd.grad(picture.square().mean(), weights)])

    seeds = {int(torch.randint(3, (), generator=torch.Generator().manual_seed(s))): s for s in range(20)}
    singles = torch.stack([gradient(seed) for seed in seeds.values()])
    quick._one_gradient = False
    whole = gradient(0)
    assert (singles.mean(dim=0) - whole).norm() < 0.01 * (singles[0] - whole).norm()


@pytest.mark.parametrize("count", [1, 3])
def test_the_fast_layers_are_a_plain_convolution_and_instance_normalisation(count):
    network, features = UNet(3, configured("pix2pix", width=4)), torch.randn(count, 4, 12, 16) * 3 + 1
    plain = torch.nn.functional.conv2d(features, network.output.weight, network.output.bias, padding=3)
    assert torch.allclose(network.output(features), plain, atol=1e-4)
    assert torch.allclose(network.stem[1](features), torch.nn.functional.instance_norm(features), atol=1e-4)


def test_the_target_is_the_photo_with_each_string_outlined(new_task):
    task, corners = new_task(CONFIGS["pix2pix"])[0], bar((32, 32), 50, 14, 30)
    target = task.target(sample_of(pixels := texture(size=(64, 64)), outlined(corners))).transpose(1, 2, 0)
    changed, edge = (target != pixels).any(axis=2), shapely.LinearRing(corners)
    distances = shapely.distance(shapely.points(np.argwhere(changed)[:, ::-1] + 0.5), edge)
    assert (target[changed] == (255, 0, 255)).all() and distances.max() < 2
    assert changed.sum() == pytest.approx(3 * edge.length, rel=0.2)


def test_the_papers_rate_holds_for_half_the_budget_and_then_falls_to_zero(new_task):
    task, batch = new_task(msgspec.structs.replace(CONFIGS["pix2pix"], learning_rate=4e-4))
    for done, rate in ((0.1, 4e-4), (0.5, 4e-4), (0.75, 2e-4), (1, 0)):
        task.step(batch, done)
        assert [optimizer.param_groups[0]["lr"] for optimizer in task.optimizers] == pytest.approx([rate] * 2)


@pytest.fixture(scope="module")
def trained(outlined_scenes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gan")
    return insugen.train_gan(outlined_scenes, folder, epochs=8, batch=4, learning_rate=0.01, **TINY_OVERLAY)


@pytest.fixture(scope="module")
def overlay(trained):
    return trained.out


def test_a_tiny_model_learns_to_draw_and_is_shown_beside_the_unchanged_photo(trained, outlined_scenes):
    found, tested = (
        insugen.evaluate(trained, outlined_scenes, features="none").as_json(),
        splits_of(trained)["test"],
    )
    assert (found["images"], found["left_out"]) == (tested, 60 - tested)
    model, unchanged = found["scores"]["model"], found["scores"]["unchanged photo"]
    assert model["AP50"] > 0.2 and unchanged["AP50"] == 0
    assert model["FID"] is None and 0.5 < unchanged["SSIM"] < 1


def test_predict_changes_only_the_stroke_and_writes_its_polygons(overlay, outlined_scenes, out):
    records = insugen.predict(overlay, outlined_scenes, out, format="labelme").records
    for record in records:
        photo, generated = pixels_of(out / record["file"]), pixels_of(out / record["generated"])
        assert (generated[(photo != generated).any(axis=2)] == (255, 0, 255)).all()
    assert sum(0 < entry["score"] <= 1 for record in records for entry in record["instances"]) > 30
    dataset = insugen.load(out)
    assert len(dataset) == 60 and {problem.kind for problem in dataset.problems} == {"unreviewed predictions"}


def test_the_papers_generator_learns_its_pairs_and_repeats_at_inference(scenes, out):
    insugen.build_pairs(scenes, out / "pairs", size=128, stroke=3)
    trained = insugen.train_gan(out / "pairs", out / "gan", recipe="none", epochs=5, **TINY_FULL)
    errors = [line["losses"]["L1"] for line in trained.state.log if "losses" in line]
    assert np.mean(errors[-7:]) < 0.9 * np.mean(errors[:7])
    assert json.loads((out / "gan/model.json").read_text())["config"]["stroke"] == 3
    first, second = (insugen.predict(trained, scenes / "scene00.jpg", out / name).out for name in "ab")
    assert (first / "generated/scene00.png").read_bytes() == (second / "generated/scene00.png").read_bytes()
    assert insugen.evaluate(trained, scenes, features="none").as_json()["left_out"] == 8


def test_a_killed_run_resumes_to_the_same_weights(scenes, out):
    options = [word for name, value in TINY_FULL.items() for word in (f"--{name}", value)]
    assert_resumes_to_the_same_weights(
        ["train-gan", scenes, "--epochs", 3, "--val-share", 0.1, *options], out
    )


def test_another_generators_perfect_pictures_score_perfectly(scenes, out):
    for record in insugen.build_pairs(scenes, out / "pairs", test_share=1).records:
        plain, drawn = np.hsplit(pixels_of(out / "pairs" / record["file"]), 2)
        stem = record["source"].removesuffix(".jpg")
        put_photo(out / f"found/{stem}_fake_B.png", drawn), put_photo(out / f"found/{stem}_real_A.png", plain)
    for source in (scenes, out / "pairs"):
        row = insugen.evaluate(out / "found", source, features="none").as_json()["scores"]["model"]
        assert row["SSIM"] > 0.999 and row["AP70"] == 1


def test_without_weights_is_and_fid_are_unavailable(overlay, outlined_scenes, tmp_path):
    options = [
        "--features",
        "alexnet",
        "--feature-weights",
        tmp_path / "absent.pth",
        "--report",
        tmp_path / "e.html",
    ]
    found = json.loads(cli("evaluate", overlay, outlined_scenes, "--json", *options).stdout)
    assert found["scores"]["model"]["IS"] is found["scores"]["model"]["FID"] is found["features"] is None
    assert any("unavailable" in note for note in found["notes"])


def test_the_reference_features_are_those_of_torch_fidelity(tmp_path, monkeypatch):
    library = pytest.importorskip("torch_fidelity.feature_extractor_inceptionv3")
    with monkeypatch.context() as patch:  # random weights, since the real ones are a download
        patch.setattr(library, "load_state_dict_from_url", lambda *_, **__: None)
        patch.setattr(library.FeatureExtractorInceptionV3, "load_state_dict", lambda *_: None)
        theirs = library.FeatureExtractorInceptionV3("inception", ["2048", "logits_unbiased"])
    for weight in (w for w in theirs.parameters() if w.ndim > 1):
        torch.nn.init.kaiming_normal_(weight)
    torch.save(theirs.state_dict(), tmp_path / "weights.pth")
    features, shares = Classifier("reference", tmp_path / "weights.pth", "cpu")([texture()])
    expected, logits = theirs(torch.tensor(texture()).permute(2, 0, 1)[None])
    assert features.std() > 0.01 and np.allclose(features, expected, atol=1e-4)
    assert np.allclose(shares, logits.softmax(dim=1), atol=1e-5)


@pytest.mark.download
def test_inception_is_named_and_few_images_are_doubted(overlay, outlined_scenes):
    dataset = insugen.load(outlined_scenes)
    scores = insugen.evaluate(overlay, replace(dataset, photos=dataset.photos[:25])).as_json()
    assert "Inception v3" in scores["features"] and any("too few to trust FID" in n for n in scores["notes"])
    assert scores["scores"]["unchanged photo"]["FID"] > 0 and scores["scores"]["model"]["IS"] >= 1


def test_sharpness_difference_and_psnr_by_hand():
    flat = np.zeros((9, 9, 3), np.uint8)
    step = flat.copy()
    step[:, 5:] = 16
    scores = likeness(step, flat)
    assert scores["SD"] == pytest.approx(10 * np.log10(255**2 / 2))
    assert scores["PSNR"] == pytest.approx(10 * np.log10(255**2 / (256 * 4 / 9)))
    assert (
        likeness(cv2.blur(texture(), (3, 3)), texture())["SSIM"] < likeness(texture(), texture())["SSIM"] == 1
    )


@pytest.mark.parametrize("count", [5, 200])
def test_fid_and_is_agree_with_scipy(count):
    from scipy import linalg, stats

    random = np.random.default_rng(0)
    a, b = (random.normal(shift, 1, (count, 8)) @ random.normal(size=(8, 8)) for shift in (0, 1))
    first, second = np.cov(a.T), np.cov(b.T)
    expected = ((a.mean(0) - b.mean(0)) ** 2).sum() + np.trace(
        first + second - 2 * linalg.sqrtm(first @ second).real
    )
    assert frechet_distance(a, b) == pytest.approx(expected, rel=1e-5)
    shares = random.dirichlet(np.ones(10), count)
    assert inception_score(shares) == pytest.approx(
        np.exp(stats.entropy(shares, shares.mean(0), axis=1).mean())
    )


@pytest.mark.parametrize(
    "options", [{"width": 8}, {"l1_weight": 1}, {"stages": 2}, {"preset": "full", "pretrained": False}]
)
def test_an_option_that_the_preset_lacks_is_refused(options, scenes, out):
    with pytest.raises(insugen.UsageError, match="overlay"):
        insugen.train_gan(scenes, out, **options)
