"""Blind unmixing by a convolutional autoencoder."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from hsiforge import runtime
from hsiforge.core import checks
from hsiforge.core.arrays import Array, ArrayLike
from hsiforge.core.progress import progress_bar
from hsiforge.unmix.abundances import nnls
from hsiforge.unmix.cloud import Cloud, leading
from hsiforge.unmix.result import Unmixing, unmixes_in_kind

_FILTERS, _DECODER_SIDE = 48, 11
_SLOPE, _DROPOUT = 0.02, 0.2
_FIRST_SPREAD, _EPSILON = 0.3, 1e-3


class _Network:
    """The weights are on the cube's bands, as published, but act on its components `axes` [K, B]."""

    def __init__(
        self, axes: Tensor, materials: int, sharpness: float, random: torch.Generator
    ) -> None:
        self.axes, self.sharpness, self.random = axes, sharpness, random
        bands = axes.shape[1]
        shapes = (_FILTERS, 3, 3, bands), (materials, _FILTERS)
        self.first, self.second, self.decoder = (
            torch.randn(shape, generator=random, dtype=axes.dtype, device=axes.device)
            * _FIRST_SPREAD
            for shape in (*shapes, (materials, _DECODER_SIDE, _DECODER_SIDE, bands))
        )
        self.norms = [
            [axes.new_ones(width), axes.new_zeros(width)] for width in (_FILTERS, materials)
        ]
        self.parameters = [self.first, self.second, self.decoder, *self.norms[0], *self.norms[1]]
        self.constrain()
        for parameter in self.parameters:
            parameter.requires_grad_()

    def encode(self, images: Tensor, dropout: bool) -> Tensor:
        """Abundances [n, R, h, w] of images [n, h, w, K]."""
        kernel = (self.first @ self.axes.T).permute(0, 3, 1, 2)
        hidden = functional.conv2d(images.permute(0, 3, 1, 2), kernel, padding=1)
        # Spatial dropout is a factor on each image's channel, so it can act on the next weights.
        weights = self.second * self._kept(len(images), _FILTERS, dropout)[:, None]
        gain, shift = self.norms[0]
        hidden = _NormalisedAndMixed.apply(hidden.flatten(2).mT, weights * gain)
        hidden = (hidden + weights @ shift[:, None]).unflatten(2, images.shape[1:3])
        factors = (
            self.sharpness * self._kept(len(images), len(self.second), dropout)[..., None, None]
        )
        hidden = functional.leaky_relu(hidden, _SLOPE)
        gain, shift = self.norms[1]
        hidden = functional.batch_norm(hidden, None, None, gain, shift, True, eps=_EPSILON)
        return (hidden * factors).softmax(1)

    def _kept(self, images: int, channels: int, dropout: bool) -> Tensor:
        ranks = torch.rand(
            images, channels, generator=self.random, dtype=self.axes.dtype, device=self.axes.device
        )
        return (ranks > _DROPOUT).to(ranks) / (1 - _DROPOUT) if dropout else torch.ones_like(ranks)

    def decode(self, shares: Tensor) -> Tensor:
        """The convolution, with zeros around the image. At this width, FFTs are the quicker way."""
        (height, width), margin = shares.shape[2:], _DECODER_SIDE // 2
        size = [
            max(_DECODER_SIDE, side + margin + -(side + margin) % 8) for side in (height, width)
        ]
        kernel = (self.decoder @ self.axes.T).permute(0, 3, 1, 2).flip(2, 3)
        maps, kernels = torch.fft.rfft2(shares, size), torch.fft.rfft2(kernel, size)
        made = _Products.apply(maps, kernels)
        return torch.fft.irfft2(made, size)[..., margin : margin + height, margin : margin + width]

    @torch.no_grad()
    def constrain(self) -> None:
        """The decoder's spectra stay non-negative, and near the components that the loss sees."""
        self.decoder.copy_(self.decoder @ self.axes.T @ self.axes).clamp_(min=0)


