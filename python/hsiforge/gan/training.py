"""The training loop, and its checkpoints."""

import dataclasses
import functools
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from hsiforge import runtime
from hsiforge.core import checks, storage
from hsiforge.core.arrays import ArrayLike
from hsiforge.core.progress import progress_bar
from hsiforge.core.scene import Scene, default_names
from hsiforge.gan import examples, files
from hsiforge.gan.default_preset import DefaultModel
from hsiforge.gan.generator import Generator
from hsiforge.gan.learning import atlas, texture
from hsiforge.gan.model import Model, Pixels, Schedule
from hsiforge.gan.paper_preset import PaperModel
from hsiforge.gan.stepping import Adam, Stepper
from hsiforge.ops.total_variation import total_variation

PRESETS = {"default": DefaultModel, "paper": PaperModel}
CHECKPOINT_SECONDS = 5.0


@runtime.isolated
def train(
    real: Scene,
    preset: str = "default",
    seed: int = 0,
    *,
    materials: int | None = None,
    endmembers: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    epochs: int | None = None,
    device: str | torch.device = "cpu",
    checkpoint: storage.PathLike | None = None,
    progress: bool = True,
) -> Generator:
    """Learns a real scene: how its materials vary, how they are arranged, and its noise.

    The truth is the scene's abundances, or failing those its endmembers. In their place, give one of
    `endmembers` [R, B]; `classes` [H, W], whole numbers with 0 for unlabelled pixels; or `materials`,
    how many to estimate. Abundances that had to be estimated are kept with the generator.
    With `checkpoint`, the state goes to that file every few seconds, and the same call resumes
    from it to the same result. The progress bar shows only on a terminal.
    """
    kind = PRESETS[checks.one_of("preset", preset, PRESETS)]
    schedule = kind.schedule
    if epochs is not None:
        schedule = dataclasses.replace(schedule, epochs=checks.integer("epochs", epochs, 1))
    seed = checks.seed(seed)
    random = torch.Generator(runtime.usable_device(device))
    real, estimated = examples.with_truth(real, materials, endmembers, classes, seed)
    pixels = Pixels.of(examples.sampled(real) if kind is DefaultModel else real)
    names = real.names or default_names(pixels.abundances.shape[1])
    pixels.check_presence(names)
    record = {"preset": preset, "seed": seed, **dataclasses.asdict(schedule)}

    with (
        repeatable(),
        torch.enable_grad(),
        progress_bar("Training", schedule.epochs, progress) as show,
    ):
        random.manual_seed(_epoch_seed(seed, 0))
        model = kind(pixels, random)
        trainer = Trainer(model, schedule)
        job = files.fingerprint(pixels._asdict(), json.dumps(record))
        path = None if checkpoint is None else Path(checkpoint).expanduser()
        done = trainer.resume(path, job) if path and path.exists() else 0
        saved_at = time.monotonic()
        for epoch in range(done + 1, schedule.epochs + 1):
            # Reseeding each epoch spares the checkpoint a generator state that depends on the device.
            random.manual_seed(_epoch_seed(seed, epoch))
            trainer.run_epoch(epoch)
            if path and (
                time.monotonic() - saved_at >= CHECKPOINT_SECONDS or epoch == schedule.epochs
            ):
                trainer.save(path, job, epoch)
                saved_at = time.monotonic()
            show(epoch)
        trainer.adopt_average()
        generator = Generator(
            **model.export(),
            names=names,
            wavelengths=None if real.wavelengths is None else real.wavelengths.clone(),
            abundances=examples.kept_abundances(real) if estimated else None,
            quantity=real.quantity,
            training=record,
        )
        if isinstance(model, DefaultModel):
            layout = atlas.fit(examples.known_abundances(real), torch.Generator().manual_seed(seed))
            generator = dataclasses.replace(
                texture.fit(generator, pixels, model.codes), layout=layout
            )
    return generator


def _epoch_seed(seed: int, epoch: int) -> int:
    return int(np.random.SeedSequence([seed, epoch]).generate_state(1)[0])


