"""Options with which a tox environment states what it has, so that nothing is skipped unseen."""

import importlib.metadata
import importlib.util
import re
import sys

import pytest

# This folder is on the path, so tests/onnx would pass for the package where that is not installed.
if (onnx := importlib.util.find_spec("onnx")) and onnx.origin is None:
    sys.modules["onnx"] = None

FAILED_IMPORT = re.compile(r"could not import '(\w+)")


def names(text):
    return {name for name in text.split(",") if name}


def pytest_addoption(parser):
    parser.addoption(
        "--backends",
        type=names,
        help="stop unless exactly these backends are installed, and they import",
    )
    parser.addoption(
        "--may-lack",
        type=names,
        help="fail, rather than skip, a test that cannot import any package but these",
    )


def pytest_sessionstart(session):
    expected = session.config.getoption("backends")
    if expected is None:
        return
    installed = importlib.metadata.entry_points(group="opdock.backends")
    if installed.names != expected:
        raise pytest.UsageError(
            f"expected the backends {sorted(expected)}, but found {sorted(installed.names)}"
        )
    for entry_point in installed:
        entry_point.load()


@pytest.fixture(autouse=True, scope="session")
def cache_of_the_tests_own(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPDOCK_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


def fail_if_import_was_required(report, config):
    optional = config.getoption("may_lack")
    if optional is not None and report.skipped and not hasattr(report, "wasxfail"):
        _, _, reason = report.longrepr
        missing = FAILED_IMPORT.search(reason)
        if missing and missing[1] not in optional:
            report.outcome = "failed"
            report.longrepr = f"this environment should have {missing[1]}: {reason}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return fail_if_import_was_required((yield), collector.config)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return fail_if_import_was_required((yield), item.config)
