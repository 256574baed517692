"""Each op in plain PyTorch: the tests' oracle in float64, and the benchmarks' baseline."""
