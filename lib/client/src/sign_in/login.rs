//! Starting and ending a sign-in.

use drover_proto::{ErrorCode, v1::Problem};
use drover_transport::{
    ConnectError, Connection, Dialer, Fingerprint, Preference, RelayUrl, Trust,
};

use super::{
    Console, Scope, SignIn, Store, Tokens,
    browser::CallbackListener,
    console::SystemConsole,
    device_code::DeviceCode,
    oauth::{self, Flow},
};

const DEFAULT_USER: &str = "owner";
const PASSWORD_TRIES: u32 = 3;
/// A login in the terminal reads its redirect instead of following it, so nothing listens here.
const UNUSED_CALLBACK_PORT: u16 = 1;

// A doc comment here would become the help text of each command that takes these flags.
#[derive(Debug, Clone, Default, clap::Args)]
pub struct LoginOptions {
    /// Trust the relay whose CA has this fingerprint, as the relay prints it when it starts
    #[arg(
        long = "ca-fingerprint",
        alias = "fingerprint",
        env = "DROVER_CA_FINGERPRINT",
        value_name = "SHA256"
    )]
    pub fingerprint: Option<Fingerprint>,
    /// Sign in as this person, in the terminal [default: owner]
    #[arg(long, value_name = "NAME")]
    pub user: Option<String>,
    /// Read the password from the first line of stdin
    #[arg(long)]
    pub password_stdin: bool,
    /// The code from your authenticator app, where there is no terminal to ask for it
    #[arg(long, value_name = "CODE")]
    pub totp: Option<String>,
    /// Sign in with a browser, even if the terminal would do
    #[arg(long, conflicts_with_all = ["user", "password_stdin", "totp"])]
    pub browser: bool,
    /// Sign in with a code to enter in a browser on another device
    #[arg(long, conflicts_with_all = ["user", "password_stdin", "totp", "browser"])]
    pub device_code: bool,
}

enum Method {
    Terminal,
    Browser,
    DeviceCode,
    /// Both are offered, and the one that the person takes up first is used.
    CodeOrTerminal,
}

/// Signs in, stores the result and ends the sign-in that it replaces. An operator's sign-in
/// becomes the current one; a node's only if there is none.
pub async fn login(
    store: &Store,
    url: RelayUrl,
    preference: Preference,
    scope: Scope,
    options: &LoginOptions,
) -> Result<SignIn, Problem> {
    login_on(&SystemConsole, store, url, preference, scope, options).await
}

/// As [`login`], talking to the person somewhere other than this process's terminal.
pub async fn login_on(
    console: &impl Console,
    store: &Store,
    url: RelayUrl,
    preference: Preference,
    scope: Scope,
    options: &LoginOptions,
) -> Result<SignIn, Problem> {
    if scope == Scope::Operator {
        store.check_context(&url)?;
    }
    let (dialer, connection) = connect_with_trust(
        console,
        store,
        Dialer::new(url, Trust::default()).preferring(preference),
        options,
    )
    .await?;
    let has_provider = oauth::has_provider(&connection).await?;
    // Without this list the sign-in knows only the address that was given, until its next refresh.
    let relays = match oauth::relay_info(&connection).await {
        Some(relay_info) => RelayUrl::from_wire(&relay_info.relays),
        None => Vec::new(),
    };
    connection.close().await;
    let tokens = match options.method(console, &dialer.trust, has_provider) {
        Method::Terminal => {
            in_terminal(
                console,
                &dialer,
                scope,
                options,
                user(console, options).await?,
            )
            .await?
        }
        Method::Browser => in_browser(console, &dialer, scope).await?,
        Method::DeviceCode => by_code(console, &dialer, scope).await?,
        Method::CodeOrTerminal => by_code_or_in_terminal(console, &dialer, scope, options).await?,
    };
    let sign_in = SignIn {
        url: dialer.url.clone(),
        relays,
        trust: dialer.trust.clone(),
        scope,
        tokens,
    };
    save(console, store, &dialer, sign_in).await
}

/// Stores a new sign-in, and revokes whichever of the old and the new one is not kept.
async fn save(
    console: &impl Console,
    store: &Store,
    dialer: &Dialer,
    sign_in: SignIn,
) -> Result<SignIn, Problem> {
    let stored = store.insert(&sign_in).await;
    let unwanted = match &stored {
        // Under another CA this may be another relay, which must not see the old token.
        Ok(replaced) => replaced
            .as_ref()
            .filter(|old| old.trust == sign_in.trust || old.trust.overlaps(&sign_in.trust)),
        Err(_) => Some(&sign_in),
    };
    if let Some(unwanted) = unwanted
        && let Err(problem) = revoke(dialer, &unwanted.tokens).await
    {
        console.say(&format!(
            "A sign-in that is no longer needed is left to expire: {problem}\n"
        ));
    }
    stored.map(|_| sign_in)
}

