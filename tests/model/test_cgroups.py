"""The limits of a container, a systemd unit or a batch job."""

import pytest

from schema_head.model import cgroups, memory

GB = 10**9
V1, V2 = "5:cpu,cpuacct:/job/step\n4:memory:/job/step\n1:name=systemd:/other\n0::/\n", "0::/job/step\n"


@pytest.fixture
def within(tmp_path, monkeypatch):
    def write(membership, files):
        for name, content in (files | {"membership": membership}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(str(content))

    monkeypatch.setattr(cgroups, "ROOT", tmp_path)
    monkeypatch.setattr(cgroups, "MEMBERSHIP", tmp_path / "membership")
    return write


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        (V2, {}, None),
        (V2, {"cpu.max": "max 100000"}, None),
        ("0::/", {"cpu.max": "250000 100000"}, 2),
        (V2, {"job/step/cpu.max": "50000 100000"}, 1),
        (V2, {"job/step/cpu.max": "800000 100000", "job/cpu.max": "300000 100000", "other/cpu.max": "1 1"}, 3),
        (V1, {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, None),
        (V1, {"cpu/cpu.cfs_quota_us": 150000, "cpu/cpu.cfs_period_us": 50000}, 3),
        (V1, {"cpu/job/cpu.cfs_quota_us": 100000, "cpu/job/cpu.cfs_period_us": 50000}, 2),
    ],
)
def test_the_tightest_quota_counts(membership, files, cores, within):
    within(membership, files)
    assert cgroups.cpu_quota() == cores


@pytest.mark.parametrize(
    ("membership", "files", "left"),
    [
        (V2, {"job/step/memory.max": "max", "other/memory.max": 1}, None),
        (V2, {"job/step/memory.max": 90 * GB, "job/step/memory.stat": f"anon {80 * GB}\nfile {9 * GB}"}, 10 * GB),
        (V2, {"job/step/memory.max": 99 * GB, "job/memory.max": 90 * GB, "job/memory.stat": f"anon {89 * GB}"}, GB),
        (V1, {"memory/job/memory.limit_in_bytes": 90 * GB, "memory/job/memory.stat": f"total_rss {89 * GB}"}, GB),
        # A container's own group is at the root, whatever its name on the host.
        (V1, {"memory/memory.limit_in_bytes": 90 * GB, "memory/memory.stat": f"total_rss {89 * GB}"}, GB),
    ],
)
def test_the_tightest_memory_limit_counts_less_what_its_group_holds(membership, files, left, within):
    within(membership, files)
    assert cgroups.memory_left() == left


def test_a_limit_bounds_the_free_memory(within, monkeypatch):
    monkeypatch.setattr(memory.sys, "platform", "linux")
    assert memory.free_bytes() > 0
    within(V2, {"job/memory.max": 1000})
    assert memory.free_bytes() < 0  # This process alone holds more.
