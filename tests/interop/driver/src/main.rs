//! Calls the real meerkat and Meta on behalf of blobkit's tests. It holds no format logic of its own.
//!
//!     driver                               answer JSON requests, one a line (see `blobs.rs` and `sessions.rs`)
//!     driver verify-all BLOBS_DIR          run `verify_stored_image_blob` on each PNG of a meerkat-layout folder
//!     driver put-all BLOBS_DIR FILES_DIR   run `put_image` on each file, as a PNG
//!
//! A request is `{"<operation>": {<arguments>}}`. The answer is `{"ok": value}`, `{"error": {"display", "debug"}}`
//! for an error of upstream's, or `{"bad_request": text}`.
#![recursion_limit = "512"]

mod blobs;
mod peers;
#[cfg(feature = "meta")]
mod sessions;

use std::{any::Any, fmt, io, process};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// An error in both forms in which it reaches a log.
#[derive(Serialize)]
pub struct Failure {
    display: String,
    debug: String,
}

impl<E: fmt::Display + fmt::Debug> From<E> for Failure {
    fn from(error: E) -> Self {
        Self { display: error.to_string(), debug: format!("{error:?}") }
    }
}

pub type Outcome<T = Value> = Result<T, Failure>;

/// Fences that stay held until the driver exits.
pub type Held = Vec<Box<dyn Any + Send>>;

async fn answer(line: &str, held: &mut Held) -> serde_json::Result<Outcome> {
    /// Tells a session request from the others.
    #[derive(Deserialize)]
    struct Peek {
        session: Option<serde::de::IgnoredAny>,
    }
    Ok(match serde_json::from_str::<Peek>(line)?.session {
        None => blobs::run(serde_json::from_str(line)?, held).await,
        #[cfg(feature = "meta")]
        Some(_) => Box::pin(sessions::run(serde_json::from_str(line)?)).await,
        #[cfg(not(feature = "meta"))]
        Some(_) => return Err(serde::de::Error::custom("sessions need the `meta` feature")),
    })
}

async fn serve() -> Outcome<()> {
    let (mut held, mut line) = (Held::new(), String::new());
    while io::stdin().read_line(&mut line)? > 0 {
        let reply = match answer(&line, &mut held).await {
            Ok(Ok(value)) => json!({"ok": value}),
            Ok(Err(failure)) => json!({"error": failure}),
            Err(error) => json!({"bad_request": error.to_string()}),
        };
        println!("{reply}");
        line.clear();
    }
    Ok(())
}

async fn run(args: Vec<String>) -> Outcome<()> {
    match args.as_slice() {
        [] => serve().await,
        [command, blobs] if command == "verify-all" => peers::verify_all(blobs.as_ref()).await,
        [command, blobs, files] if command == "put-all" => peers::put_all(blobs.as_ref(), files.as_ref()).await,
        _ => Err("usage: driver [verify-all BLOBS_DIR | put-all BLOBS_DIR FILES_DIR]".into()),
    }
}

fn main() -> io::Result<()> {
    // Unoptimised, the session service needs far more stack than the main thread has.
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(256 << 20).build()?;
    let task = runtime.spawn(run(std::env::args().skip(1).collect()));
    if let Err(failure) = runtime.block_on(task)? {
        eprintln!("{}", failure.display);
        process::exit(1);
    }
    // The service's background tasks never end, so do not wait for them.
    process::exit(0)
}
