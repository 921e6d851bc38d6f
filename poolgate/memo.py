"""Let threads that need the same answer ask for it once."""

import threading
from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import Any


class Memo:
    def __init__(self) -> None:
        self._results: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, threading.Lock] = defaultdict(threading.Lock)

    def get[T](self, key: Hashable, read: Callable[[], T]) -> T:
        with self._locks[key]:
            if key not in self._results:
                try:
                    self._results[key] = read()
                except Exception as error:
                    self._results[key] = error
        result: T | Exception = self._results[key]
        if isinstance(result, Exception):
            raise result
        return result
