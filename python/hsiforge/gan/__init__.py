"""Endmember variability learned from a real scene by a conditional Wasserstein GAN."""

from hsiforge.gan.bundled import bundled_names, load
from hsiforge.gan.generator import Generator
from hsiforge.gan.realism import Realism, realism
from hsiforge.gan.training import train

__all__ = ["Generator", "Realism", "bundled_names", "load", "realism", "train"]
