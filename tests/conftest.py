import os

import pytest

from beliefnet.engine import clear_plan_cache, use_backend

EXPECTED_SKIP_REASONS = (
    "R is absent",
    "bnlearn is absent",
    "../shared",
    "SCIPY_ARRAY_API",
    "is not in the git history",
)
"""With BELIEFNET_STRICT_SKIPS set, as in CI, a skip for any other reason is a failure."""


def fail_unexpected_skip(report):
    if os.environ.get("BELIEFNET_STRICT_SKIPS") and report.skipped:
        reason = str(report.longrepr)
        if not any(expected in reason for expected in EXPECTED_SKIP_REASONS):
            report.outcome, report.longrepr = "failed", f"Unexpected skip: {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return fail_unexpected_skip((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return fail_unexpected_skip((yield))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"numba_backend", "backend", "backend_and_strategy"} & set(item.fixturenames) and (
            "numpy" not in item.name
        ):
            item.add_marker(pytest.mark.kernels)


@pytest.fixture(autouse=True)
def empty_plan_cache():
    clear_plan_cache()


@pytest.fixture
def numba_backend():
    with use_backend("numba"):
        yield


@pytest.fixture
def numpy_backend():
    with use_backend("numpy"):
        yield


@pytest.fixture(params=["numpy", "numba"])
def backend(request):
    """Runs the test on each back end, and is the back end's name."""
    with use_backend(request.param):
        yield request.param
