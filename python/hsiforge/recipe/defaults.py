"""A recipe uses what its generator has learned, unless it says otherwise."""

from collections.abc import Mapping
from typing import Any

from hsiforge.stages.abundances.learned import LearnedLayout
from hsiforge.stages.abundances.limits import Limits
from hsiforge.stages.abundances.proportions import Proportioned
from hsiforge.stages.endmembers.learned import stored_generator
from hsiforge.stages.sources import Sources

_LEARNED_KEYS = LearnedLayout.model_fields.keys() | Limits.model_fields.keys()
_ONLY_LEARNED = LearnedLayout.model_fields.keys() - Proportioned.model_fields.keys()


def may_be_learned(abundances: Any) -> bool:
    """Whether a table of abundances names no kind, and has no key that only another kind has."""
    return isinstance(abundances, dict) and abundances.keys() <= _LEARNED_KEYS


def must_be_learned(abundances: Mapping[str, Any]) -> bool:
    return bool(abundances.keys() & _ONLY_LEARNED)


def with_learned_defaults(settings: Mapping[str, Any], sources: Sources) -> dict[str, Any]:
    result, generator = dict(settings), None
    endmembers, abundances, sensor = (
        settings.get(name, {}) for name in ("endmembers", "abundances", "sensor")
    )
    if (
        isinstance(endmembers, dict)
        and endmembers.get("kind", "learned") == "learned"
        and isinstance(name := endmembers.get("generator"), str)
    ):
        generator = stored_generator(sources.get, "generator", name)
    if may_be_learned(abundances) and (
        (generator and generator.layout) or must_be_learned(abundances)
    ):
        result["abundances"] = {"kind": "learned", **abundances}
    if generator and generator.noise and isinstance(sensor, dict) and sensor.get("snr") is None:
        result["sensor"] = {**sensor, "snr": "learned"}
    return result
