"""How many cores this process may use. It needs no library, as the training step must run without joblib."""

import math
import os
import sys
from functools import cache
from pathlib import Path

_QUOTAS = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])  # in cgroups 2 and 1


@cache
def _quota() -> float:
    """A container may see every core of its machine, and yet get the time of only a few."""
    for names in _QUOTAS:
        try:
            quota, period = " ".join(Path("/sys/fs/cgroup", name).read_text() for name in names).split()
            return math.ceil(int(quota) / int(period)) if quota.isdecimal() else math.inf
        except (OSError, ValueError):
            continue
    return math.inf


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return int(min(cores, _quota()))