@contextmanager
def repeatable() -> Iterator[None]:
    """One thread and float32. The networks are too small to gain from more threads, and their
    number would change the result."""
    threads, dtype = torch.get_num_threads(), torch.get_default_dtype()
    torch.set_num_threads(1)
    torch.set_default_dtype(torch.float32)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
        torch.set_default_dtype(dtype)


def _step(
    model: Model, schedule: Schedule, optimisers: dict[str, Adam], averages: list[Tensor]
) -> None:
    with torch.no_grad():
        # The generator stands still through the critic's steps, so it runs once for them all.
        parts = (
            part.chunk(schedule.critic_steps, 1) for part in model.draw(schedule.critic_steps)[:3]
        )
        for real, fake, labels in zip(*parts, strict=True):
            model.critic.set_gradients(real, fake, labels, schedule.penalty, schedule.one_sided)
            optimisers["critic"].step()
    _, fake, labels, spectra, penalty = model.draw(1)
    if spectra is not None:
        penalty = schedule.total_variation * total_variation(spectra) + penalty
    # The critic's scores enter only through their slopes, which stand in for them here.
    scores = (fake * model.critic.slopes(fake.detach(), labels)).sum() / fake.shape[1]
    optimisers["generator"].zero_grad()
    (penalty - scores).backward()
    optimisers["generator"].step()
    for average, parameter in zip(averages, model.parameters, strict=True):
        average.lerp_(parameter.detach(), 1 - schedule.averaging)


class Trainer:
    def __init__(self, model: Model, schedule: Schedule) -> None:
        self.model, self.schedule = model, schedule
        self.averages = [parameter.detach().clone() for parameter in model.parameters]
        self.optimisers = {
            "critic": Adam([model.critic.parameters], schedule.betas),
            "generator": Adam(model.parameters, schedule.betas),
        }
        self._set_rates(1)
        step = functools.partial(_step, model, schedule, self.optimisers, self.averages)
        self.step = Stepper(step, list(self.optimisers.values()), model.random)

    def run_epoch(self, epoch: int) -> None:
        self._set_rates(1 - (epoch - 1) / self.schedule.epochs if self.schedule.decays else 1)
        for _ in range(self.model.steps_per_epoch):
            self.step()
        weights = torch.cat([parameter.detach().flatten() for parameter in self.model.parameters])
        if not weights.isfinite().all():
            raise ValueError(f"training diverged in epoch {epoch}; check the scene for fill values")

    def _set_rates(self, part: float) -> None:
        self.optimisers["critic"].set_rate(self.schedule.critic_rate * part)
        self.optimisers["generator"].set_rate(self.schedule.generator_rate * part)

    def adopt_average(self) -> None:
        for average, parameter in zip(self.averages, self.model.parameters, strict=True):
            parameter.detach().copy_(average)

    def _state(self) -> dict[str, Tensor]:
        state = {f"average.{index}": average for index, average in enumerate(self.averages)}
        for name, optimiser in self.optimisers.items():
            for index, parameter in enumerate(optimiser.param_groups[0]["params"]):
                parts = {"value": parameter.detach(), **optimiser.state[parameter]}
                state |= {f"{name}.{index}.{key}": part for key, part in parts.items()}
        return state

    def save(self, path: Path, job: str, epoch: int) -> None:
        with storage.replacing(path) as partial:
            partial.write_bytes(
                files.encode("checkpoint", self._state(), {"job": job, "epoch": epoch})
            )

    def resume(self, path: Path, job: str) -> int:
        """Takes the state from a checkpoint of the same job, and gives the epochs done."""
        saved, settings = files.decode("checkpoint", path.read_bytes(), str(path))
        if settings["job"] != job:
            raise ValueError(
                f"{path} is a checkpoint of other data or settings; delete it or name another"
            )
        self.step()  # the optimisers make their state on the first step
        for name, tensor in self._state().items():
            tensor.copy_(saved[name])
        return int(settings["epoch"])
