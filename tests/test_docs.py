"""Every link within the README and the manual leads somewhere."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = sorted((ROOT / "docs").rglob("*.md"))


def without_code_blocks(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", without_code_blocks(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Each relative link, as the path and the anchor that it names."""
    prose = re.sub(r"(`+).*?\1", "", without_code_blocks(page))
    for target in re.findall(r"\]\((?!\w+:)([^)]+)\)", prose):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page.resolve(), anchor


def broken_links(page):
    return [
        (path.name, anchor)
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]


@pytest.mark.parametrize("page", [ROOT / "README.md", *PAGES], ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_resolves(page):
    assert broken_links(page) == []


def test_a_missing_file_or_heading_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# Ray's `run`\n[a](#rays-run) [b](#walk) [c](gone.md) [d](https://example.com)\n")
    assert broken_links(page) == [("page.md", "walk"), ("gone.md", "")]


def test_every_page_is_listed_in_the_readme_or_under_deployment():
    listed = {path for index in ("README.md", "docs/deploy/README.md") for path, _ in links(ROOT / index)}
    assert [page.name for page in PAGES if page.resolve() not in listed] == []
