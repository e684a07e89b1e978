"""WholeBlob sessions: one document, kept under its digest, and an authority row that names it."""

import hashlib
from typing import ClassVar, Self

from blobkit.adapters.sessions.database import BodyDigestDiffers, insert, row_of
from blobkit.adapters.sessions.forms.row import AuthorityRow, Change
from blobkit.sessions.source import SessionForm
from blobkit.sessions.writer import Cure, Resolve, require_reproduced
from blobkit.transcript.document import Document, compact
lazy from blobkit.sessions.rewrite.document import cure_document

BODIES = "runtime_whole_blob_bodies"


def body_digest(body: bytes) -> str:
    return "row-sha256:" + hashlib.sha256(body).hexdigest()


class WholeBlobRow(AuthorityRow):
    form = SessionForm.WHOLE_BLOB
    token_column = "blob_sha256"
    unfinished_runs = "runtime_whole_blob_provisional_tails"
    schemas: ClassVar = {"runtime-store": 3}

    def text(self) -> bytes:
        digest = super().text().decode()
        if not (
            found := self.first(f"SELECT CAST(session_snapshot AS BLOB) FROM {BODIES} WHERE blob_sha256 = ?", digest)
        ):
            raise BodyDigestDiffers(f"the body {digest}, which the store's authority names, is not stored")
        if body_digest(body := found[0] or b"") != digest:
            raise BodyDigestDiffers(f"its body does not hash to {digest}, which the store's authority names")
        return body

    def plan(self, resolve: Resolve) -> Change | None:
        document = self.load().document
        if (cured := cure_document(document, resolve, is_stored=True)) is None:
            return None
        return self.replacing(document, cured.document, cured.cure, document | {"messages": cured.parent})

    def replacing(self, old: Document, new: Document, cure: Cure, parent: Document) -> Change:
        """The change from the stored document to another."""
        revision, old_digest = self.authority()
        require_reproduced(body_digest(compact(old)) == old_digest, "its document's spelling")
        body = compact(new)
        digest = body_digest(body)

        def write() -> None:
            insert(self.db, BODIES, blob_sha256=digest, session_snapshot=body)
            self.advance(revision + 1, blob_sha256=digest)
            self.db.execute(f"DELETE FROM {BODIES} WHERE blob_sha256 = ?", (old_digest,))

        return Change(cure, f"{revision + 1}:{digest}", write, parent)

    def restore(self, backup: Self) -> None:
        insert(self.db, BODIES, **row_of(backup.db, BODIES, "blob_sha256", backup.authority()[1]))
        self.db.execute(f"DELETE FROM {BODIES} WHERE blob_sha256 = ?", self.authority()[1:])
        self.take_row(backup, self.table.name, "runtime_id", self.key)
