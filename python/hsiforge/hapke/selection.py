"""Keeps, of the spectra that least squares put in a pixel, those that its noise does not explain."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.ops.memory import new_output
from hsiforge.unmix.abundances import fcls

_RIDGE = 1e-13  # of the Gram matrix's size: equal spectra then have huge errors, and not NaN
_LEAST_INDEPENDENT = 4  # values that a residual is taken to hold, however smooth it is
_CPU_PIXELS, _GPU_PIXELS = 1 << 10, 1 << 15  # whose members' matrices are held at once
_FIRST_CANDIDATES = 12
_TRACE = 0.02  # a share that a spectrum must reach somewhere, however low the noise
_LEAST_TO_WEIGH = 32  # pixels that tell each band's noise
_RARE = 0.005  # the part of an image's pixels that its shared spectra may fail to explain
_LEAST_GAIN = 2  # in variances for each pixel, where a spectrum that is not there gains 1 at most


class Members(NamedTuple):
    """Each pixel's K spectra, of which only the `present` ones count."""

    rows: Tensor  # [n, K], in the library
    present: Tensor  # [n, K]
    shares: Tensor  # [n, K]
    spread: Tensor  # [n, K, K]: the shares' covariance under noise of variance 1
    misfit: Tensor  # [n]: the residual's sum of squares


def members_of(
    albedos: Tensor,
    shares: Tensor,
    library: Tensor,
    gram: Tensor,
    significance: float | None,
    most: int,
) -> Iterator[tuple[Members, Tensor]]:
    """Part by part, of pixels [n, B] with their least-squares shares [n, N], and the variance of
    their noise. Without a `significance`, every spectrum is a member."""
    residuals = _residuals(albedos, shares, library)
    misfit, variance = _noise_of(residuals, (shares > 0).sum(1))
    if not len(shares):  # an empty part still gives the result its shape
        spread = shares.new_empty(0, 1, 1)
        yield Members(spread[:, 0].long(), spread[:, 0] > 0, spread[:, 0], spread, misfit), variance
        return
    if significance is None:
        yield _all_members(shares, library, gram, residuals, misfit), variance
        return
    step = _CPU_PIXELS if shares.is_cpu else _GPU_PIXELS
    for own, left, noise in zip(*(t.split(step) for t in (shares, misfit, variance)), strict=True):
        members = _significant_members(own, gram, left, significance * noise.sqrt(), most)
        # A limit on their number can leave far more than the noise.
        yield members, noise * (members.misfit / left).where(left > 0, 1)


def shared_rows(sample: Tensor, library: Tensor, significance: float) -> list[int]:
    """The few spectra that explain an image's pixels [n, B] as well as each pixel's own choice does.

    Noise makes one pixel mistake a spectrum for a like one, but not all pixels for the same one.
    """
    sample, count = sample.double(), len(library)
    if len(sample) >= _LEAST_TO_WEIGH:
        # In albedo, dark bands are far noisier, and a spectrum that fits their noise would seem real.
        noise = _residuals(sample, fcls(sample, library), library).square().mean(0).sqrt()
        noise = noise.clamp(min=max(0.2 * float(noise.median()), 1e-7))
        sample, library = (each * (noise.min() / noise) for each in (sample, library))
    parts = list(
        members_of(sample, fcls(sample, library), library, gram_of(library), significance, count)
    )
    shares = torch.cat(
        [m.shares.new_zeros(len(m.rows), count).scatter_(1, m.rows, m.shares) for m, _ in parts]
    )
    own, variance = (
        torch.cat(each) for each in zip(*((m.misfit, v) for m, v in parts), strict=True)
    )
    floor = sample.shape[1] * torch.finfo(torch.float32).eps ** 2  # so that rounding is no signal

    def excess(rows: list[int]) -> Tensor:
        left = _residuals(sample, fcls(sample, library[rows]), library[rows])
        return (left.square().sum(1) - own) / variance.nan_to_num(0).clamp(min=floor)

    limit, allowed = 2 * significance**2 + 8, _RARE * len(sample)
    votes = shares.sum(0)
    rows = votes.topk(min(_FIRST_CANDIDATES, int((votes > 0).sum()))).indices.tolist()
    while len(rows) < checks.MAX_MATERIALS and (poor := excess(rows) > limit).sum() > allowed:
        votes = shares[poor].sum(0)
        votes[rows] = 0
        if votes.max() <= 0:
            break
        rows.append(int(votes.argmax()))
    while len(rows) > 1:
        now, without = (
            excess(rows),
            torch.stack([excess([r for r in rows if r != row]) for row in rows]),
        )
        loss = (without - now).mean(1)
        can_go = (loss < _LEAST_GAIN) & (((without > limit) & (now <= limit)).sum(1) <= allowed)
        if not can_go.any():
            break
        del rows[int(loss.where(can_go, torch.inf).argmin())]
    largest = fcls(sample, library[rows]).amax(0).tolist()
    return sorted(row for row, share in zip(rows, largest, strict=True) if share >= _TRACE)


