"""Bring the reference pages up to date."""

from docs.generator.pages import fresh_pages

for path, text in fresh_pages().items():
    path.write_text(text)
