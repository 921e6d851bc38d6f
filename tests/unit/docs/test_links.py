import re
from urllib.parse import urlsplit

import pytest

from tests.manual import CHECKOUT, PAGES, anchors, inline_code, links


@pytest.mark.parametrize("page", PAGES)
def test_links_and_named_files_exist(page):
    for link in map(urlsplit, links(page)):
        if not link.scheme:
            target = (PAGES[page].parent / link.path).resolve() if link.path else PAGES[page]
            assert target.exists(), link.geturl()
            assert not link.fragment or link.fragment in anchors(target), link.geturl()
    for code in inline_code(page):
        if re.fullmatch(r"(packaging|examples|docs|tests|benchmarks)/[a-z_/.-]*", code):
            assert (CHECKOUT / code).exists(), code


def test_the_readme_leads_to_every_page():
    reached = {urlsplit(link).path.removeprefix("docs/") for link in links("README.md")}
    assert set(PAGES) - reached == {"README.md"}
