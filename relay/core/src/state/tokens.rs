//! Tokens, which act with a part of their creator's rights.

use std::time::Duration;

use drover_ops::access::Permission;
use drover_proto::{
    ErrorCode, ids,
    ids::Id,
    join::ApiToken,
    limits::MAX_DURATION,
    time::{iso, millis, rough},
    v1::{
        ModelLimits, NewToken, NodeSet, PermissionClass, Problem, Role, Token, TokenList,
        TokenRequest,
    },
};

use super::{Core, access::normalised_name};
use crate::{access::ADMIN, operator::Operator};

const MAX_LIVE_TOKENS: usize = 200;
/// For this long its holder is told that a token has expired, rather than that it is unknown.
pub const ENDED_TOKENS_KEPT: Duration = Duration::from_secs(30 * 86_400);

impl Core {
    /// The record of a token. It may have expired or been revoked, which its rights will say.
    pub fn find_token(&self, token: &ApiToken) -> Result<&Token, Problem> {
        let hash = ids::sha256(&token.0.secret);
        match self.access.tokens.get(&Id::Token.of_hash(&hash)) {
            Some(known) if known.secret_hash == hash[..] => Ok(known),
            _ => Err(Problem::new(
                ErrorCode::NotSignedIn,
                "this relay does not know the token; check DROVER_TOKEN",
            )),
        }
    }

    /// The limits that a token was made with, if it is for a model.
    pub fn model_of_token(&self, id: &str) -> Option<ModelLimits> {
        self.access.tokens.get(id)?.model.clone()
    }

    /// The answer lacks the token's text.
    pub(super) fn create_token(
        &mut self,
        by: &Operator,
        request: &TokenRequest,
        secret: &[u8],
    ) -> Result<NewToken, Problem> {
        if !(1..=millis(MAX_DURATION)).contains(&request.expires_in_ms) {
            return Err(Problem::invalid(format!(
                "a token must expire, within {}",
                rough(MAX_DURATION)
            )));
        }
        let hash = ids::sha256(secret);
        let mut warnings = Vec::new();
        let role = self.role(&request.role)?;
        self.check_held(by, role, request.selector.is_empty())?;
        let id = Id::Token.of_hash(&hash);
        let token = Token {
            name: if request.name.is_empty() {
                id.clone()
            } else {
                normalised_name(&request.name)?
            },
            id,
            creator_id: by.principal().person.clone(),
            creator: by.name().to_owned(),
            role: role.name.clone(),
            reach: Some(self.resolve_node_set(by, &request.selector, &mut warnings)?),
            created_unix_ms: self.now_ms,
            expires_unix_ms: self.now_ms + request.expires_in_ms,
            revoked: false,
            model: request
                .model
                .clone()
                .map(drover_ops::model_limits::checked)
                .transpose()?,
            secret_hash: hash.to_vec().into(),
        };
        self.check_token_fits(&token)?;
        self.audit_new_token(by, &token);
        self.put_access_record(&token.id, Some(token.clone()));
        self.find_next_token_end();
        Ok(NewToken {
            token: Some(self.shown_token(&token)),
            warnings,
            ..NewToken::default()
        })
    }

    fn check_token_fits(&self, token: &Token) -> Result<(), Problem> {
        let own: Vec<&Token> = self
            .live_tokens()
            .filter(|other| other.creator_id == token.creator_id)
            .collect();
        if own.len() >= MAX_LIVE_TOKENS || own.iter().any(|other| other.name == token.name) {
            let why = format!(
                "you have a token of that name, or {MAX_LIVE_TOKENS} tokens; `drover token \
                 revoke` ends one"
            );
            return Err(Problem::invalid(why));
        }
        Ok(())
    }

    fn audit_new_token(&mut self, by: &Operator, token: &Token) {
        let on = NodeSet::describe(&token.reach);
        let until = iso(token.expires_unix_ms);
        self.audit_on(
            by.name(),
            "create_token",
            &token.id,
            self.named_nodes(&token.reach),
            format!(
                "{}: {} on {on}, until {until}{}",
                token.name,
                token.role,
                if token.model.is_some() {
                    ", for a model"
                } else {
                    ""
                }
            ),
        );
    }