def spread_evenly(places: Tensor, most: int) -> Tensor:
    """At most so many of those, one from each equal run. Even steps could all fall in one column."""
    if len(places) <= most:
        return places
    runs = torch.arange(most, dtype=torch.float64, device=places.device)
    return places[((runs + runs * (5**0.5 - 1) / 2 % 1) * len(places) / most).long()]


def gram_of(library: Tensor) -> Tensor:
    """Where shares sum to 1 the mean spectrum can go, and a constant then makes it definite."""
    centred = library - library.mean(0)
    gram = centred @ centred.T
    size = gram.diagonal().mean().clamp(min=1e-12)
    gram.diagonal().add_(_RIDGE * size)
    return gram.add_(size)


def _residuals(albedos: Tensor, shares: Tensor, library: Tensor) -> Tensor:
    mixing = shares.to(albedos.dtype), library.to(albedos.dtype)
    return torch.addmm(albedos, *mixing, alpha=-1, out=new_output(albedos, albedos.shape))


def _noise_of(residuals: Tensor, used: Tensor) -> tuple[Tensor, Tensor]:
    """The sums of squares of residuals [n, B] that so many spectra left, and the variance of the
    white noise that would disturb the shares as much.

    What a model misses is smooth, and moves smooth spectra's shares far more than its size suggests.
    So the variance is that of an autoregression of order 1 at low frequencies.
    """
    bands = residuals.shape[1]
    squares = torch.linalg.vector_norm(residuals, dim=1).double().square()
    products = new_output(residuals, residuals.shape)[:, 1:]
    lagged = torch.mul(residuals[:, 1:], residuals[:, :-1], out=products).sum(1)
    correlation = (lagged / squares.clamp(min=1e-300)).clamp(0, 1)
    gain = ((1 + correlation) / (1 - correlation)).clamp(max=max(1, bands / _LEAST_INDEPENDENT))
    freedom = bands + 1 - used
    return squares, (gain * squares / freedom).where(freedom > 0, torch.nan)


def _all_members(
    shares: Tensor, library: Tensor, gram: Tensor, residuals: Tensor, misfit: Tensor
) -> Members:
    """Of a small library, where a share of 0 has an error too. Each band counts with its own
    residual, since dark ones are noisier in albedo: White's sandwich estimate."""
    count, bands = library.shape
    rows = torch.arange(count, device=gram.device).expand(shares.shape)
    present = torch.ones_like(rows, dtype=torch.bool)
    pulls = _spread(gram[None], present.new_ones(1, count))[0] @ (library - library.mean(0))
    pairs = (pulls[:, None] * pulls).view(-1, bands).to(residuals.dtype)
    spread = (residuals.square_() @ pairs.T) * (bands / misfit.clamp(min=1e-300))[:, None]
    return Members(rows, present, shares, spread.view(-1, count, count), misfit)


def _significant_members(
    shares: Tensor, gram: Tensor, misfit: Tensor, least: Tensor, most: int
) -> Members:
    """Backward elimination from the shares [n, N]: the weakest spectrum goes while its share is
    below `least` [n] times its spread, or more than `most` are left. The others are fitted anew."""
    shares, rows = shares.nan_to_num().topk(max(1, int((shares > 0).sum(1).max())))
    present = shares > 0
    spread = _spread(gram[rows[:, :, None], rows[:, None]], present)
    pixels = torch.arange(len(rows), device=rows.device)
    for _ in range(rows.shape[1] - 1):
        variances = spread.diagonal(dim1=1, dim2=2).clamp(min=1e-300)
        score, weakest = (shares / variances.sqrt()).where(present, torch.inf).min(1)
        count = present.sum(1)
        goes = (count > 1) & ((score < least) | (score < 0) | (count > most))
        if not goes.any():
            break
        # Holding one share at 0 is one more linear constraint: a change of rank 1.
        column, share = spread[pixels, weakest], shares[pixels, weakest]
        gain = (1 / variances[pixels, weakest]).where(goes, 0)
        shares = shares - column * (share * gain)[:, None]
        spread.addcmul_(column[:, :, None], (column * gain[:, None])[:, None], value=-1)
        misfit = misfit + share * share * gain
        present[pixels, weakest] &= ~goes
    return Members(rows, present, shares.where(present, 0), spread, misfit)


def _spread(grams: Tensor, present: Tensor) -> Tensor:
    both = present[:, :, None] & present[:, None]
    identity = torch.eye(grams.shape[-1], dtype=grams.dtype, device=grams.device)
    inverse = torch.linalg.inv_ex(grams.where(both, identity)).inverse.where(both, 0)
    sums = inverse.sum(-1)
    return inverse.addcmul_(
        sums[:, :, None], (sums / sums.sum(-1, keepdim=True))[:, None], value=-1
    )
