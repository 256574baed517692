"""Splits what the mean spectra leave of a real scene into principal components and sensor noise."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from hsiforge.gan.parts import Noise
from hsiforge.ops.components import COMPONENTS

_MOST_PIXELS = 20_000  # from which the noise's levels are fitted
_ROUNDS = 12
_MARGIN = 1.1
_WILD = 25.0  # times its variance, beyond which a value counts no more


class Residuals(NamedTuple):
    axes: Tensor  # [COMPONENTS, B]; zero past the number that the scene can bear
    scores: Tensor  # [P, COMPONENTS]
    log_gain: Tensor  # [P]: how much noisier than the levels a pixel seems
    signal: Tensor  # [P, B]: the spectra without their noise outside the axes
    floor: Tensor  # [B], of the noise's variance
    photon: Tensor  # [B]: more variance for each unit of signal

    def noise(self) -> Noise:
        return Noise(self.floor.sqrt().float(), self.photon.float())

    def noise_covariance(self, weights: Tensor, rows: Tensor) -> Tensor:
        """[K, COMPONENTS + 1, COMPONENTS + 1]: what noise adds to the scores and the log gain, for K
        sets of weights [K, n] on some pixels that each sum to 1."""
        gained = weights * (2 * self.log_gain[rows]).exp()
        variance = gained.sum(1, True) * self.floor + gained @ self.signal[rows] * self.photon
        covariance = pad(self.axes * variance[:, None] @ self.axes.T, (0, 1, 0, 1))
        left = variance * (1 - self.axes.square().sum(0))
        covariance[:, -1, -1] = 0.5 * left.square().sum(1) / left.sum(1).square().clamp(min=1e-300)
        return covariance


def principal_axes(values: Tensor, weights: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The leading axes [count, B] of values about zero, and the standard deviation along each."""
    variances, axes = torch.linalg.eigh(values.T @ (values * (weights / weights.sum())[:, None]))
    axes, spread = axes.T.flip(0)[:count], variances.flip(0)[:count].clamp(min=0).sqrt()
    axes *= axes.sum(1, keepdim=True).ge(0) * 2 - 1
    missing = count - len(axes)  # with very few bands
    return pad(axes, (0, 0, 0, missing)), pad(spread, (0, missing))


def fit(spectra: Tensor, expected: Tensor) -> Residuals:
    """For real spectra [P, B] and their mixtures of mean spectra."""
    pixels, bands = spectra.shape
    residuals = spectra - expected
    axes = principal_axes(residuals, spectra.new_ones(pixels), COMPONENTS)[0]
    # Some directions must be left for the noise to show in.
    axes[min(math.ceil(2 * bands / 3), max(1, pixels // 4)) :] = 0
    some = slice(None, None, -(-pixels // _MOST_PIXELS))
    start = _unexplained_by_other_bands(residuals[some])
    plain = _only_noise(_split(spectra[some], residuals[some], axes, start))
    # Where they are few, they hold noise that neighbouring bands share, which only the modes can give.
    if 2 * plain.sum() > axes.any(1).sum():
        axes[plain] = 0
    return _split(spectra, residuals, axes, start)


def _split(spectra: Tensor, residuals: Tensor, axes: Tensor, start: Tensor | None) -> Residuals:
    scores, some = residuals @ axes.T, slice(None, None, -(-len(spectra) // _MOST_PIXELS))
    rest = torch.addmm(residuals, scores, axes, alpha=-1)
    signal, squares = (spectra - rest).clamp_(min=0), rest.square_()
    tiny = 1e-14 * float(spectra[some].square().mean()) + 1e-100
    leaks = (torch.eye(axes.shape[1], dtype=axes.dtype) - axes.T @ axes).square()
    start = squares.mean(0) if start is None else start
    floor, photon = _levels(squares[some], signal[some], leaks, start + tiny)
    left = leaks.sum(1)
    ratios = (squares.sum(1) + tiny) / (floor @ left + signal @ (photon * left) + tiny)
    return Residuals(axes, scores, (0.5 * ratios.log()).clamp(-3, 3), signal, floor, photon)


def _only_noise(found: Residuals) -> Tensor:
    """Which components are as large and as Gaussian as noise alone would make them."""
    pixels, bands = found.signal.shape
    variances = (found.floor + found.photon * found.signal) @ found.axes.square().T
    squares = found.scores.square() / (variances + 1e-300)
    sizes = squares.mean(0)
    kurtosis = squares.square().mean(0) / sizes.square().clamp(min=1e-300) - 3
    # The largest variance that chance gives a component (Marchenko and Pastur), and a little more.
    edge = _MARGIN * (1 + math.sqrt(bands / pixels)) ** 2
    return (sizes < edge) & (kurtosis.abs() < 0.5 + 4 * math.sqrt(24 / pixels))


def _unexplained_by_other_bands(residuals: Tensor) -> Tensor | None:
    """Each band's variance about its regression on the others, if there are pixels enough for one."""
    pixels, bands = residuals.shape
    if pixels < 2 * bands or bands < 3:
        return None
    covariance = residuals.T @ residuals / (pixels - bands)
    covariance.diagonal().add_(1e-12 * covariance.trace() + 1e-100)
    return 1 / torch.linalg.inv(covariance).diagonal()


def _levels(squares: Tensor, signal: Tensor, leaks: Tensor, start: Tensor) -> tuple[Tensor, Tensor]:
    """The floor and photon terms whose noise, of which `leaks` [B, B] takes each band's variance to the
    others, explains the squared remainders [P, B]."""
    floor, photon = (
        start / 2,
        start / 2 / signal.mean(0).clamp(min=1e-3 * float(signal.mean()) + 1e-30),
    )
    # A band that the axes took whole shows nothing of its noise, and keeps its start.
    seen = leaks.diagonal().sqrt()
    for _ in range(_ROUNDS):
        variance = floor + photon * signal
        predicted = variance @ leaks + 1e-300
        gains = (squares.sum(1, True) / predicted.sum(1, True)).clamp(0.2, 5)
        ratios = (squares / (predicted * gains / gains.mean())).clamp_(max=_WILD)
        floors = floor / variance
        floor, photon = (
            level * (((ratios * part).sum(0) + 1e-9) / (part.sum(0) + 1e-9)).clamp(0.2, 5) ** seen
            for level, part in ((floor, floors), (photon, 1 - floors))
        )
    return floor, photon
