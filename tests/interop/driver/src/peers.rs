//! meerkat's own verify and put, one blob after another, for the benchmarks to time.

use std::{fs, path::Path};

use base64::{Engine, prelude::BASE64_STANDARD};
use meerkat_core::image_content::MAX_DURABLE_FORK_IMAGE_BYTES;
use meerkat_core::{BlobId, BlobStore, blob::verify_stored_image_blob};
use meerkat_store::FsBlobStore;

use crate::Outcome;

const PNG: &str = "image/png";

/// Stops at the first blob that fails. Prints how many passed, and refuses a folder with none.
pub async fn verify_all(blobs: &Path) -> Outcome<()> {
    let store = FsBlobStore::new(blobs.into());
    let mut count = 0;
    for shard in fs::read_dir(blobs)? {
        let shard = shard?;
        if shard.file_name().len() != 2 {
            continue;
        }
        for file in fs::read_dir(shard.path())? {
            if let Some(hex) = file?.file_name().to_string_lossy().strip_suffix(".json") {
                let id = BlobId::new(format!("sha256:{hex}"));
                verify_stored_image_blob(&store, &id, PNG, MAX_DURABLE_FORK_IMAGE_BYTES).await?;
                count += 1;
            }
        }
    }
    if count == 0 {
        return Err(format!("no meerkat-layout blobs in {}", blobs.display()).into());
    }
    println!("{count}");
    Ok(())
}

/// Prints how many files were stored.
pub async fn put_all(blobs: &Path, files: &Path) -> Outcome<()> {
    let store = FsBlobStore::new(blobs.into());
    let mut count = 0;
    for file in fs::read_dir(files)? {
        store.put_image(PNG, &BASE64_STANDARD.encode(fs::read(file?.path())?)).await?;
        count += 1;
    }
    println!("{count}");
    Ok(())
}
