"""The fits around the default preset's WGAN, in the order in which they run: brightness, residuals,
codes, mixtures, texture, atlas."""
