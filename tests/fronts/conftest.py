"""One browser for each file that needs one. Two of Playwright's sessions cannot be open at once."""

import pytest

from tests.support.browser import chromium, tab


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    with tab(browser) as page:
        yield page
