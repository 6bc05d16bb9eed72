from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from trailmask.core import KINDS, Label, LabelledFrame
from trailmask.imaging import is_inside, line_length, line_normals, resample_line
from trailmask.simulate import add_trail, augmented_scene, simulated_scene
from trailmask.simulate._augment import _extract_trails
from trailmask.simulate._cameras import PHOTO
from trailmask.simulate._canvas import Canvas
from trailmask.simulate._scenes import simulate_camera
from trailmask.simulate._trails import add_random_trail
from trailmask.simulate._truth import finish_scene

LINE = np.array([[30.0, 100], [480, 380]])


def noise(seed=0, size=512):
    rng = np.random.default_rng(seed)
    return Canvas(rng.standard_normal((size, size), np.float32), 3.0, rng)


def finish(canvas, points=LINE):
    return finish_scene(canvas, LabelledFrame(canvas.image, [Label(points, 3.0, "satellite")]))


def mean_beside(image, label, offset):
    points = resample_line(label.points, 1)
    x, y = (points + offset * line_normals(points)).T
    return map_coordinates(image, [y, x], order=1, mode="nearest").mean()


@pytest.fixture(scope="module")
def scenes():
    return [simulated_scene(256, np.random.default_rng(seed)) for seed in range(150)]


def test_scenes_have_the_promised_form(scenes):
    for scene in scenes:
        assert scene.data.dtype == np.float32
        assert scene.data.shape == scene.hidden.shape == (256, 256)
        assert np.isfinite(scene.data[~scene.hidden]).all()
        assert all(is_inside(label.points, (256, 256)).all() for label in scene.trails)
        if scene.colour is not None:
            assert scene.colour.dtype == np.float32
            np.testing.assert_allclose(scene.colour.mean(axis=0), scene.data, rtol=1e-3, atol=0.01)
    assert {scene.colour is None for scene in scenes} == {True, False}
    assert {label.kind for scene in scenes for label in scene.trails} == {*KINDS, None}


def test_the_generator_decides_the_whole_scene(scenes):
    for seed in reversed(range(40)):
        again = simulated_scene(256, np.random.default_rng(seed))
        np.testing.assert_array_equal(again.data, scenes[seed].data)
        assert [label.width for label in again.trails] == [label.width for label in scenes[seed].trails]


def test_labels_stay_centred_on_their_light_through_resizing_and_transposing():
    mix = replace(PHOTO.trails, kinds=(1, 0, 0))
    camera = replace(PHOTO, trailed=0, developed=1, resized=1, trails=mix, sky={}, foreground={}, sensor={})
    asymmetries = []
    for seed in range(50):
        scene = simulate_camera(camera, 256, np.random.default_rng(seed))
        for label in scene.trails:
            offsets = np.array([-3, -0.5, 0, 0.5, 3]) * label.width
            far_left, left, centre, right, far_right = (mean_beside(scene.data, label, x) for x in offsets)
            asymmetries.append(abs(left - right) / abs(centre - (far_left + far_right) / 2))
    assert len(asymmetries) > 40
    assert np.median(asymmetries) < 0.1


def test_meteors_can_leave_the_frame_while_they_are_bright():
    mix = replace(PHOTO.trails, kinds=(0, 1, 0))
    cut = 0
    for seed in range(60):
        canvas = noise(seed, size=256).blank()
        truth = LabelledFrame(canvas.image)
        add_random_trail(canvas, truth, mix)
        inner = np.zeros(canvas.shape, bool)
        inner[1:-1, 1:-1] = True
        bright_at_edge = canvas.image[~inner].max() > 0.5 * canvas.image.max()
        cut += bright_at_edge and [label.kind for label in truth.trails] == ["meteor"]
    assert cut >= 5


def test_a_trail_that_left_no_light_is_ignored_even_if_it_crosses_a_star():
    kept = 0
    for seed in range(60):
        canvas = noise(seed)
        add_trail(canvas.image, [(120, 156), (120.1, 156)], peak=300)
        scene = finish(canvas)
        kept += len(scene.trails)
        assert scene.trails or scene.ignore
    assert kept < 10  # noise passes at times, since the faintest real trails must pass too


def test_a_trail_fainter_than_the_noise_is_kept():
    canvas = noise()
    add_trail(canvas.image, LINE, peak=0.35)
    assert len(finish(canvas).trails) == 1


def test_a_row_of_flashes_is_kept():
    canvas = noise()
    for flash in resample_line(LINE, 70):
        add_trail(canvas.image, [flash, flash + 0.1], peak=25)
    assert len(finish(canvas).trails) == 1


def test_a_label_ends_where_the_ground_begins():
    canvas = noise()
    add_trail(canvas.image, LINE, peak=5)
    canvas.cover((canvas.x + 0 * canvas.y >= 350).astype(np.float32), brightness=-10)
    (label,) = finish(canvas).trails
    np.testing.assert_allclose(label.points[:, 0], [30, 350], atol=2)


def test_a_saturated_trail_is_labelled_as_wide_as_it_looks():
    canvas = noise()
    add_trail(canvas.image, LINE, peak=5000)
    np.minimum(canvas.image, 100, out=canvas.image)
    (label,) = finish(canvas).trails
    assert label.width == pytest.approx((canvas.image > 50).sum() / line_length(LINE), rel=0.15)


def test_a_real_trail_keeps_its_label_in_every_view_and_the_frame_is_not_changed():
    colour = np.stack([noise(seed).image + 100 for seed in range(3)])
    add_trail(colour[0], LINE, peak=60)
    frame = LabelledFrame(colour.mean(axis=0), [Label(LINE, 3.0, "real")], colour=colour.copy())
    kept = 0
    for seed in range(60):
        scene = augmented_scene(frame, 256, np.random.default_rng(seed))
        image = np.nan_to_num(scene.data)
        for label in scene.trails:
            if label.kind == "real":
                kept += 1
                sides = [mean_beside(image, label, offset) for offset in (-2 * label.width, 2 * label.width)]
                assert mean_beside(image, label, 0) > np.mean(sides)
    assert kept > 20
    np.testing.assert_array_equal(frame.colour, colour)
    np.testing.assert_array_equal(frame.data, colour.mean(axis=0))
    assert len(frame.trails) == 1
    assert frame.ignore == []


def test_a_trail_is_lifted_off_its_sky():
    canvas = noise()
    canvas.image += 50 + 0.1 * canvas.x
    trail = np.zeros(canvas.shape)
    add_trail(trail, LINE, peak=30)
    canvas.image += trail
    light = _extract_trails(canvas, LabelledFrame(canvas.image, [Label(LINE, 3.0)])).data
    assert np.corrcoef(light.ravel(), trail.ravel())[0, 1] > 0.98
