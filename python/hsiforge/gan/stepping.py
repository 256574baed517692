"""Takes a training step many times. Its ops are tiny, so on a GPU it goes as one CUDA graph."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

_REHEARSALS = 3  # steps that make the optimisers' state and load the kernels before a capture


class Adam(torch.optim.Adam):
    """Fused, and with a rate that a graph reads anew at each replay."""

    def __init__(self, parameters: Sequence[Tensor], betas: tuple[float, float]) -> None:
        rate = parameters[0].new_zeros(()) if parameters[0].is_cuda else 0.0
        super().__init__(parameters, betas=betas, fused=True)
        self.param_groups[0]["lr"] = rate

    def set_rate(self, rate: float) -> None:
        group = self.param_groups[0]
        if isinstance(group["lr"], Tensor):
            group["lr"].fill_(rate)
        else:
            group["lr"] = rate


class Stepper:
    """Each call takes `step` once, with the same result whether or not it is a replay.

    The step may draw from `random`, and change its tensors only in place.
    """

    def __init__(
        self, step: Callable[[], None], optimisers: Sequence[Adam], random: torch.Generator
    ) -> None:
        self._step, self._optimisers, self._random = step, optimisers, random
        self._taken = 0
        self._graph: torch.cuda.CUDAGraph | None = None
        if random.device.type == "cuda":
            self._stream = torch.cuda.Stream(random.device)

    def __call__(self) -> None:
        if self._random.device.type != "cuda":
            return self._step()
        with torch.cuda.device(self._random.device):
            if self._taken < _REHEARSALS:
                return self._rehearse()
            self._graph = self._graph or self._capture()
            self._graph.replay()

    def _rehearse(self) -> None:
        """On the capture's stream, for which cuBLAS and autograd keep state of their own."""
        callers = torch.cuda.current_stream()
        self._stream.wait_stream(callers)
        with torch.cuda.stream(self._stream):
            self._step()
        callers.wait_stream(self._stream)
        self._taken += 1

    def _capture(self) -> torch.cuda.CUDAGraph:
        graph = torch.cuda.CUDAGraph()
        graph.register_generator_state(self._random)
        for optimiser in self._optimisers:  # which warns if it is told any sooner
            optimiser.param_groups[0]["capturable"] = True
        # Other threads, such as a DataLoader's that pins memory, may go on using CUDA meanwhile.
        with torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
            self._step()
        return graph
