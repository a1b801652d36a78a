"""What makes the detectors learn fast: windows, Muon, settled norms and short filters."""

from unittest.mock import Mock

import numpy as np
import pytest
from helpers import bar, outlined

from insugen.models.detector.config import DetectorConfig
from insugen.operators.sample import Sample

torch = pytest.importorskip("torch")
pytest.importorskip("timm")

from insugen.models.backbone import Encoder  # noqa: E402
from insugen.training.detector_task import DetectorSettings, OrientedTask  # noqa: E402
from insugen.training.optimizers import Muon, orthogonalised, shorten_filters  # noqa: E402


def new_task(pretrained=False):
    config = DetectorConfig("oriented", "test_resnet", 640, ("insulator",), ("insulator",))
    return OrientedTask(
        DetectorSettings(config, None, pretrained, 2, 0.003, torch.device("cpu")), Mock(seed=0, photos=[])
    )


@pytest.fixture
def task():
    return new_task()


def windows_of(task, strings, size=(640, 480), count=100):
    """The pictures' red and green are each pixel's cell column and row."""
    pixels = np.dstack([*np.indices(size[::-1])[::-1] // 8, np.zeros(size[::-1])]).astype(np.uint8)
    sample = Sample(pixels, map(outlined, strings))
    batch = task.collate([sample] * count, np.random.default_rng(0))
    return task.targets(sample), {name: torch.from_numpy(array) for name, array in batch.items()}


def test_a_window_holds_the_targets_of_its_own_pixels(task):
    whole, cut = windows_of(task, [bar((400, 300), 400, 20, 30)], count=20)
    assert cut["pictures"].shape == (20, 3, 224, 224) and cut["votes"].any()
    for picture, votes in zip(cut["pictures"].numpy(), cut["votes"], strict=True):
        columns, rows, _ = picture[:, ::8, ::8]
        assert np.array_equal(votes, whole.votes[:, rows, columns])


def test_windows_favour_a_small_string_as_much_as_a_large_one(task):
    _, cut = windows_of(task, [bar((60, 40), 60, 6, 0), bar((420, 420), 400, 40, 0)])
    shows = cut["present"].flatten(1).any(dim=1)
    small = shows & (cut["pictures"][:, 1, 0, 0] < 10)
    assert 30 < small.sum() < 60 and 30 < (shows & ~small).sum() < 60 and 2 < (~shows).sum() < 20


@pytest.mark.parametrize(
    ("strings", "size", "shape"),
    [
        ([bar((320, 240), 500, 130, 0)], (640, 480), (480, 544)),
        ([bar((40, 30), 50, 8, 0)], (96, 64), (64, 96)),
        ([], (640, 480), (224, 224)),
    ],
)
def test_windows_grow_for_close_ups_and_stay_inside_the_picture(task, strings, size, shape):
    assert windows_of(task, strings, size, 2)[1]["pictures"].shape[2:] == shape


@pytest.mark.parametrize("shape", [(16, 80), (80, 16)])
def test_an_update_is_near_the_polar_factor_of_its_gradient(shape):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    found = left.T @ orthogonalised(left * torch.logspace(0, 2, 16) @ right) @ right.T
    assert (found - torch.eye(16)).abs().max() < 0.35


def test_muon_turns_dense_filters_and_leaves_the_rest_to_adamw():
    def stepped(make):
        torch.manual_seed(0)
        network = torch.nn.Sequential(torch.nn.Conv2d(8, 8, 3, bias=False), torch.nn.Conv2d(8, 8, 1))
        before = network[0].weight.detach().clone()
        for weight in network.parameters():
            weight.grad = torch.randn_like(weight)
        make(network).step()
        return torch.linalg.svdvals((network[0].weight - before).flatten(1)), network[1].weight

    turn, head = stepped(lambda network: Muon(network, [{"params": network.parameters()}], 0.01, 0))
    _, adams_head = stepped(lambda network: torch.optim.AdamW(network.parameters(), 0.01, weight_decay=0))
    assert torch.allclose(head, adams_head)
    assert turn.tolist() == pytest.approx([0.01 * 0.2 * 72**0.5] * 8, rel=0.35)


@pytest.mark.parametrize(("done", "settled"), [(0.5, False), (0.9, True)])
def test_late_steps_see_a_picture_as_prediction_does(task, done, settled):
    pictures = torch.rand(2, 3, 64, 64) * 255
    task.model.train()
    task.schedule(done)
    assert torch.equal(task.model(pictures)[1], task.model.eval()(pictures)[1]) == settled


def test_the_rate_warms_up_and_decays_and_is_lower_for_the_backbone(task):
    _, batch = windows_of(task, [bar((40, 30), 50, 8, 0)], (96, 64), 2)
    rates = []
    for done in (0, 0.05, 0.5, 1):
        task.step(batch, done)
        rates.append([group["lr"] for group in task.optimizers[0].param_groups])
    assert np.divide(rates, 0.003) == pytest.approx(np.outer([0.05, 1, 0.5, 0.01], [1, 0.4]), rel=0.02)


def test_only_a_pretrained_backbones_early_layers_are_frozen(task):
    learnt = {
        name: weight.requires_grad for name, weight in new_task(pretrained=True).model.named_parameters()
    }
    frozen = {name.split(".")[2] for name in learnt if not learnt[name]}
    assert frozen == {"conv1", "bn1", "layer1"} and all(p.requires_grad for p in task.model.parameters())


def test_shortened_filters_compute_the_same():
    torch.manual_seed(0)
    encoder, pictures = Encoder("test_resnet", (16,), None), torch.rand(2, 3, 64, 64) * 255
    filters = [weight for weight in encoder.layers.layer3.parameters() if weight.ndim == 4]
    for weight in filters:
        weight.data *= 10
    for _ in range(30):  # so that the norms have statistics
        encoder(pictures)
    [before] = encoder.eval()(pictures)
    shorten_filters(encoder)
    assert (encoder(pictures)[0] - before).norm() < 1e-2 * before.norm()
    assert max(weight.flatten(1).norm(dim=1).max() for weight in filters) < 1.001
