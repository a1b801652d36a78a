"""What makes the detectors learn fast: windows, Muon, settled norms and short filters."""

import numpy as np
import pytest
from helpers import bar, outlined

from insugen.operators.picture import Picture
from insugen.operators.sample import Sample

torch = pytest.importorskip("torch")
pytest.importorskip("timm")

from insugen.models.detector.base import Config  # noqa: E402
from insugen.training.muon import Muon, orthogonalised  # noqa: E402

from insugen.models.backbone import Encoder, shorten_filters  # noqa: E402
from insugen.models.detector.oriented import Oriented  # noqa: E402
from insugen.training import windows  # noqa: E402
from insugen.training.task import as_batch  # noqa: E402


@pytest.fixture
def detector():
    torch.manual_seed(0)
    return Oriented(Config("oriented", "test_resnet", 640, ["insulator"], ["insulator"]), None)


def windows_of(detector, strings, size=(640, 480), count=100):
    """The pictures' red and green are each pixel's cell column and row."""
    pixels = np.dstack([*np.indices(size[::-1])[::-1] // 8, np.zeros(size[::-1])]).astype(np.uint8)
    samples = [Sample(Picture.of(pixels), tuple(map(outlined, strings)))] * count
    batch = as_batch(samples, detector.targets(samples))
    return batch, windows.cut(batch, int(batch["window"]))


def test_a_window_holds_the_targets_of_its_own_pixels(detector):
    whole, cut = windows_of(detector, [bar((400, 300), 400, 20, 30)], count=20)
    assert cut["pictures"].shape == (20, 3, 224, 224)
    for picture, votes in zip(cut["pictures"], cut["votes"], strict=True):
        columns, rows, _ = picture[:, ::8, ::8].long()
        assert torch.equal(votes, whole["votes"][0][:, rows, columns])


def test_windows_favour_a_small_string_as_much_as_a_large_one(detector):
    _, cut = windows_of(detector, [bar((60, 40), 60, 6, 0), bar((420, 420), 400, 40, 0)])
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
def test_windows_grow_for_close_ups_and_stay_inside_the_picture(detector, strings, size, shape):
    assert windows_of(detector, strings, size, 2)[1]["pictures"].shape[2:] == shape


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
def test_late_steps_see_a_picture_as_prediction_does(detector, done, settled):
    pictures = torch.rand(2, 3, 64, 64) * 255
    detector.train().schedule(done)
    assert torch.equal(detector(pictures)[1], detector.eval()(pictures)[1]) == settled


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
