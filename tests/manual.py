"""The README and the pages in docs/, read as examples and links."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt

CHECKOUT = Path(__file__).parents[1]
PAGES = {path.name: path for path in (CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md")))}

# Commands by how they start, and whole sections, that no test can follow. They still must parse.
NOT_RUN = {
    "systemctl ": "it would change the host; the tests run the units' commands themselves",
    "useradd ": "it would change the host; the testbed has its own accounts",
    "make ": "it is this suite, a benchmark, or the demo, which test_installed runs",
    "development.md#without-root": "it is this suite",
    "network.md#what-is-learnt": "its figures take days of history",
    "network.md#links": "its figures take a link that has filled",
}
# These need no daemon, so tests/unit/docs checks them. Any other kind needs a walk-through.
LOADED = {"policy", "campaign", "cobald", "json", "toml", "grid-mapfile"}
_YAML_KINDS = {"steps": "campaign", "pipeline": "cobald", "scrape_configs": "prometheus"}


@dataclass(frozen=True)
class Example:
    """One command of a shell block, with what the page shows it to print; or any other block."""

    page: str
    anchor: str
    line: int
    kind: str
    text: str
    shown: str = ""

    def __str__(self):
        return f"{self.page}:{self.line}"

    def is_in(self, place):
        return place in (self.page, f"{self.page}#{self.anchor}")

    @property
    def needs_a_walk(self):
        exempt = any(self.is_in(each) or self.text.startswith(each) for each in NOT_RUN)
        return self.kind not in LOADED and not exempt


@cache
def _tokens(path):
    return MarkdownIt("commonmark").enable("table").parse(path.read_text())


def _with_anchors(path):
    """Each token, under the anchor that GitHub gives its heading."""
    tokens, seen, anchor = _tokens(path), Counter(), ""
    for index, token in enumerate(tokens):
        if token.type == "heading_open":
            title = "".join(part.content for part in tokens[index + 1].children)
            slug = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
            anchor = f"{slug}-{seen[slug]}" if seen[slug] else slug
            seen[slug] += 1
        yield anchor, token


@cache
def anchors(path):
    return {anchor for anchor, _ in _with_anchors(path)}


def _inline(page, *types):
    parts = (part for token in _tokens(PAGES[page]) for part in token.children or ())
    return [part for part in parts if part.type in types]


def links(page):
    return [
        part.attrs.get("href") or part.attrs["src"] for part in _inline(page, "link_open", "image")
    ]


def inline_code(page):
    return [part.content for part in _inline(page, "code_inline")]


def _split(language, text):
    """A block's examples: the offset, kind, text and shown output of each."""
    if language == "sh":
        for found in re.finditer(r"(?m)^(?!#)(?:.*\\\n)*.+", text):
            yield found.start(), "command", found[0], ""
    elif language == "console":
        assert text.startswith("$ "), f"a console block starts with `$ `, unlike {text!r}"
        for found in re.finditer(r"(?m)^\$ (.+)\n((?:(?!\$ ).*\n)*)", text):
            yield found.start(), "command", found[1], found[2]
    elif language == "yaml":
        kinds = (kind for key, kind in _YAML_KINDS.items() if re.search(f"(?m)^{key}:", text))
        yield 0, next(kinds, "policy"), text, ""
    else:
        yield 0, language, text, ""


@cache
def examples(*kinds):
    return [
        Example(page, anchor, token.map[0] + 2 + token.content.count("\n", 0, offset), *rest)
        for page, path in PAGES.items()
        for anchor, token in _with_anchors(path)
        if token.type in ("fence", "code_block")
        for offset, *rest in _split(token.info, token.content)
        if not kinds or rest[0] in kinds
    ]
