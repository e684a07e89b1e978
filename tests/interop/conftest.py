"""Fixtures for the comparison with the real meerkat. Mark a test `meta` if it needs that feature of the driver."""

from collections import Counter

import pytest
from upstream import Driver

TALLY = Counter()


def pytest_configure(config):
    config.addinivalue_line("markers", "meta: needs Meta's blob store or the session service in the driver")


def pytest_terminal_summary(terminalreporter):
    if TALLY:
        terminalreporter.section(f"{TALLY.total()} generated cases")
        for outcome, count in TALLY.most_common():
            terminalreporter.line(f"{count:>7}  {outcome}")


@pytest.fixture
def tally():
    return TALLY


@pytest.fixture(scope="session")
def driver():
    with Driver() as driver:
        yield driver


@pytest.fixture(autouse=True)
def _skip_without_meta(request, driver):
    if request.node.get_closest_marker("meta") and not driver.has_meta():
        pytest.skip("the driver was built with META=0")
