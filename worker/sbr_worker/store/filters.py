"""The filters of job listings."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Column, ColumnElement, Select, exists, false, func

from sbr_core.execution.status import Status
from sbr_worker.store.rows import SELECT_JOBS
from sbr_worker.store.tables import jobs, tags


def build_search_text(texts: Iterable[str | None]) -> str:
    """Return `texts` as case-folded lines. Neither database folds non-ASCII letters reliably."""
    folded = unicodedata.normalize("NFKC", "\n".join(filter(None, texts))).casefold()
    return unicodedata.normalize("NFKC", folded)


@dataclass(frozen=True)
class JobFilter:
    status: Status | None = None
    tag: str | None = None
    search: str | None = None
    """Text that the name or a tag contains, in any letter case."""

    def build_conditions(self) -> list[ColumnElement[bool]]:
        """Return the conditions on a row of `jobs`."""
        if self._has_no_match():
            return [false()]
        conditions = [jobs.c.status == self.status] if self.status else []
        if self.tag is not None:
            conditions.append(exists().where(self._build_tag_condition()))
        if self.search:
            text = build_search_text([self.search])
            conditions.append(jobs.c.search_text.contains(text, autoescape=True))
        return conditions

    def build_query(self) -> tuple[Select[*tuple[Any, ...]], Column[str]]:
        """Return the query for the matching jobs, and the indexed column to order it by."""
        if self.tag is None or self.status not in (None, "succeeded") or self._has_no_match():
            return SELECT_JOBS.where(*self.build_conditions()), jobs.c.id
        # Most stored jobs have succeeded, so scan the tag's index. `lower` disables the status's.
        conditions = JobFilter(search=self.search).build_conditions()
        if self.status:
            conditions.append(func.lower(jobs.c.status) == self.status)
        tagged = SELECT_JOBS.join_from(jobs, tags, self._build_tag_condition())
        return tagged.where(*conditions), tags.c.job_id

    def _build_tag_condition(self) -> ColumnElement[bool]:
        return (tags.c.job_id == jobs.c.id) & (tags.c.tag == self.tag)

    def _has_no_match(self) -> bool:
        """Names and tags hold neither NUL, which PostgreSQL rejects, nor the line separator."""
        return not {"\0", "\n"}.isdisjoint(f"{self.tag}{self.search}")
