//! The crate's interface. Each method hands its call to the module whose job it is.

use std::{net::IpAddr, sync::Arc};

use axum::Router;
use drover_database::Database;
use drover_proto::v1::{
    AccountPairing, Bookmarks, ListedPerson, PairingVerdict, Problem, SetPasswordRequest, TotpKey,
    change_person_request::Act,
};
use drover_transport::RelayUrl;
use url::Url;

use crate::{
    admin::{self, Recovery},
    bookmarks,
    clock::Clock,
    codes,
    context::Context,
    errors::database_failed,
    events::{Event, Events},
    federation::{self, Federation, RecheckPolicy},
    hashing::Hasher,
    links, migrate,
    oauth::{self, RedirectPolicy},
    pairing,
    passwords::Passwords,
    people,
    providers::Provider,
    refresh,
    sealing::SealingKeys,
    sign_ins,
    signing::KeyRing,
    tokens, totp,
    types::{Caller, Grant, OWNER, Person, Ticket},
};

/// Knows who people are, and issues and checks the tokens that say so.
///
/// Clones share their state, but not what a later `with_` method sets. So call those first.
#[derive(Clone)]
pub struct Authority {
    cx: Context,
    passwords: Arc<Passwords>,
    federation: Option<Arc<Federation>>,
    redirects: RedirectPolicy,
    flows: Arc<oauth::Flows>,
}

/// Setting up, and maintenance.
impl Authority {
    /// Expects the migrations to have run. It makes and stores its signing key on first use.
    pub async fn open(
        database: Database,
        relay_id: &str,
        sealing: SealingKeys,
        on_event: impl Fn(Event) + Send + Sync + 'static,
    ) -> Result<Self, Problem> {
        migrate::seal_clear_values(&database, &sealing)
            .await
            .map_err(database_failed)?;
        links::void_unused(&database)
            .await
            .map_err(database_failed)?;
        let keys = KeyRing::load(&database, relay_id, &sealing).await?;
        let cx = Context {
            database,
            clock: Clock::default(),
            events: Events::new(on_event),
            keys: Arc::new(keys),
            sealing: Arc::new(sealing),
            hasher: Hasher::default(),
            reporting_person: Arc::default(),
            provider_issuer: None,
        };
        Ok(Self {
            cx,
            passwords: Arc::default(),
            federation: None,
            redirects: RedirectPolicy::default(),
            flows: Arc::default(),
        })
    }

    /// Lets an MCP client's codes go to these redirect addresses, besides loopback.
    pub fn with_mcp_callbacks(mut self, addresses: Vec<String>) -> Self {
        self.redirects.mcp_callbacks = addresses.into();
        self
    }

    /// Lets codes go to the redirect addresses that `is_console` accepts, besides a terminal's own.
    pub fn with_console(
        mut self,
        is_console: impl Fn(&str) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.redirects.is_console = Arc::new(is_console);
        self
    }

    /// While `is_trusted` says no, a sign-in that seems to have expired is refused, but not ended.
    pub fn with_clock_check(
        mut self,
        is_trusted: impl Fn() -> bool + Send + Sync + 'static,
    ) -> Self {
        self.cx.clock.trust_check = Arc::new(is_trusted);
        self
    }

    /// Takes the time, in Unix milliseconds, from `clock`, so that tests need not sleep.
    #[doc(hidden)]
    pub fn with_clock(mut self, clock: impl Fn() -> u64 + Send + Sync + 'static) -> Self {
        self.cx.clock.source = Arc::new(clock);
        self
    }

    /// Lets people sign in through a provider. The caller must also run [`Self::run_rechecks`].
    pub fn with_provider(
        mut self,
        provider: Provider,
        public_url: &RelayUrl,
        policy: RecheckPolicy,
    ) -> Result<Self, Problem> {
        self.cx.provider_issuer = Some(provider.issuer().into());
        self.federation = Some(Arc::new(Federation::new(provider, public_url, policy)?));
        Ok(self)
    }

