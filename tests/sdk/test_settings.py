import os

import pytest

from opdock import ConfigError
from opdock.settings import resolve_settings


@pytest.fixture
def config(tmp_path):
    def write(text, encoding="utf-8"):
        path = tmp_path / "opdock.toml"
        path.write_bytes(text.encode(encoding))
        return path

    return write


def test_arguments_beat_the_environment_which_beats_the_file(config, monkeypatch):
    monkeypatch.setenv("OPDOCK_CONFIG", str(config('backends = ["file"]\nthreads = 3')))
    assert (resolve_settings().backends, resolve_settings().threads) == (("file",), 3)
    monkeypatch.setenv("OPDOCK_BACKENDS", "one, two,")
    monkeypatch.setenv("OPDOCK_THREADS", "4")
    assert (resolve_settings().backends, resolve_settings().threads) == (("one", "two"), 4)
    settings = resolve_settings(["argument"], 5)
    assert (settings.backends, settings.threads) == (("argument",), 5)


def test_a_package_only_fills_gaps():
    by_op = {"Add": ["b"], "Mul": ["b", "c"]}
    package = {"backends": ["b"], "threads": 7, "placement": {"ops": by_op}}
    settings = resolve_settings(threads=2, config={"placement": {"ops": {"Add": "a"}}})
    merged = settings.over_package(package)
    assert (merged.backends, merged.threads) == (("b",), 2)
    rules = {op: (rule.backends, rule.required) for op, rule in merged.op_rules.items()}
    assert rules == {"Add": (("a",), True), "Mul": (("b", "c"), False)}


def test_a_file_saved_on_windows_reads_the_same(config):
    text = 'threads = 2\r\n[placement.nodes]\r\n"größe/1" = "cpu"\r\n'
    settings = resolve_settings(config=config(text, "utf-8-sig"))
    assert (settings.threads, list(settings.node_rules)) == (2, ["größe/1"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("thread = 2", "unknown key 'thread'; did you mean 'threads'"),
        ("[placement.op]", "unknown key 'op'; did you mean 'ops'"),
        ("[limits]\nranks = 3", "unknown key 'ranks'; did you mean 'rank'"),
        ("threads = 0", "threads must be a whole number from 1 to 1024, not 0"),
        ("threads = true", "threads must be a whole number"),
        ("backends = []", "must name at least one backend"),
        ("backends = [1]", "must hold ids of backends, not 1"),
        ("placement = 3", "must be a table, not 3"),
        ("[placement.nodes]\nconv.1 = 'cpu'", "put a key that holds a dot in quotes"),
        ("version = 2\nnovelty = 1", "format version 2, which needs a newer opdock"),
        ("threads =", "is not valid TOML.*"),
    ],
)
def test_a_wrong_file_is_named_with_its_fault(config, text, message):
    with pytest.raises(ConfigError, match=rf"opdock\.toml.*{message}"):
        resolve_settings(config=config(text))


def test_a_file_that_cannot_be_read(config, tmp_path):
    with pytest.raises(ConfigError, match=r"cannot read the config file .*absent\.toml"):
        resolve_settings(config=tmp_path / "absent.toml")
    with pytest.raises(ConfigError, match="is not UTF-8"):
        resolve_settings(config=config("threads = 2", "utf-16"))
    with pytest.raises(ConfigError, match="a path or a mapping, not list"):
        resolve_settings(config=["cpu"])


def test_a_misspelt_variable_is_an_error_and_a_plugins_is_not(monkeypatch):
    monkeypatch.setenv("OPDOCK_ACME_DEVICE", "1")
    assert resolve_settings().backends is None
    monkeypatch.setenv("OPDOCK_BACKEND", "cpu")
    with pytest.raises(ConfigError, match="did you mean 'OPDOCK_BACKENDS'"):
        resolve_settings()


V1_QUOTA = {"cpu/cpu.cfs_quota_us": "200000\n", "cpu/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("memberships", "files", "expected"),
    [
        ("", {}, 3),
        ("0::/", {"cpu.max": "max 100000\n"}, 3),
        ("0::/", {"cpu.max": "800000 100000\n"}, 3),
        ("0::/", {"cpu.max": "150000 100000\n"}, 2),
        ("0::/pod/a:b", {"pod/a:b/cpu.max": "10000 100000\n"}, 1),
        ("0::/pod/job", {"pod/job/cpu.max": "max 100000\n", "pod/cpu.max": "50000 50000\n"}, 1),
        ("0::/pod", {"other/cpu.max": "100000 100000\n"}, 3),
        ("3:cpuset:/\n2:cpu,cpuacct:/docker/1f\n0::/", V1_QUOTA, 2),
        ("2:cpu:/", V1_QUOTA | {"cpu/cpu.cfs_quota_us": "-1\n"}, 3),
    ],
)
def test_the_default_thread_count_follows_affinity_and_quota(
    monkeypatch, tmp_path, memberships, files, expected
):
    for name, text in {"memberships": memberships, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr("opdock.cpus._MEMBERSHIPS", tmp_path / "memberships")
    monkeypatch.setattr("opdock.cpus._CGROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: {1, 4, 6}, raising=False)
    assert resolve_settings().thread_count == expected
