"""Stationary Gaussian fields on a torus: white noise, filtered and transformed as it is drawn."""

from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.ops import native
from hsiforge.ops.memory import new_output
from hsiforge.ops.registration import define

_LONGEST = 2 * checks.MAX_SIDE
_LONGEST_SHARED = 3000  # a GPU transforms longer lines in global memory
_SPARES = 512  # blocks that do so at once; of the CPU backends only the emulator has any


@lru_cache(maxsize=1024)
def torus_side(least: int) -> int:
    """The next length with no factors but 2, 3 and 5."""
    odd = (3**i * 5**j for i in range(11) for j in range(8))
    return min(each << ((least - 1) // each).bit_length() for each in odd)


def _shape(
    scenes: Tensor,
    seed: int,
    stream: int,
    spectra: Tensor,
    sides: Sequence[int],
    pairs: Sequence[int],
    columns: Sequence[int],
) -> tuple[int, int, int, int]:
    native.check_scenes(scenes, "scenes", seed)
    checks.integer("stream", stream, 0, 2**16 - 1)
    if not len(sides) == len(pairs) == len(columns) == 2:
        raise ValueError("sides, pairs and columns must be two numbers each")
    for side in sides:
        if 30**17 % checks.integer("a side", side, 1, _LONGEST):
            raise ValueError(f"a side must have no factors but 2, 3 and 5, unlike {side}")
    own = (2,) if spectra.ndim == 2 else [side // 2 + 1 for side in sides]
    count = 1 if spectra.shape[:1] == (1,) else scenes.shape[0]
    native.check_optional("spectra", spectra, torch.float32, count, *own)
    lengths = [
        checks.integer(name, stop, checks.integer(name, start, 0), most) - start
        for name, (start, stop), most in (("pairs", pairs, 2**15), ("columns", columns, sides[1]))
    ]
    return scenes.shape[0], 2 * lengths[0], sides[0], lengths[1]


def _run(
    scenes: Tensor,
    seed: int,
    stream: int,
    spectra: Tensor,
    sides: Sequence[int],
    pairs: Sequence[int],
    columns: Sequence[int],
) -> Tensor:
    out = new_output(spectra, _shape(scenes, seed, stream, spectra, sides, pairs, columns))
    if out.numel():
        spares = (_SPARES if out.is_cuda else 2) if max(sides) > _LONGEST_SHARED else 0
        native.launch(
            "filtered_noise",
            out=out,
            scenes=scenes.contiguous(),
            tables=spectra.contiguous() if spectra.ndim == 3 else None,
            laws=spectra.contiguous() if spectra.ndim == 2 else None,
            spare=out.new_empty(spares, 2, max(sides), 2) if spares else None,
            count=len(out),
            spectra=len(spectra),
            spares=spares,
            first_pair=pairs[0],
            pairs=out.shape[1] // 2,
            rows=sides[0],
            columns=sides[1],
            left=columns[0],
            width=out.shape[3],
            seed=seed,
            stage=stream,
        )
    return out


# Fields [N, 2 × pairs, rows, columns] on a torus of those `sides`; `pairs` and `columns` are each a start
# and a stop. `spectra`, for each scene or one for all, hold a quarter of the amplitudes
# [N, rows / 2 + 1, columns / 2 + 1], or power laws [N, 2]: the largest amplitude and Hurst's exponent.
filtered_noise = define(
    "filtered_noise(Tensor scenes, SymInt seed, int stream, Tensor spectra, int[] sides, "
    "int[] pairs, int[] columns) -> Tensor",
    _run,
    lambda scenes, *rest: scenes.new_empty(_shape(scenes, *rest), dtype=torch.float32),
)
