//! Whoever asks the core for something. It is plain data, so a job needs no live request.

use std::sync::{Arc, OnceLock};

use data_encoding::HEXLOWER;
use drover_ops::operations::Call;
use drover_proto::{ids, ids::JobId, v1::Kind};

use crate::{exposure::Exposure, principal::Principal};

#[derive(Clone)]
pub struct Operator {
    name: String,
    sign_in: String,
    principal: Principal,
    is_admin: bool,
    /// Clones share it, so that whoever audits a refusal learns what the call was about.
    subject: Arc<OnceLock<CallSubject>>,
    /// It is loaded only for a model, and only when that submits a job.
    pub exposure: Exposure,
}

/// What a call is about, so that the audit entry of a refusal can name its nodes.
pub enum CallSubject {
    /// A selector, and the kind of node that the operation suits.
    Nodes(String, Option<Kind>),
    Job(JobId),
}

impl Operator {
    pub(crate) fn new(name: String, sign_in: String, principal: Principal, is_admin: bool) -> Self {
        Self {
            name,
            sign_in,
            principal,
            is_admin,
            subject: Arc::default(),
            exposure: Exposure::default(),
        }
    }

    /// The name that the audit log gives them, which for a token is `PERSON/TOKEN`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The id of their credential, which is a sign-in or a token.
    pub fn sign_in(&self) -> &str {
        &self.sign_in
    }

    pub fn principal(&self) -> &Principal {
        &self.principal
    }

    /// Whether they were an admin when they were identified.
    pub fn is_admin(&self) -> bool {
        self.is_admin
    }

    /// The first subject counts, since a change names its own nodes before the devices that verify
    /// it.
    pub fn note_subject(&self, subject: CallSubject) {
        self.subject.get_or_init(|| subject);
    }

    pub(crate) fn subject(&self) -> Option<&CallSubject> {
        self.subject.get()
    }

    /// The key under which a model's readings are remembered, or `None` for a person. The relay's
    /// own `/mcp` keeps no sessions, so there each credential is one.
    pub fn model_session(&self) -> Option<String> {
        let model = self.principal.model.as_ref()?;
        let name = if model.session.is_empty() {
            &self.sign_in
        } else {
            &model.session
        };
        let key = format!("{} {name}", self.principal.person);
        Some(HEXLOWER.encode(&ids::sha256(key.as_bytes())))
    }

    /// The origin that a model's call would open, if a person has yet to approve it.
    pub fn unapproved_origin(&self, call: &Call) -> Option<String> {
        self.exposure
            .fence(self.principal.model.as_ref()?, call)
            .new_origin
    }
}