/// Ends the current sign-in and returns its relay, or `None` if there was none. The tokens
/// leave this machine even if the relay cannot be told.
pub async fn logout(store: &Store) -> Result<Option<RelayUrl>, Problem> {
    match store.find_current()? {
        Some(sign_in) => logout_from(store, sign_in).await.map(Some),
        None => Ok(None),
    }
}

/// As [`logout`], for any of the store's sign-ins.
pub async fn logout_from(store: &Store, sign_in: SignIn) -> Result<RelayUrl, Problem> {
    let revoked = revoke(&sign_in.dialer(), &sign_in.tokens).await;
    let url = sign_in.url;
    store.forget(&url).await?;
    revoked.map(|()| url).map_err(|problem| {
        let state = "signed out on this machine, but the relay was not told and keeps the sign-in \
                     until it expires";
        Problem::new(ErrorCode::Unreachable, format!("{state}: {problem}"))
    })
}

impl LoginOptions {
    fn method(&self, console: &impl Console, trust: &Trust, has_provider: bool) -> Method {
        if self.password_stdin || self.user.is_some() || self.totp.is_some() {
            return Method::Terminal;
        }
        if self.browser {
            return Method::Browser;
        }
        if self.device_code {
            return Method::DeviceCode;
        }
        let could_type = console.is_terminal() && !has_provider;
        match console.has_display() {
            // A browser would warn about a private CA, and could not tell it from an impostor's.
            true if could_type && !trust.pins.is_empty() => Method::Terminal,
            true => Method::Browser,
            false if could_type => Method::CodeOrTerminal,
            false => Method::DeviceCode,
        }
    }
}

/// Settles whom to trust, and sees that the relay answers, before anybody types a password.
async fn connect_with_trust(
    console: &impl Console,
    store: &Store,
    mut dialer: Dialer,
    options: &LoginOptions,
) -> Result<(Dialer, Connection), Problem> {
    let remembered = store.trust(&dialer.url)?;
    let known = options
        .fingerprint
        .map(|pin| Trust { pins: vec![pin] })
        .or(remembered);
    let is_first_visit = known.is_none();
    dialer.trust = known.unwrap_or_default();
    let connect = async |dialer: &Dialer| {
        dialer
            .connect_when_there_is_room(|text| console.say(text))
            .await
    };
    let connection = match connect(&dialer).await {
        Ok(connection) => connection,
        Err(ConnectError::UnknownCa(shown)) if is_first_visit => {
            confirm(console, &dialer.url, shown).await?;
            dialer.trust.pins.push(shown);
            connect(&dialer).await?
        }
        Err(ConnectError::UnknownCa(shown) | ConnectError::WrongCa(shown))
            if options.fingerprint.is_none() =>
        {
            return Err(changed_ca(&dialer.url, shown));
        }
        Err(error @ ConnectError::Unreachable { .. })
            if is_first_visit && let Some(bare) = dialer.url.to_string().strip_suffix(":8443") =>
        {
            let mut problem = Problem::from(error);
            problem.message += &format!("; for port 443, write {bare}");
            return Err(problem);
        }
        Err(error) => return Err(error.into()),
    };
    Ok((dialer, connection))
}

async fn confirm(
    console: &impl Console,
    url: &RelayUrl,
    shown: Fingerprint,
) -> Result<(), Problem> {
    if console.is_terminal() {
        console.say(&format!(
            "{url} has a CA that this machine does not know. Its fingerprint is\n  {shown}\n\
             Is that what the relay printed when it started (as a service, in \
             `journalctl -u drover-relay`)? [y/N] "
        ));
        if console
            .line()
            .await
            .is_some_and(|line| matches!(line.to_ascii_lowercase().as_str(), "y" | "yes"))
        {
            return Ok(());
        }
    }
    let advice = format!(
        "if the relay printed the same fingerprint when it started, pass --ca-fingerprint {shown}"
    );
    Err(Problem::new(
        ErrorCode::UntrustedRelay,
        format!("{url} has a CA that this machine does not know; {advice}"),
    ))
}

fn changed_ca(url: &RelayUrl, shown: Fingerprint) -> Problem {
    let message = format!(
        "the CA of {url} has changed since the last sign-in (it now shows {shown}); either the \
         relay was set up anew or someone is in between, so get the fingerprint from its admin \
         and pass that with --ca-fingerprint"
    );
    Problem::new(ErrorCode::UntrustedRelay, message)
}

