"""Reading the sessions of deployments that the real code wrote."""

import pytest
from support import EXPECTED, tree

from blobkit.adapters import open_deployment
from blobkit.sessions.source import ReferenceKind, StoredSession
from blobkit.transcript.images import images


@pytest.mark.parametrize("name", EXPECTED)
def test_live_sessions_are_the_ones_that_upstream_loads_and_no_byte_changes(written, name):
    folder = written(name)
    before = tree(folder)
    sessions = open_deployment(folder).sessions
    stored, references = list(sessions.documents()), list(sessions.references())
    assert all(isinstance(each, StoredSession) for each in stored)
    assert [each.session_id for each in stored] == sorted(EXPECTED[name])
    for each in stored:
        expected = EXPECTED[name][each.session_id]
        assert each.document == sessions.document(each.session_id[:-3])
        assert (each.member, len(each.document["messages"])) == (expected.get("member"), expected["messages"])
        found = [image for image in images(each.document["messages"]) if not image.is_inline]
        assert [
            {"message": image.message, "blob_id": image.blob_id, "media_type": image.media_type} for image in found
        ] == expected["images"]
        live = [r for r in references if r.kind is ReferenceKind.LIVE and r.session_id == each.session_id]
        assert sorted((r.location, r.blob_id, r.media_type) for r in live) == sorted(
            (image.location, image.blob_id, image.media_type) for image in found
        )
    assert tree(folder) == before
