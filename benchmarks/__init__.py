"""Each feature timed beside its peers: python -m benchmarks --help"""

import os

# NumPy's threads would otherwise spin into the next contestant's time.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "18")
