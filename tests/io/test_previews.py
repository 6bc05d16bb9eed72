import pytest

from trailmask.io import expand_inputs, is_preview


@pytest.mark.parametrize(
    ("frames", "previews"),
    [
        (["a.fit", "b.fit"], ["a.jpg", "a_thn.jpg", "b.jpg", "b_thn.jpg"]),
        (["1.CR2", "2.CR2"], ["1.JPG", "2.JPG"]),
        (["a.fits", "b.fits"], ["screenshot.png"]),
        (["1.jpg", "2.jpg", "3.jpg", "stack.fits"], ["stack.jpg"]),
        (["1.png"], []),
    ],
)
def test_previews_are_told_from_frames(tmp_path, frames, previews):
    for name in frames + previews:
        (tmp_path / name).touch()
    assert [path.name for path in expand_inputs([tmp_path])] == frames
    assert [name for name in frames + previews if is_preview(tmp_path / name)] == previews