    /// Returns the routes that need no sign-in, because they make and end one.
    pub fn routes(&self) -> Router {
        oauth::router(oauth::Server {
            cx: self.cx.clone(),
            passwords: self.passwords.clone(),
            federation: self.federation.clone(),
            redirects: self.redirects.clone(),
            flows: self.flows.clone(),
        })
    }

    /// A cluster's other relays need these keys for when they lead.
    pub fn sealing_keys(&self) -> &SealingKeys {
        &self.cx.sealing
    }

    /// Replaces the signing secret. Access tokens and tickets stop working, and their holders get
    /// new ones. Sign-ins go on.
    pub async fn rotate_keys(&self) -> Result<(), Problem> {
        self.cx
            .keys
            .rotate(&self.cx.database, &self.cx.sealing)
            .await
    }

    /// Drops the rows that have expired. Nothing relies on it to refuse them.
    pub async fn prune(&self) -> Result<(), Problem> {
        codes::prune(&self.cx).await?;
        refresh::prune_spent_tokens(&self.cx).await?;
        sign_ins::prune(&self.cx).await
    }

    /// Ends everybody's sign-ins but `spared`, and returns how many. It is for a database that has
    /// lost its latest changes.
    pub async fn end_all_after_loss(&self, spared: &[String]) -> Result<usize, Problem> {
        sign_ins::end_all_after_loss(&self.cx, spared).await
    }
}

/// Tokens, tickets and links.
impl Authority {
    /// Checks the access token of a call that did not come by plain HTTP.
    pub async fn authenticate(&self, access_token: &str) -> Result<Caller, Problem> {
        self.authenticate_at(None, access_token).await
    }

    /// Checks an access token, at the cost of one signature check and one read by primary key.
    /// `listener` is the plain HTTP listener that the call came by.
    pub async fn authenticate_at(
        &self,
        listener: Option<&str>,
        access_token: &str,
    ) -> Result<Caller, Problem> {
        tokens::authenticate(&self.cx, listener, access_token).await
    }

    /// Returns a ticket that admits only the node with this public key, and only to this relay.
    pub fn issue_ticket(&self, caller: &Caller, node_key: &[u8]) -> Result<String, Problem> {
        tokens::issue_ticket(&self.cx, caller, node_key)
    }

    pub async fn check_ticket(&self, ticket: &str, node_key: &[u8]) -> Result<Ticket, Problem> {
        tokens::check_ticket(&self.cx, ticket, node_key).await
    }

    /// Returns the secret part of a one-click link. The sign-in that it buys ends with the
    /// caller's.
    pub async fn issue_link(&self, caller: &Caller) -> Result<String, Problem> {
        links::issue(&self.cx, &caller.person_id, Some(&caller.sign_in)).await
    }

    /// Returns a ticket that shows a device on the LAN who the caller is.
    pub async fn issue_pairing_ticket(
        &self,
        caller: &Caller,
        request: &AccountPairing,
    ) -> Result<String, Problem> {
        pairing::issue_ticket(&self.cx, self.federation.as_ref(), caller, request).await
    }

    /// Tells a device whether a client's ticket is from the person whom the device is signed in as.
    pub async fn check_pairing_ticket(
        &self,
        caller: &Caller,
        request: &AccountPairing,
    ) -> Result<PairingVerdict, Problem> {
        pairing::check_ticket(&self.cx, self.federation.as_ref(), caller, request).await
    }
}

/// The owner. None of these asks for a password, since they are for the process that holds the
/// relay's database anyway.
impl Authority {
    pub async fn has_owner(&self) -> Result<bool, Problem> {
        people::has_owner(&self.cx).await
    }

    /// Makes the first person, named `owner`.
    pub async fn create_owner(&self, password: &str) -> Result<(), Problem> {
        admin::create_owner(&self.cx, password).await
    }

    pub async fn sign_in_owner(&self) -> Result<Grant, Problem> {
        admin::sign_in_owner(&self.cx).await
    }

    pub async fn issue_owner_link(&self) -> Result<String, Problem> {
        let owner = people::find(&self.cx, OWNER).await?;
        links::issue(&self.cx, &owner.id, None).await
    }

