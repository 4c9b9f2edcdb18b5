"""Turns Markdown into HTML."""

from markdown_it import MarkdownIt

# Raw HTML in a page is escaped, since anyone may have written it.
PARSER = MarkdownIt("commonmark", {"html": False}).enable("table")


def compute(data: bytes, name: str) -> str | None:
    if not name.endswith(".md"):
        return None
    return str(PARSER.render(data.decode("utf-8-sig")))
