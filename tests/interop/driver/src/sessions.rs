//! meerkat's session service, on a realm or on a Meta state directory, with a fake model.
//!
//! The service keeps its locks until the process ends, so send each request to a driver of its own.

use std::{path::PathBuf, sync::Arc};

use meerkat::{AgentFactory, Config, FactoryAgentBuilder, PersistenceBundle, PersistentSessionService, surface};
use meerkat_client::TestClient;
use meerkat_core::image_content::MAX_REALTIME_USER_IMAGE_PROJECTION_BYTES;
use meerkat_core::service::{
    CreateSessionRequest, DeferredPromptPolicy, InitialTurnPolicy, SessionServiceHistoryExt,
    SessionServiceTranscriptEditExt, SessionTranscriptRevisionListQuery,
};
use meerkat_core::{BlobStore, ContentInput, Provider, RealmId, RealtimeTranscriptEvent, Session, SessionId};
use meerkat_runtime::store::{SqliteRuntimeStore, whole_blob_repair::repair_whole_blob_audited_endpoint};
use meerkat_runtime::{CompletionOutcome, Input, LogicalRuntimeId, MeerkatMachine, PromptInput};
use meerkat_store::RealmBackend;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Failure, Outcome, blobs::Store};

#[derive(Deserialize)]
pub struct Request {
    session: Call,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Call {
    target: Target,
    /// Where the agent factory may keep files.
    scratch: PathBuf,
    action: Action,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum Target {
    /// `backend` matters only for a new realm.
    Realm { root: PathBuf, id: String, backend: Option<RealmBackend> },
    /// A state directory of Meta 0.9.4 or later. `strict` hides the store's attestation.
    Meta { path: PathBuf, strict: bool },
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum Action {
    New { content: ContentInput },
    Defer { content: ContentInput },
    Turn { id: SessionId, content: ContentInput },
    Speak { id: SessionId, event: RealtimeTranscriptEvent },
    Repair { id: SessionId, database: PathBuf, apply: bool, accept_shorter: bool },
    Load { id: SessionId },
    Fork { id: SessionId, at: Option<usize> },
    Realtime { id: SessionId },
    Rewrite { id: SessionId, request: meerkat_core::service::SessionTranscriptRewriteRequest },
    Revisions { id: SessionId },
    Revision { id: SessionId, revision: String },
}

impl Target {
    async fn open(self) -> Outcome<PersistenceBundle> {
        Ok(match self {
            Self::Realm { root, id, backend } => meerkat::open_realm_persistence_in(&root, &id, backend, None).await?.1,
            Self::Meta { path, strict } => {
                let store = if strict { Store::MetaStrict } else { Store::Meta };
                let blobs = store(path.join("blobs")).open()?;
                let pair = meerkat_meta::mob_handle_runtime::open_native_session_pair(&path, &RealmId::parse("meta")?)?;
                PersistenceBundle::new(pair.0, pair.1, blobs)?
            }
        })
    }
}

struct Host {
    service: Arc<PersistentSessionService<FactoryAgentBuilder>>,
    machine: Arc<MeerkatMachine>,
    blobs: Arc<dyn BlobStore>,
}

impl Host {
    fn start(stores: PersistenceBundle, scratch: PathBuf) -> Outcome<Self> {
        let mut agents = FactoryAgentBuilder::new(AgentFactory::new(scratch), Config::default());
        agents.default_llm_client = Some(Arc::new(TestClient::for_provider(Provider::OpenAI)));
        let blobs = stores.blob_store();
        let (service, machine) = surface::build_runtime_backed_service(agents, 4, stores)?;
        Ok(Self { service: service.into(), machine, blobs })
    }

    async fn load(&self, id: &SessionId) -> Outcome<Session> {
        Ok(self.service.load_authoritative_session(id).await?.ok_or(format!("no session {id}"))?)
    }

    /// Bring the session to life without prompting it. A `deferred` prompt waits for its next turn.
    async fn resume(&self, session: Session, deferred: Option<ContentInput>) -> Outcome<()> {
        let policy = if deferred.is_some() { DeferredPromptPolicy::Stage } else { DeferredPromptPolicy::Discard };
        let idle = CreateSessionRequest {
            model: "gpt-5.4".into(),
            system_prompt: meerkat::SystemPromptOverride::Inherit,
            build: Some(Default::default()),
            initial_turn: InitialTurnPolicy::Defer,
            deferred_prompt_policy: policy,
            prompt: deferred.unwrap_or(ContentInput::Text(String::new())),
            injected_context: vec![],
            event_tx: None,
            labels: None,
            max_tokens: None,
        };
        let (service, machine) = (self.service.clone(), self.machine.clone());
        let executor = move |id| surface::default_persistent_executor(service, machine, id);
        Box::pin(surface::materialize_session(&self.service, &self.machine, session, idle, executor)).await?;
        Ok(())
    }

    /// Run one turn, and wait until the event log has all of it.
    async fn turn(&self, session: Session, content: ContentInput) -> Outcome {
        let id = session.id().clone();
        self.resume(session, None).await?;
        let prompt = Input::Prompt(PromptInput::from_content_input(content, None));
        let (admission, completion) = self.machine.accept_input_with_completion(&id, prompt).await?;
        let outcome = completion.ok_or(format!("{admission:?}"))?.wait().await?;
        self.service.discard_live_session(&id).await?;
        self.service.event_log_await_projection_drain(&id).await?;
        if !matches!(outcome, CompletionOutcome::Completed(_)) {
            return Err(Failure { display: json!(outcome).to_string(), debug: format!("{outcome:?}") });
        }
        Ok(json!(id))
    }

    async fn act(&self, action: Action) -> Outcome {
        Ok(match action {
            Action::New { content } => self.turn(Session::new(), content).await?,
            Action::Turn { id, content } => self.turn(self.load(&id).await?, content).await?,
            Action::Defer { content } => {
                let session = Session::new();
                let id = session.id().clone();
                self.resume(session, Some(content)).await?;
                json!(id)
            }
            Action::Speak { id, event } => {
                self.resume(self.load(&id).await?, None).await?;
                self.service.append_realtime_transcript_event_with_machine(&self.machine, &id, event).await?;
                Value::Null
            }
            Action::Repair { .. } => unreachable!("it needs no service"),
            Action::Load { id } => Value::String(String::from_utf8(self.load(&id).await?.to_persisted_bytes()?)?),
            Action::Fork { id, at } => json!(self.service.fork_durable_session(&id, at, None, None).await?.session_id),
            Action::Realtime { id } => {
                let mut session = self.load(&id).await?;
                session.hydrate_realtime_user_images(&*self.blobs, MAX_REALTIME_USER_IMAGE_PROJECTION_BYTES).await?;
                json!(session.messages())
            }
            Action::Rewrite { id, request } => json!(self.service.rewrite_session_transcript(&id, request).await?),
            Action::Revisions { id } => {
                let all = SessionTranscriptRevisionListQuery { offset: None, limit: None };
                json!(self.service.list_transcript_revisions(&id, all).await?)
            }
            Action::Revision { id, revision } => json!(self.load(&id).await?.transcript_revision_messages(&revision)?),
        })
    }
}

pub async fn run(request: Request) -> Outcome {
    let Call { target, scratch, action } = request.session;
    if let Action::Repair { id, database, apply, accept_shorter } = action {
        let (store, runtime) = (SqliteRuntimeStore::new_whole_blob(database)?, LogicalRuntimeId::for_session(&id));
        return Ok(json!(repair_whole_blob_audited_endpoint(&store, &runtime, apply, accept_shorter).await?));
    }
    Host::start(target.open().await?, scratch)?.act(action).await
}
