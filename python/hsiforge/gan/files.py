"""The container of generators and checkpoints: safetensors, with settings and a checksum."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import safetensors.torch
from torch import Tensor

FORMAT_VERSION = 2  # which only adds parts to 1, so both are read alike


def fingerprint(tensors: Mapping[str, Tensor], text: str) -> str:
    digest = hashlib.sha256(text.encode())
    for name, tensor in sorted(tensors.items()):
        array = tensor.detach().cpu().contiguous().numpy()
        digest.update(f"{name} {array.dtype} {array.shape}".encode() + array.tobytes())
    return digest.hexdigest()


def encode(kind: str, tensors: Mapping[str, Tensor], settings: Mapping[str, Any]) -> bytes:
    text = json.dumps(settings, sort_keys=True)
    metadata = {
        "format": f"hsiforge {kind}",
        "format_version": str(FORMAT_VERSION),
        "settings": text,
        "sha256": fingerprint(tensors, text),
    }
    own = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    return safetensors.torch.save(own, metadata)


def decode(kind: str, data: bytes, source: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The tensors and settings in `data`; errors call it `source`."""
    try:
        tensors = safetensors.torch.load(data)
    except (safetensors.SafetensorError, KeyError) as error:
        raise ValueError(f"{source} is damaged or is not a {kind} file: {error}") from None
    # safetensors has checked this header, but hands out metadata only for files on disk.
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    metadata = header.get("__metadata__") or {}
    if metadata.get("format") != f"hsiforge {kind}":
        raise ValueError(f"{source} is a safetensors file but not an hsiforge {kind}")
    if (version := metadata.get("format_version")) not in ("1", str(FORMAT_VERSION)):
        raise ValueError(
            f"{source} has format version {version} but this hsiforge reads up to {FORMAT_VERSION}; "
            "upgrade hsiforge"
        )
    try:
        if metadata["sha256"] == fingerprint(tensors, metadata["settings"]):
            return tensors, json.loads(metadata["settings"])
    except (KeyError, TypeError, ValueError):
        pass
    raise ValueError(f"{source} is damaged: its contents do not match its checksum")
