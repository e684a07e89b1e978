//! Ids, stores, gates, transcripts and fences: each request is one call into upstream.

use std::{fs, path::PathBuf, sync::Arc, time::Duration};

#[cfg(feature = "meta")]
use base64::{Engine, prelude::BASE64_STANDARD};
use meerkat_core::blob::{self, StoredImageBlobVerification, VerifiedImageBlob};
use meerkat_core::image_content::{self, MissingBlobBehavior};
use meerkat_core::image_generation::MediaType;
use meerkat_core::{BlobAddressAttestation, BlobId, BlobPayload, BlobRef, BlobStore, BlobStoreError, Message, Session};
#[cfg(feature = "meta")]
use meerkat_meta::blob_store::{Base64BlobStoreAdapter, BinaryBlobStore, ObjectStoreBlobStore};
use meerkat_store::{FsBlobStore, RealmMaintenanceFence};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Held, Outcome};

/// A blob folder, and the code that opens it.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Store {
    Meerkat(PathBuf),
    #[cfg(feature = "meta")]
    Meta(PathBuf),
    /// Meta's store, seen as by a meerkat that does not ask for attestation.
    #[cfg(feature = "meta")]
    MetaStrict(PathBuf),
}

impl Store {
    pub fn open(self) -> Result<Arc<dyn BlobStore>, BlobStoreError> {
        Ok(match self {
            Self::Meerkat(root) => Arc::new(FsBlobStore::new(root)),
            #[cfg(feature = "meta")]
            Self::Meta(root) => Arc::new(Base64BlobStoreAdapter::new(Arc::new(ObjectStoreBlobStore::local(root)?))),
            #[cfg(feature = "meta")]
            Self::MetaStrict(root) => Arc::new(NeverAttests(Self::Meta(root).open()?)),
        })
    }
}

/// Forwards only the required methods, so `attest_address` is the trait's default.
#[cfg_attr(not(feature = "meta"), expect(dead_code))]
struct NeverAttests(Arc<dyn BlobStore>);

#[async_trait::async_trait]
impl BlobStore for NeverAttests {
    fn is_persistent(&self) -> bool {
        self.0.is_persistent()
    }

    async fn get(&self, blob_id: &BlobId) -> Result<BlobPayload, BlobStoreError> {
        self.0.get(blob_id).await
    }

    async fn put_image(&self, media_type: &str, text: &str) -> Result<BlobRef, BlobStoreError> {
        self.0.put_image(media_type, text).await
    }

