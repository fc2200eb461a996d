"""Dashboard sessions that were ended before their cookies expire."""

import hashlib
import time
from contextlib import suppress

from sqlalchemy import delete, exists, insert, select
from sqlalchemy.exc import IntegrityError

from sbr_worker.store.database import Database
from sbr_worker.store.tables import revoked_sessions

# API hosts check expiry against their own clocks, which may differ.
EXPIRY_MARGIN_SECONDS = 86_400


class SessionRepository:
    def __init__(self, database: Database) -> None:
        self._database = database

    def revoke(self, cookie: str, expires_at: float) -> None:
        """Revoke `cookie`, which expires at `expires_at`, and drop the expired revocations."""
        is_expired = revoked_sessions.c.expires_at < time.time() - EXPIRY_MARGIN_SECONDS
        row = {"digest": _hash_cookie(cookie), "expires_at": expires_at}
        with suppress(IntegrityError), self._database.write() as connection:  # already revoked
            connection.execute(delete(revoked_sessions).where(is_expired))
            connection.execute(insert(revoked_sessions), row)

    def is_revoked(self, cookie: str) -> bool:
        query = select(exists().where(revoked_sessions.c.digest == _hash_cookie(cookie)))
        with self._database.read() as connection:
            return bool(connection.scalar(query))


def _hash_cookie(cookie: str) -> str:
    return hashlib.sha256(cookie.encode()).hexdigest()
