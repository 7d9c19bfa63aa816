"""Fixtures of the end-to-end tests."""
import pytest

from harness import Lab


@pytest.fixture
def lab():
    with Lab() as fresh:
        yield fresh


@pytest.fixture
def server(lab):
    return lab.server()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    used = getattr(item, "funcargs", {}).get("lab")
    if report.failed and used and report.when != "teardown":
        report.sections.append(("logs", used.logs()))