/// Dials after each prompt, since a person may take longer than a connection lasts.
async fn in_terminal(
    console: &impl Console,
    dialer: &Dialer,
    scope: Scope,
    options: &LoginOptions,
    mut name: String,
) -> Result<Tokens, Problem> {
    let flow = Flow::start(&dialer.url, scope, UNUSED_CALLBACK_PORT)?;
    let mut tries_left = if options.password_stdin {
        1
    } else {
        PASSWORD_TRIES
    };
    loop {
        let password = console
            .password(
                options.password_stdin,
                format!("Password for {name} at {}: ", dialer.url),
            )
            .await?;
        let submit = async |totp: String| {
            let connection = dialer.connect().await?;
            let code = flow
                .submit(
                    &connection,
                    [("user", &name), ("password", &password), ("totp", &totp)],
                )
                .await?;
            Ok::<_, Problem>((code, connection))
        };
        tries_left -= 1;
        let submitted = match submit(options.totp.clone().unwrap_or_default()).await {
            Err(problem) if problem.code() == ErrorCode::TotpRequired => {
                submit(totp(console, problem).await?).await
            }
            submitted => submitted,
        };
        match submitted {
            Err(problem) if problem.code() == ErrorCode::NotSignedIn && tries_left > 0 => {
                console.say(&format!("{problem}\n"));
                name = user(console, options).await?;
            }
            Ok((code, connection)) => return finish(flow, code, connection).await,
            Err(problem) => return Err(problem),
        }
    }
}

async fn totp(console: &impl Console, asked: Problem) -> Result<String, Problem> {
    let missing = Problem::new(
        ErrorCode::NotSignedIn,
        format!("{asked}; pass it with --totp"),
    );
    if !console.is_terminal() {
        return Err(missing);
    }
    console.say("One-time code: ");
    console
        .line()
        .await
        .filter(|line| !line.is_empty())
        .ok_or(missing)
}

async fn user(console: &impl Console, options: &LoginOptions) -> Result<String, Problem> {
    if options.user.is_some() || options.password_stdin {
        return Ok(options.user.as_deref().unwrap_or(DEFAULT_USER).to_owned());
    }
    console.say(&format!("User [{DEFAULT_USER}]: "));
    let typed = console
        .line()
        .await
        .ok_or_else(|| Problem::invalid("no user was given; type one, or pass --user"))?;
    Ok(if typed.is_empty() {
        DEFAULT_USER.to_owned()
    } else {
        typed
    })
}

async fn in_browser(
    console: &impl Console,
    dialer: &Dialer,
    scope: Scope,
) -> Result<Tokens, Problem> {
    let callback = CallbackListener::bind().await?;
    let flow = Flow::start(&dialer.url, scope, callback.port)?;
    console.say(&format!(
        "Sign in at this address:\n\n  {}\n\n",
        flow.address
    ));
    warn_of_private_ca(console, dialer);
    if console.has_display() {
        console.open(flow.address.as_str());
    }
    let code = callback.wait(&flow.expected, console).await;
    // The prompt for a pasted address may have left its line open.
    console.say(if console.is_terminal() { "\n" } else { "" });
    finish(flow, code?, dialer.connect().await?).await
}

async fn by_code(console: &impl Console, dialer: &Dialer, scope: Scope) -> Result<Tokens, Problem> {
    let code = DeviceCode::start(dialer, scope).await?;
    code.show(console);
    warn_of_private_ca(console, dialer);
    code.wait().await
}

async fn by_code_or_in_terminal(
    console: &impl Console,
    dialer: &Dialer,
    scope: Scope,
    options: &LoginOptions,
) -> Result<Tokens, Problem> {
    let name = match DeviceCode::start(dialer, scope).await {
        Ok(code) => {
            code.show(console);
            console.say("Or sign in here.\n");
            tokio::select! {
                tokens = code.wait() => return tokens.inspect(|_| console.say("\n")),
                name = user(console, options) => name?,
            }
        }
        Err(_) => user(console, options).await?,
    };
    in_terminal(console, dialer, scope, options, name).await
}

fn warn_of_private_ca(console: &impl Console, dialer: &Dialer) {
    if !dialer.trust.pins.is_empty() {
        console.say(
            "A browser warns about this relay's CA unless it was given it. A password needs none: \
             use --user.\n",
        );
    }
}

async fn finish(flow: Flow, code: String, connection: Connection) -> Result<Tokens, Problem> {
    let tokens = flow.finish(&connection, code).await;
    connection.close().await;
    tokens
}

async fn revoke(dialer: &Dialer, tokens: &Tokens) -> Result<(), Problem> {
    let connection = dialer.connect().await?;
    let revoked = oauth::revoke(&dialer.url, &connection, tokens).await;
    connection.close().await;
    revoked
}