    /// This check only says so early: at each use a token is held to its creator's rights anyway.
    fn check_held(&self, by: &Operator, role: &Role, everywhere: bool) -> Result<(), Problem> {
        let rights = self.rights(by.principal())?;
        let on_a_node = |class| {
            self.registry
                .members()
                .any(|member| rights.allows(&member.record, &Permission::of(class)))
        };
        let mut classes = role.rules.iter().flat_map(|rule| rule.classes());
        let lacking =
            classes.find(|class| !rights.is_granted(*class) && (everywhere || !on_a_node(*class)));
        match lacking
            .map(PermissionClass::name)
            .or((role.name == ADMIN && everywhere && !by.is_admin()).then(|| ADMIN.into()))
        {
            Some(lacking) => Err(Problem::new(
                ErrorCode::NotAllowed,
                format!(
                    "a token cannot exceed its creator, and you lack `{lacking}`; choose a lesser \
                     role"
                ),
            )),
            None => Ok(()),
        }
    }

    fn live_tokens(&self) -> impl Iterator<Item = &Token> {
        self.access
            .tokens
            .values()
            .filter(|token| !token.revoked && self.now_ms < token.expires_unix_ms)
    }

    /// A token that is no admin's sees only itself.
    fn tokens_for<'a>(&'a self, by: &'a Operator) -> impl Iterator<Item = &'a Token> {
        let principal = by.principal();
        self.live_tokens().filter(|it| {
            by.is_admin()
                || it.creator_id == principal.person
                    && principal.token.as_ref().is_none_or(|own| *own == it.id)
        })
    }

    pub fn list_tokens(&self, by: &Operator) -> TokenList {
        let mut tokens: Vec<Token> = self
            .tokens_for(by)
            .map(|token| self.shown_token(token))
            .collect();
        tokens.sort_by_key(|token| token.created_unix_ms);
        TokenList { tokens }
    }

    /// `name` is an id, the name of one of the operator's own, or `PERSON/NAME`.
    pub(super) fn revoke_token(&mut self, by: &Operator, name: &str) -> Result<TokenList, Problem> {
        let name = name.trim().to_ascii_lowercase();
        let is_meant = |token: &&Token| {
            token.id == name
                || token.name == name && token.creator_id == by.principal().person
                || name.split_once('/') == Some((&token.creator, &token.name))
        };
        let none = || {
            Problem::new(
                ErrorCode::NoMatch,
                "there is no such token; `drover token list` shows them. Name somebody else's as \
                 PERSON/NAME",
            )
        };
        let token = self
            .tokens_for(by)
            .find(is_meant)
            .cloned()
            .ok_or_else(none)?;
        Ok(TokenList {
            tokens: vec![self.end_token(by.name(), token)],
        })
    }

    pub(super) fn revoke_tokens_of(&mut self, person: &str) {
        for token in self
            .live_tokens()
            .filter(|token| token.creator_id == person)
            .cloned()
            .collect::<Vec<_>>()
        {
            self.end_token("relay", token);
        }
    }

    pub(super) fn revoke_all_tokens(&mut self) {
        // The clock may have gone back or ahead too, so one that seems to have expired is not
        // spared.
        for token in self
            .access
            .tokens
            .values()
            .filter(|token| !token.revoked)
            .cloned()
            .collect::<Vec<_>>()
        {
            self.end_token("relay", token);
        }
    }

    fn end_token(&mut self, actor: &str, token: Token) -> Token {
        let token = Token {
            revoked: true,
            expires_unix_ms: self.now_ms,
            ..token
        };
        self.audit(
            actor,
            "revoke_token",
            &token.id,
            format!("{}/{}", token.creator, token.name),
        );
        self.put_access_record(&token.id, Some(token.clone()));
        self.shown_token(&token)
    }

    fn shown_token(&self, token: &Token) -> Token {
        Token {
            secret_hash: Default::default(),
            reach: self.with_current_names(&token.reach),
            ..token.clone()
        }
    }

    /// This comes before each command, since any of them may send work that has been queued.
    pub(super) fn enforce_token_expiry(&mut self) {
        if self.now_ms >= self.enforcement.next_token_end_ms {
            self.find_next_token_end();
            self.enforcement.is_due = true;
            self.settle();
        }
    }

    pub(super) fn find_next_token_end(&mut self) {
        let ends = self
            .access
            .tokens
            .values()
            .map(|token| token.expires_unix_ms);
        let next = ends.filter(|end_ms| *end_ms > self.now_ms).min();
        self.enforcement.next_token_end_ms = next.unwrap_or(u64::MAX);
    }

    pub(super) fn forget_old_tokens(&mut self, forget_before_ms: u64) {
        let old: Vec<String> = self
            .access
            .tokens
            .values()
            .filter(|token| token.expires_unix_ms < forget_before_ms)
            .map(|token| token.id.clone())
            .collect();
        for id in old {
            self.put_access_record::<Token>(&id, None);
        }
    }
}
