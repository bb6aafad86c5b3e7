"""A build backend that lets `pip install` take the repository's root for `python/`."""

import os
from pathlib import Path

from maturin import *  # noqa: F403

os.chdir(Path(__file__).resolve().parent.parent)
