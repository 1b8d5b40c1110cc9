"""What neon makes of the cores that Linux describes in sysfs."""

import pytest

from opdock_neon import _native

KIB = 1024


def describe(folder, number, capacity=None, cache=None, sharers=None):
    core = folder / f"cpu{number}"
    core.mkdir()
    if capacity:
        (core / "cpu_capacity").write_text(f"{capacity}\n")
    caches = [(1, "64K", number), (1, "64K", number), (2, cache, sharers), (3, "3072K", "0-7")]
    for index, facts in enumerate(caches):
        (core / f"cache/index{index}").mkdir(parents=True)
        for name, fact in zip(("level", "size", "shared_cpu_list"), facts, strict=True):
            if fact is not None:
                (core / f"cache/index{index}" / name).write_text(f"{fact}\n")


@pytest.fixture
def big_little(tmp_path):
    for number in range(8):
        facts = (414, "128K") if number < 4 else (1024, "512K")
        describe(tmp_path, number, *facts, sharers=number)
    return str(tmp_path)


def test_slow_cores_are_left_out_and_the_cache_is_a_fast_ones(big_little):
    assert _native.read_cores(big_little, list(range(8))) == ([4, 5, 6, 7], 512 * KIB)
    assert _native.read_cores(big_little, [0, 1, 6]) == ([6], 512 * KIB)


def test_a_process_that_is_held_to_the_slow_cores_uses_them_all(big_little):
    assert _native.read_cores(big_little, [0, 1, 2, 3]) == ([], 128 * KIB)


def test_middling_cores_count_as_fast(tmp_path):
    for number, capacity in enumerate([280, 280, 855, 855, 1024]):
        describe(tmp_path, number, capacity)
    assert _native.read_cores(str(tmp_path), list(range(5))) == ([2, 3, 4], 0)


@pytest.mark.parametrize("sharers", ["0-3", "0,2,4,6", "0-1,4-5"])
def test_a_shared_cache_is_divided(tmp_path, sharers):
    describe(tmp_path, 0, cache="1024K", sharers=sharers)
    assert _native.read_cores(str(tmp_path), [0]) == ([], 256 * KIB)


@pytest.mark.parametrize("allowed", [[], [0, 1]])
def test_a_system_may_tell_nothing(tmp_path, allowed):
    assert _native.read_cores(str(tmp_path), allowed) == ([], 0)
