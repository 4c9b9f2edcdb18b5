"""Turns Markdown into HTML."""

from markdown_it import MarkdownIt

# Raw HTML in a page is escaped, since anyone may have written it.
PARSER = MarkdownIt("commonmark", {"html": False}).enable("table")


def compute(text: str, name: str) -> str | None:
    if not name.endswith(".md"):
        return None
    return str(PARSER.render(text))
