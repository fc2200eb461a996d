"""Splits a long table into numbered pages."""

from typing import NamedTuple, Self


class Pager(NamedTuple):
    item_count: int
    page: int
    """Numbered from 1."""
    page_count: int
    selection: slice
    """The items on `page`."""

    @classmethod
    def create(cls, item_count: int, page_size: int, page: int) -> Self:
        """Split `item_count` items by `page_size`, and select `page` or else the last page."""
        page_count = max(1, -(-item_count // page_size))
        page = min(page, page_count)
        return cls(item_count, page, page_count, slice((page - 1) * page_size, page * page_size))
