"""The pieces of the search for movers, each against a slow and obvious version."""

import numpy as np
import pytest
from astropy.nddata import NoOverlapError
from astropy.nddata import overlap_slices as astropy_overlap_slices

from trailmask.movers.measure import Efficiency, fit_efficiency
from trailmask.movers.prepare import overlap_slices
from trailmask.movers.prepare._psf import render_psf
from trailmask.movers.search._shift_stack import cap_snr, shift_and_stack


@pytest.mark.parametrize("frames", [3, 10, 23])
def test_search_agrees_with_a_plain_shift_and_add(frames):
    rng = np.random.default_rng(frames)
    shape = (frames, 40, 300)
    phi = rng.uniform(0.5, 2, size=shape).astype(np.float32)
    phi[rng.random(shape) < 0.1] = 0
    psi = (np.sqrt(phi) * rng.standard_t(df=4, size=shape)).astype(np.float32)
    margin = 9
    shifts = rng.integers(-margin, margin + 1, size=(30, frames, 2))
    retained = rng.uniform(0.5, 1, size=30)
    window = np.s_[5:40, 2:290]
    snr, velocity_index = shift_and_stack(psi, phi, shifts, retained, window)

    def shift(image, x, y):
        padded = np.roll(np.pad(image, margin), (-y, -x), axis=(0, 1))
        return padded[margin:-margin, margin:-margin][window]

    capped = [cap_snr(*pair) for pair in zip(psi, phi)]
    expected = []
    for frame_shifts, fraction in zip(shifts, retained):
        psi_sum = sum(shift(image, x, y) for image, (x, y) in zip(capped, frame_shifts))
        phi_sum = sum(shift(image, x, y) for image, (x, y) in zip(phi, frame_shifts))
        expected.append(psi_sum / np.sqrt(phi_sum * fraction + 1e-20))
    np.testing.assert_allclose(snr, np.max(expected, axis=0).clip(min=0), atol=0.02)
    assert np.mean(velocity_index == np.argmax(expected, axis=0)) > 0.99


def test_a_rendered_mover_is_its_psf_integrated_along_its_smear():
    def gaussian(x, y):
        return np.exp(-(x * x + y * y) / 4.5) / (4.5 * np.pi)

    steps = np.arange(-8, 9)
    psfs = gaussian(steps, steps[:, None])[None]
    (stamp,), (corner,) = render_psf(psfs, positions=np.array([[20.3, -7.6]]), smears=np.array([[5, -2]]))
    y, x = np.indices(stamp.shape) + corner[::-1, None, None]
    times = (np.arange(200) + 0.5) / 200 - 0.5
    expected = np.mean([gaussian(x - 20.3 - 5 * time, y + 7.6 + 2 * time) for time in times], axis=0)
    np.testing.assert_allclose(stamp, expected, atol=2e-5)


def test_stamps_overlap_an_image_as_astropy_says():
    image = np.arange(12 * 9).reshape(12, 9)
    stamp = np.arange(5 * 7).reshape(5, 7)
    for x, y in np.random.default_rng(0).integers(-9, 15, size=(200, 2)):
        in_image, in_stamp = overlap_slices(np.array([x, y]), stamp.shape, image.shape)
        try:
            expected = astropy_overlap_slices(image.shape, stamp.shape, position=(y + 2, x + 3))
        except NoOverlapError:
            assert image[in_image].size == stamp[in_stamp].size == 0
        else:
            assert image[in_image].ravel().tolist() == image[expected[0]].ravel().tolist()
            assert stamp[in_stamp].ravel().tolist() == stamp[expected[1]].ravel().tolist()


def test_the_efficiency_fit_recovers_its_curve():
    rng = np.random.default_rng(0)
    truth = Efficiency(top=0.94, curvature=4e-3, bright=22, limit=26.2, width=0.16, implants=0)
    magnitudes = rng.uniform(22, 27.5, size=5000)
    curve = fit_efficiency(magnitudes, found=rng.random(5000) < truth(magnitudes))
    assert (curve.top, curve.limit, curve.width) == pytest.approx((0.94, 26.2, 0.16), abs=0.04)
    assert fit_efficiency(magnitudes, found=np.ones(5000, bool)) is None
