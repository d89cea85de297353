"""Measure how much computation a system does from a recording of its dynamics."""

import os

from lazy_loader import attach_stub

__version__ = "0.3.0"

# Many clusters' disks have no locks, and HDF5 then calls every file damaged. Results need none,
# since each is written whole under another name.
os.environ.setdefault("HDF5_USE_FILE_LOCKING", "FALSE")

# Each name is imported on first use, so that a job loads only the libraries that it needs.
__getattr__, __dir__, __all__ = attach_stub(__name__, __file__)
