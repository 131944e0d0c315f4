"""The limits that Linux's control groups put on this process, as a container, systemd or Slurm sets them."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import psutil

ROOT, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def memory_left() -> int | None:
    """The bytes that the tightest limit leaves. Cached files do not count as used, since they are given up."""
    own, left = psutil.Process().memory_info().rss, []
    for group in _groups("memory"):
        limit = _words(group, "memory.max", "memory.limit_in_bytes")
        if limit and limit[0].isdigit():
            words = _words(group, "memory.stat")
            counts = dict(zip(words[::2], words[1::2], strict=True))
            left.append(int(limit[0]) - max(own, int(counts.get("anon") or counts.get("total_rss") or 0)))
    return min(left, default=None)


def cpu_quota() -> int | None:
    """The whole cores that the tightest limit allows."""
    limits = (_words(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us") for group in _groups("cpu"))
    return min((max(1, int(one[0]) // int(one[1])) for one in limits if one and one[0].isdigit()), default=None)


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's group and of those above it, whose limits all apply."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.is_file() else ():
        _, controllers, name = line.split(":", 2)
        # Version 2 has one tree and names no controllers. Version 1 has a tree for each.
        if not controllers or controller in controllers.split(","):
            tree, path = ROOT / controller if controllers else ROOT, PurePosixPath(name.lstrip("/"))
            yield from (tree / group for group in (path, *path.parents))


def _words(group: Path, *names: str) -> list[str]:
    """Reads the words of those files that exist. The two versions of control groups name them differently."""
    return [word for name in names if (group / name).is_file() for word in (group / name).read_text().split()]
