"""Read a JSON listing that comes in pages, and prove that no row is missing."""

import json
from collections.abc import Callable, Iterable
from typing import Any

from poolgate.site_lists.listing import SourceError, decode

MAX_PAGES = 10_000
_CHANGED = "the listing changed while it was read; the next refresh will retry"

GetPage = Callable[[dict[str, int]], bytes]


def read_json(content: bytes) -> Any:
    try:
        return json.loads(decode(content))
    except (ValueError, RecursionError) as error:
        raise SourceError(f"the reply is not whole JSON: {error}") from None


def all_rows(
    get_page: GetPage, first: int, size: dict[str, int], rows_key: str, total_key: str
) -> Iterable[Any]:
    """Pages overlap by a tenth, as rows can cross an edge between two requests: VOMS Admin's
    order has ties, and someone may leave as another joins, which the total does not show."""
    found: dict[object, Any] = {}
    total: Any = None
    start = 0
    for pages_left in reversed(range(MAX_PAGES)):
        page = read_json(get_page({"startIndex": first + start, **size}))
        if type(page[total_key]) is not int:
            raise SourceError(f"the reply's {total_key} is not a whole number")
        if total not in (None, page[total_key]):
            raise SourceError(_CHANGED)
        total, rows, before = page[total_key], page.get(rows_key) or [], len(found)
        found |= {row["id"]: row for row in rows}
        if start + len(rows) >= total or len(found) == before:
            break
        step = len(rows) - len(rows) // 10
        if start + len(rows) + step * pages_left < total:
            raise SourceError(f"its {total} people would take over {MAX_PAGES} pages")
        start += step
    if len(found) == total:
        return found.values()
    cut_short = f"the listing is cut short: {len(found)} of {total} people"
    raise SourceError(cut_short if len(found) < total else _CHANGED)
