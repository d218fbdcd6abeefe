"""Real components to run credhealer against: the demo, and what the tests and benchmarks share."""

from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
