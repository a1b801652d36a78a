import cv2
import pytest
from helpers import cli, contents, put

import insugen
from insugen.synthesis import draw_scene


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    """A second of each view, at ten frames a second. Only frame 3 of each is sharp."""
    path = tmp_path_factory.mktemp("video") / "flight 1.avi"
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 10, (320, 240))
    for second, view in enumerate([0, 1, 1, 2, 0, 3]):
        pixels = draw_scene(view, (330, 240)).pixels[:, second : 320 + second, ::-1]
        for frame in range(10):
            writer.write(pixels.copy() if frame == 3 else cv2.blur(pixels, (5, 1)))
    writer.release()
    return path


def test_the_sharpest_frame_of_each_new_view_is_kept(video, out):
    result = insugen.frames(video, out)
    assert [record["time"] for record in result.records] == [0.3, 1.3, 3.3, 5.3]
    assert (result.frames_read, result.repeats) == (60, 2)
    assert len(list(out.glob("flight 1__clip001_*ms.jpg"))) == 4


def test_labelled_frames_stay_together_and_are_never_overwritten(video, out, tmp_path):
    for record in insugen.frames(video, out).records:
        put((out / record["file"]).with_suffix(".txt"), "0 .5 .5 .2 .2")
    split = insugen.convert(out, tmp_path / "split", test_share=0.5)
    assert len(split.records) == 4 and len({record["split"] for record in split.records}) == 1
    before = contents(out)
    assert cli("frames", video, "-o", out, "--every", 2, "--overwrite").exit_code == 2
    assert contents(out) == before


def test_a_broken_video_is_a_clear_error(video, out, tmp_path):
    cut = cli("frames", put(tmp_path / "cut.avi", video.read_bytes()[: video.stat().st_size // 2]), "-o", out)
    assert cut.exit_code == 1 and "truncated" in cut.output
    text = cli("frames", put(tmp_path / "text.mp4", "no video"), "-o", tmp_path / "other")
    assert text.exit_code == 1 and "cannot be decoded" in text.output