class _NormalisedAndMixed(torch.autograd.Function):
    """Leaky ReLU and batch normalisation of values [n, pixels, C], then weights [n, R, C], giving
    [n, R, pixels]. The normalisation goes into the weights, which spares most passes over the values."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, weights: Tensor) -> Tensor:
        values = functional.leaky_relu(values, _SLOPE)
        mean, variance = torch.batch_norm_update_stats(values.flatten(0, 1), None, None, 0)
        inverse = (variance + _EPSILON).rsqrt()
        ctx.save_for_backward(values, weights, mean, inverse)
        scaled = weights * inverse
        return torch.baddbmm(scaled @ -mean[:, None], scaled, values.mT)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, Tensor]:
        values, weights, mean, inverse = ctx.saved_tensors
        sums, count = upstream.sum(2, keepdim=True), values.shape[0] * values.shape[1]
        of_weights = (upstream @ values - sums * mean) * inverse
        tilt = (weights * of_weights).sum((0, 1)) * inverse.square() / -count
        level = (weights * sums).sum((0, 1)) * inverse / -count - mean * tilt
        slopes = torch.addcmul(level, values, tilt).baddbmm_(upstream.mT, weights * inverse)
        return torch.ops.aten.leaky_relu_backward(slopes, values, _SLOPE, True), of_weights


class _Products(torch.autograd.Function):
    """The sum over R of transformed maps [n, R, ...] times kernels [R, K, ...], which is never held
    term by term."""

    @staticmethod
    def forward(ctx: Any, maps: Tensor, kernels: Tensor) -> Tensor:
        ctx.save_for_backward(maps, kernels)
        return _summed_products(maps, kernels)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, Tensor]:
        maps, kernels = (each.conj_physical().transpose(0, 1) for each in ctx.saved_tensors)
        return _summed_products(upstream, kernels), _summed_products(maps, upstream)


def _summed_products(left: Tensor, right: Tensor) -> Tensor:
    """The matrix product over the first two axes."""
    total = left[:, :1] * right[0]
    for inner in range(1, len(right)):
        total.addcmul_(left[:, inner, None], right[inner])
    return total


@contextmanager
def _repeatable_convolutions() -> Iterator[None]:
    """Left to itself, cuDNN picks its algorithms by timing them, and some add in any order."""
    cudnn = torch.backends.cudnn
    before = cudnn.benchmark, cudnn.deterministic
    cudnn.benchmark, cudnn.deterministic = False, True
    try:
        yield
    finally:
        cudnn.benchmark, cudnn.deterministic = before


@unmixes_in_kind
@runtime.isolated
@_repeatable_convolutions()
def cnnaeu(
    cube: ArrayLike,
    materials: int,
    seed: int = 0,
    mask: ArrayLike | None = None,
    *,
    epochs: int = 320,
    patches: int = 250,
    patch_size: int = 40,
    batch: int = 15,
    rate: float = 3e-4,
    sharpness: float = 3.0,
    components: int | None = None,
    progress: bool = True,
) -> Unmixing[Array]:
    """CNNAEU (Palsson, Ulfarsson and Sveinsson 2021) on a cube [H, W, B].

    The network sees the cube's leading `components`: by default 16, or twice the materials if that
    is more. With one for each band it is the published network, and many times slower. Its loss is
    the spectral angle, so the endmembers are scaled afterwards to fit the cube. Pixels with a NaN,
    or False in `mask`, give NaN. `rate` is RMSprop's, and `sharpness` multiplies what goes into the
    softmax.
    """
    for name, value in {"epochs": epochs, "patches": patches, "batch": batch}.items():
        checks.integer(name, value, 1, 10**6)
    checks.number("rate", rate, 0, 1), checks.number("sharpness", sharpness, 0, 1e3)
    cloud = Cloud(cube, materials, mask)
    if len(cloud.blocks.pixels) != 2:
        raise ValueError("cnnaeu needs an image: the cube must be [height, width, bands]")
    (height, width), bands = cloud.blocks.pixels, cloud.blocks.bands
    usual = min(bands, max(16, 2 * materials))
    kept = checks.integer("components", usual if components is None else components, 2, bands)
    axes, device = leading(cloud.products)[1][:kept], cloud.blocks.device
    peak = max(float(block.abs().max()) for block in cloud.spectra() if len(block))
    scores = cloud.scores(axes).T / peak
    image = torch.zeros(height * width, kept, dtype=torch.float32, device=device)
    image[cloud.usable] = scores.float()
    image = image.view(height, width, kept)

    random = torch.Generator(device).manual_seed(checks.seed(seed))
    network = _Network(axes.float(), materials, sharpness, random)
    samples = _patches(image, patches, checks.integer("patch_size", patch_size, 2), random)
    with torch.enable_grad():
        _train(network, samples, epochs, batch, rate, progress)

    with torch.no_grad():
        shares = network.encode(image[None], dropout=False)
        shares = shares[0].flatten(1).T[cloud.usable].double()
        spectra = network.decoder.mean((1, 2)).double()
    brightness = _brightness(shares, spectra @ axes.T, scores)
    return Unmixing(cloud.answer(spectra * brightness[:, None] * peak), cloud.maps(shares))


def _patches(image: Tensor, count: int, side: int, random: torch.Generator) -> Tensor:
    """[count, h, w, K], at random places."""
    height, width = (min(side, whole) for whole in image.shape[:2])
    tops, lefts = (
        torch.randint(whole - part + 1, (count,), generator=random, device=image.device).tolist()
        for whole, part in zip(image.shape, (height, width), strict=False)
    )
    return torch.stack(
        [image[y : y + height, x : x + width] for y, x in zip(tops, lefts, strict=True)]
    )


def _train(
    network: _Network, samples: Tensor, epochs: int, batch: int, rate: float, progress: bool
) -> None:
    optimiser = torch.optim.RMSprop(network.parameters, rate, alpha=0.9, eps=1e-7, foreach=True)
    # Zero where a pixel is left out.
    directions = functional.normalize(samples, dim=-1).permute(0, 3, 1, 2).contiguous()
    with progress_bar("Training CNNAEU", epochs, progress) as show:
        for epoch in range(epochs):
            order = torch.randperm(len(samples), generator=network.random, device=samples.device)
            for chosen in order.split(batch):
                made = network.decode(network.encode(samples[chosen], dropout=True))
                optimiser.zero_grad()
                made.backward(_slope_of_mean_angle(made.detach(), directions[chosen]))
                optimiser.step()
                network.constrain()
            show(epoch + 1)


def _slope_of_mean_angle(made: Tensor, directions: Tensor) -> Tensor:
    """With respect to images [n, K, h, w], of their angles to unit vectors."""
    inverse = made.square().sum(1, keepdim=True).clamp_(min=1e-20).rsqrt_()
    cosines = (made * directions).sum(1, keepdim=True).mul_(inverse)
    weights = (1 - cosines.square()).clamp_(min=2e-7).rsqrt_().mul_(inverse / -inverse.numel())
    return torch.addcmul(directions, made, cosines * inverse, value=-1).mul_(weights)


def _brightness(shares: Tensor, spectra: Tensor, scores: Tensor) -> Tensor:
    """The factor on each spectrum [R, K] with which the abundances best give the pixels [N, K]."""
    gram = (shares.T @ shares) * (spectra @ spectra.T)
    wanted = ((shares.T @ scores) * spectra).sum(1)
    sizes, axes = leading(gram)
    roots = sizes.clamp(min=1e-14 * float(sizes[0])).sqrt()
    factors = nnls(axes @ wanted / roots, axes.T * roots)
    # One that the fit does without must keep its shape, so it takes the others' mean.
    return factors.where(factors > 0, factors.sum() / (factors > 0).sum().clamp(min=1))
