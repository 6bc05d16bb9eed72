"""The two kinds of curve in a trail's model: one across the track, and smooth ones along it."""

from __future__ import annotations

import numpy as np
from scipy import interpolate, linalg

_TABLE_SIZE = 4096  # bins across a trail; so narrow that a pixel can take the value of its bin
_KNOT_SPACING = 0.2  # in asinh(distance / core), which is a sixth of the FWHM at the centre
_NODE_SPACING = 4.0  # pixels along the track
_SMOOTHINGS = 10.0 ** np.arange(9, -1, -1)  # from a straight line to a curve that turns in 4 nodes
_FOLDS = 3  # of the cross-validation
_FOLD_NODES = 3  # are left out together, so that a faint star can't be predicted from its own wings
_POSTERIOR_DRAWS = 48  # give a standard error to 10%


class CrossSection:
    """A trail's profile across its track: a cubic spline, tabulated in narrow bins for speed.

    Parameters
    ----------
    half_width : float
        The distance from the centre line beyond which the profile is zero, in pixels.
    fwhm : float
        The trail's approximate width, in pixels. The knots are close within it, and wide in the wings.

    Attributes
    ----------
    profile, slope : `~numpy.ndarray`
        After `fit`, the value in each bin, and its change per pixel.
    """

    def __init__(self, half_width: float, fwhm: float) -> None:
        self._half_width = half_width
        core = 0.8 * fwhm
        end = np.arcsinh(half_width / core)
        knots = core * np.sinh(np.linspace(-end, end, 2 * int(end / _KNOT_SPACING) + 3))
        knots = np.pad(knots, 3, mode="edge")
        centres = ((np.arange(_TABLE_SIZE) + 0.5) * 2 / _TABLE_SIZE - 1) * half_width
        basis = interpolate.BSpline.design_matrix(centres, knots, k=3).toarray()
        # One more bin at each end takes all that lies beyond the half-width.
        self._basis = np.pad(basis, ((1, 1), (0, 0)))
        self.bin_width = 2 * half_width / _TABLE_SIZE

    def find_bins(self, across: np.ndarray) -> np.ndarray:
        """Return the bin of each signed distance from the centre line, in pixels."""
        bins = (across + self._half_width) / self.bin_width + 1
        return bins.clip(0, _TABLE_SIZE + 1).astype(np.intp)

    def fit(self, bins: np.ndarray, values: np.ndarray, amplitude: np.ndarray, weights: np.ndarray) -> None:
        """Fit ``values = amplitude * profile[bins]``. Each has a value per pixel; weights are 1 / σ²."""
        weighted = weights * amplitude
        bin_weights = np.bincount(bins, weighted * amplitude, minlength=len(self._basis))
        bin_sums = np.bincount(bins, weighted * values, minlength=len(self._basis))
        normal = (self._basis.T * bin_weights) @ self._basis
        # A trail along a row samples few distances, and a little smoothing bridges the rest.
        curvature = np.diff(np.eye(len(normal)), n=2, axis=0)
        penalty = 1e-6 * np.trace(normal) / len(normal) * curvature.T @ curvature
        self._covariance = np.linalg.pinv(normal + penalty, hermitian=True)
        profile = self._basis @ (self._covariance @ (bin_sums @ self._basis))
        self.profile = profile.astype(np.float32)
        self.slope = np.pad(np.gradient(profile[1:-1], self.bin_width), 1).astype(np.float32)

    def estimate_variance(self) -> np.ndarray:
        """Return the variance of the fitted profile in each bin."""
        return np.sum(self._basis @ self._covariance * self._basis, axis=1).clip(min=0).astype(np.float32)


class TrackNodes:
    """Evenly spaced nodes along a track, for pixels at the given distances along it."""

    def __init__(self, along: np.ndarray) -> None:
        position = (along - along.min()) / _NODE_SPACING
        self.nearest = np.rint(position).astype(np.intp)
        self.count = max(self.nearest.max() + 1, 5)
        self._previous = position.astype(np.intp)
        self._fraction = (position - self._previous).astype(np.float32)

    def interpolate(self, curve: np.ndarray) -> np.ndarray:
        """Return the value at each pixel of a curve that is given at the nodes."""
        curve = curve.astype(np.float32)
        steps = np.diff(curve, append=curve[-1])
        return curve[self._previous] + self._fraction * steps[self._previous]