    /// Sets the owner's password, removes their second factor, and ends their operator sign-ins.
    pub async fn recover_owner(&self, recovery: &Recovery) -> Result<(), Problem> {
        admin::recover_owner(&self.cx, recovery).await
    }
}

/// People, as admins see and change them.
impl Authority {
    pub async fn people(&self) -> Result<Vec<Person>, Problem> {
        people::all(&self.cx).await
    }

    /// Returns everybody, with the details that `drover people` shows.
    pub async fn list_people(&self) -> Result<Vec<ListedPerson>, Problem> {
        people::list(&self.cx).await
    }

    pub async fn find(&self, name_or_id: &str) -> Result<ListedPerson, Problem> {
        people::find(&self.cx, name_or_id).await
    }

    pub async fn add_person(
        &self,
        actor: &str,
        name: &str,
        password: &str,
    ) -> Result<ListedPerson, Problem> {
        admin::add_person(&self.cx, actor, name, password).await
    }

    /// Returns the person as they now are, or as they were until they were removed.
    pub async fn change_person(
        &self,
        actor: &str,
        name_or_id: &str,
        act: Act,
    ) -> Result<ListedPerson, Problem> {
        admin::change_person(&self.cx, actor, name_or_id, act).await
    }
}

/// A person's own account.
impl Authority {
    /// Takes the current password and the second factor, so that a stolen sign-in cannot take the
    /// account over. It also ends the person's other operator sign-ins. Node-only sign-ins go on.
    pub async fn set_password(
        &self,
        caller: &Caller,
        request: &SetPasswordRequest,
        from: Option<IpAddr>,
    ) -> Result<(), Problem> {
        self.passwords
            .set_password(&self.cx, caller, request, from)
            .await
    }

    /// Makes a key for one-time codes. They are asked for only once [`Self::confirm_totp`] has seen
    /// one.
    pub async fn enrol_totp(&self, caller: &Caller) -> Result<TotpKey, Problem> {
        totp::enrol(&self.cx, caller).await
    }

    pub async fn confirm_totp(&self, caller: &Caller, typed: &str) -> Result<(), Problem> {
        self.passwords.totp.confirm(&self.cx, caller, typed).await
    }

    /// It takes a code, so that a stolen sign-in is not enough.
    pub async fn remove_totp(&self, caller: &Caller, typed: &str) -> Result<(), Problem> {
        self.passwords.totp.remove(&self.cx, caller, typed).await
    }

    pub async fn bookmarks(&self, caller: &Caller) -> Result<Bookmarks, Problem> {
        bookmarks::read(&self.cx, self.federation.as_ref(), caller).await
    }

    /// It fails if the bookmarks have changed since the version in `new` was read.
    pub async fn replace_bookmarks(&self, caller: &Caller, new: &Bookmarks) -> Result<(), Problem> {
        bookmarks::replace(&self.cx, self.federation.as_ref(), caller, new).await
    }
}

/// The provider, if the relay has one.
impl Authority {
    pub fn provider(&self) -> Option<&Provider> {
        Some(&self.federation.as_ref()?.provider)
    }

    /// Returns the address that the provider must know as the relay's redirect address.
    pub fn redirect_uri(&self) -> Option<Url> {
        let federation = self.federation.as_ref()?;
        Some(federation.public_address(oauth::PROVIDER_CALLBACK_PATH))
    }

    /// Sees that the provider answers as one should. [`Self::provider_warning`] then has the
    /// result.
    pub async fn probe_provider(&self) {
        if let Some(federation) = &self.federation {
            federation.probe().await;
        }
    }

    /// Says what was wrong when the provider was last asked, if anything was.
    pub fn provider_warning(&self) -> Option<String> {
        self.federation.as_ref()?.warning()
    }

    /// Asks the provider about each sign-in that is due. It never returns.
    pub async fn run_rechecks(self) {
        match &self.federation {
            Some(federation) => federation.run_rechecks(&self.cx).await,
            None => std::future::pending().await,
        }
    }

    /// Returns the person who has signed in with this account, if one has.
    pub async fn person_at(&self, issuer: &str, subject: &str) -> Result<Option<Person>, Problem> {
        federation::person_at(&self.cx, issuer, subject).await
    }
}
