"""benchmarks/ is not installed. The checkout comes last, so that an installed package is tested."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2]))