class TrackSmoother:
    """A smooth curve along a track, as stiff as best predicts the stretches that are left out of it.

    This is Whittaker's smoother (Eilers 2003, Analytical Chemistry 75, 3631), with block cross-validation.
    """

    def __init__(self, nodes: TrackNodes) -> None:
        self._nodes = nodes
        # The squared second difference, as the upper diagonals of a symmetric matrix.
        diagonals = [0, 0, 1], [0, -2, -2], [1, 4, 1]
        self._penalty = np.array([np.convolve(np.ones(nodes.count - 2), taps) for taps in diagonals])
        fold_numbers = np.arange(nodes.count) // _FOLD_NODES % _FOLDS
        self._folds = fold_numbers == np.arange(_FOLDS)[:, None]
        self._candidates = _SMOOTHINGS

    def fit(self, values: np.ndarray, template: np.ndarray | float, weights: np.ndarray) -> np.ndarray:
        """Fit ``values = curve * template``, and return the curve.

        The arguments and the result have a value per pixel. Weights are 1 / variance.
        """
        weighted = weights * template
        node_weights = np.bincount(self._nodes.nearest, weighted * template, minlength=self._nodes.count)
        node_sums = np.bincount(self._nodes.nearest, weighted * values, minlength=self._nodes.count)
        self._mean_weight = node_weights.mean() or 1.0
        self._weights = node_weights / self._mean_weight
        self._sums = node_sums / self._mean_weight
        self._smoothing = self._choose_smoothing()
        # The next fit is of nearly the same values, and need only try the neighbouring smoothings.
        self._candidates = _SMOOTHINGS[np.abs(np.log10(_SMOOTHINGS / self._smoothing)) < 2.5]
        curve = linalg.solveh_banded(self._build_matrix(self._smoothing, self._weights), self._sums)
        return self._nodes.interpolate(curve)

    def estimate_variance(self) -> np.ndarray:
        """Return the variance of the last curve at each pixel. It grows where the curve bridges a gap.

        The penalty is read as a prior (Wahba 1983, J. R. Stat. Soc. B 45, 133). Draws from the posterior
        take linear time, which the inverse of the matrix would not.
        """
        root = linalg.cholesky_banded(self._build_matrix(self._smoothing, self._weights))
        white = np.random.default_rng(seed=0).standard_normal((self._nodes.count, _POSTERIOR_DRAWS))
        draws = linalg.solve_banded((0, 2), root, white)
        return self._nodes.interpolate(np.mean(draws**2, axis=1) / self._mean_weight)

    def _build_matrix(self, smoothing: np.ndarray | float, weights: np.ndarray) -> np.ndarray:
        """The upper diagonals of the normal equations. Leading axes give the blocks of one large matrix."""
        # The small terms keep it positive definite where there are no data.
        diagonal = weights + 1e-6 + 1e-14 * smoothing
        matrix = np.empty((len(self._penalty), *diagonal.shape))
        for row, penalty in zip(matrix, self._penalty):
            row[:] = smoothing * penalty
        matrix[-1] += diagonal
        return matrix.reshape(len(matrix), -1)

    def _choose_smoothing(self) -> float:
        """The candidate that best predicts each fold from the others."""
        # One call solves for every candidate and fold, since scipy's overhead exceeds a solution's cost.
        shape = len(self._candidates), *self._folds.shape
        matrix = self._build_matrix(self._candidates[:, None, None], self._weights * ~self._folds)
        sums = np.broadcast_to(self._sums * ~self._folds, shape)
        curves = linalg.solveh_banded(matrix, sums.ravel(), check_finite=False).reshape(shape)
        predicted = np.sum(curves * self._folds, axis=1)
        chi_squared = predicted**2 @ self._weights - 2 * predicted @ self._sums  # less a constant
        return self._candidates[chi_squared.argmin()]