    async fn delete(&self, blob_id: &BlobId) -> Result<(), BlobStoreError> {
        self.0.delete(blob_id).await
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Request {
    HasMeta {},

    ContentId {
        media_type: String,
        data: String,
    },
    CanonicalType {
        media_type: String,
    },
    IsCanonicalId {
        blob_id: BlobId,
    },

    PutImage {
        store: Store,
        media_type: String,
        data: String,
    },
    Get {
        store: Store,
        blob_id: BlobId,
    },
    GetLimited {
        store: Store,
        blob_id: BlobId,
        limit: usize,
    },
    Exists {
        store: Store,
        blob_id: BlobId,
    },
    Delete {
        store: Store,
        blob_id: BlobId,
    },
    Attest {
        store: Store,
        blob_id: BlobId,
        media_type: String,
        data: String,
    },

    // Meta's binary face. `data` carries the bytes as base64.
    #[cfg(feature = "meta")]
    MetaId {
        media_type: String,
        data: String,
    },
    #[cfg(feature = "meta")]
    PutBytes {
        root: PathBuf,
        media_type: String,
        data: String,
        blob_id: Option<BlobId>,
    },
    #[cfg(feature = "meta")]
    GetBytes {
        root: PathBuf,
        blob_id: BlobId,
    },

    Validate {
        media_type: String,
        data: String,
        limit: usize,
    },
    Verify {
        store: Store,
        blob_id: BlobId,
        media_type: String,
        limit: usize,
    },
    VerifyAccepting {
        store: Store,
        blob_id: BlobId,
        media_type: String,
        limit: usize,
    },
    Ensure {
        store: Store,
        media_type: String,
        data: String,
        limit: usize,
    },

    Preflight {
        store: Store,
        messages: Vec<Message>,
    },
    Realtime {
        store: Store,
        messages: Vec<Message>,
        limit: usize,
    },
    Hydrate {
        store: Store,
        messages: Vec<Message>,
        placeholders: bool,
    },

    /// Decode a whole session document, and run the fork preflight on it if a store is given.
    Document {
        path: PathBuf,
        store: Option<Store>,
    },

    FenceRealm {
        path: PathBuf,
    },
    #[cfg(feature = "meta")]
    FenceMeta {
        path: PathBuf,
    },
}

fn image(verified: VerifiedImageBlob) -> Value {
    let VerifiedImageBlob { blob_ref, encoded_bytes, decoded_bytes } = verified;
    json!({"blob_ref": blob_ref, "encoded_bytes": encoded_bytes, "decoded_bytes": decoded_bytes})
}

pub async fn run(request: Request, held: &mut Held) -> Outcome {
    use Request::*;
    Ok(match request {
        HasMeta {} => json!(cfg!(feature = "meta")),

        ContentId { media_type, data } => json!(blob::content_blob_id(&media_type, &data)),
        CanonicalType { media_type } => json!(MediaType::canonical_str(&media_type)),
        IsCanonicalId { blob_id } => json!(blob_id.is_canonical_sha256()),

        PutImage { store, media_type, data } => json!(store.open()?.put_image(&media_type, &data).await?),
        Get { store, blob_id } => json!(store.open()?.get(&blob_id).await?),
        GetLimited { store, blob_id, limit } => json!(store.open()?.get_with_encoded_limit(&blob_id, limit).await?),
        Exists { store, blob_id } => json!(store.open()?.exists(&blob_id).await?),
        Delete { store, blob_id } => json!(store.open()?.delete(&blob_id).await?),
        Attest { store, blob_id, media_type, data } => {
            let payload = BlobPayload { blob_id, media_type, data };
            let answer = store.open()?.attest_address(&payload.blob_id, &payload).await?;
            json!(answer == BlobAddressAttestation::StoreAddress)
        }

        #[cfg(feature = "meta")]
        MetaId { media_type, data } => {
            let bytes = BASE64_STANDARD.decode(data)?.into();
            json!(ObjectStoreBlobStore::memory().put_bytes(&media_type, bytes).await?.blob_id)
        }
        #[cfg(feature = "meta")]
        PutBytes { root, media_type, data, blob_id } => {
            let (store, bytes) = (ObjectStoreBlobStore::local(root)?, BASE64_STANDARD.decode(data)?.into());
            json!(match blob_id {
                None => store.put_bytes(&media_type, bytes).await?,
                Some(blob_id) => store.put_bytes_addressed(blob_id, &media_type, bytes).await?,
            })
        }
        #[cfg(feature = "meta")]
        GetBytes { root, blob_id } => {
            let found = ObjectStoreBlobStore::local(root)?.get_bytes(&blob_id).await?;
            json!({"media_type": found.media_type, "size": found.size, "data": BASE64_STANDARD.encode(found.data)})
        }

        Validate { media_type, data, limit } => image(blob::validate_image_blob_payload(&media_type, &data, limit)?),
        Verify { store, blob_id, media_type, limit } => {
            image(blob::verify_stored_image_blob(&*store.open()?, &blob_id, &media_type, limit).await?)
        }
        VerifyAccepting { store, blob_id, media_type, limit } => {
            let store = store.open()?;
            match blob::verify_stored_image_blob_accepting_store_address(&*store, &blob_id, &media_type, limit).await? {
                StoredImageBlobVerification::ContentAddressed(verified) => json!({"verified": image(verified)}),
                StoredImageBlobVerification::StoreAttested { verified, data } => {
                    json!({"verified": image(verified), "data": data})
                }
            }
        }
        Ensure { store, media_type, data, limit } => {
            image(blob::ensure_stored_image_blob(&*store.open()?, &media_type, &data, limit).await?)
        }

        Preflight { store, mut messages } => {
            image_content::preflight_messages_for_durable_fork(&*store.open()?, &mut messages).await?;
            json!(messages)
        }
        Realtime { store, mut messages, limit } => {
            image_content::hydrate_user_images_for_realtime_projection(&*store.open()?, &mut messages, limit).await?;
            json!(messages)
        }
        Hydrate { store, mut messages, placeholders } => {
            let missing =
                if placeholders { MissingBlobBehavior::HistoricalPlaceholder } else { MissingBlobBehavior::Error };
            image_content::hydrate_messages_for_execution(&*store.open()?, &mut messages, missing).await?;
            json!(messages)
        }

        Document { path, store } => {
            let mut session = Session::decode_whole_blob_document(&fs::read(path)?)?.into_session();
            if let Some(store) = store {
                session.preflight_durable_fork_blobs(&*store.open()?).await?;
            }
            json!({"id": session.id(), "revision": session.transcript_revision()?, "messages": session.messages()})
        }

        FenceRealm { path } => {
            held.push(Box::new(RealmMaintenanceFence::acquire(&path, Duration::ZERO)?));
            Value::Null
        }
        #[cfg(feature = "meta")]
        FenceMeta { path } => {
            held.push(Box::new(meerkat_meta::storage_migrate::MetaMaintenanceFence::acquire(&path, Duration::ZERO)?));
            Value::Null
        }
    })
}
