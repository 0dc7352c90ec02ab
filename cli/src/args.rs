//! The command line.

use clap::{Parser, Subcommand};
use drover_host::HomeOption;
use drover_runtime::OwnerCommand;
use drover_transport::RelayUrl;

use crate::{
    commands::{
        access, account, assistant, bench, bridge, browser, change, completions, config, contexts,
        describe, export, fleet, help, host, jobs, lan, lease, look, mcp, open, people, relay,
        releases, report, rotate, run, secrets, streams,
    },
    direct::Via,
    show::Format,
};

/// Run commands, roll out changes and drive browsers, on one node or a whole fleet.
#[derive(Parser)]
#[command(name = "drover", version, help_template = help::OVERVIEW, max_term_width = 110)]
#[command(disable_help_subcommand = true)]
#[command(arg = context_flag().env("DROVER_CONTEXT"), mut_subcommands = with_context)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub home: HomeOption,
    #[arg(from_global)]
    pub context: Option<String>,
    /// Through the relay, or to paired nodes on the local network; auto takes that way when the
    /// relay is out of reach
    #[arg(
        long,
        global = true,
        default_value = "auto",
        env = "DROVER_VIA",
        ignore_case = true,
        help_heading = "Global options"
    )]
    pub via: Via,
    /// Print one JSON document
    #[arg(long, global = true, help_heading = "Global options")]
    json: bool,
    /// Print a line of JSON for each result as it comes
    #[arg(
        long,
        global = true,
        conflicts_with = "json",
        help_heading = "Global options"
    )]
    jsonl: bool,
    /// Describe the command in JSON, for a model or a program
    #[arg(long = "llm-help", global = true, help_heading = "Global options")]
    _llm_help: bool,
}

fn context_flag() -> clap::Arg {
    let help = "Use this one of the home's relays instead of the current one";
    clap::Arg::new("context")
        .long("context")
        .value_name("NAME")
        .help(help)
        .help_heading("Global options")
}

/// One of Kelpie's methods has a `--context` of its own, so for `browser` this one must come first.
fn with_context(command: clap::Command) -> clap::Command {
    if command.get_name() == "browser" {
        command
    } else {
        command.arg(context_flag().global(true))
    }
}

// Building every command's flags would cost each run 3 ms.
#[derive(Subcommand)]
#[command(defer = true)]
#[allow(clippy::large_enum_variant, reason = "a process parses only one")]
pub enum Command {
    /// Run a command on servers
    Run(run::Args),
    #[command(flatten)]
    Stream(streams::Command),
    /// Drive the browsers of devices
    Browser(browser::Args),
    /// Carry a site's sign-in from one device to others
    Session(browser::session::Args),
    /// Hold one ready device for a run of commands
    Lease(lease::Lease),
    /// Free leased devices
    Release(lease::Release),
    /// Launch, list and stop named browsers on this machine
    #[cfg(feature = "device")]
    #[command(subcommand)]
    Local(crate::commands::local::Command),
    /// List the devices and servers on the local network
    Discover(lan::Discover),
    /// Ask a device or a server on the local network to let this computer in
    Pair(lan::Pair),
    /// Read facts from servers: system, services, software, ports, disks, processes, logs, files
    Look(look::Args),
    /// Write, edit, remove or restore a file
    File(change::file::Args),
    /// Start, stop, restart, reload, enable or disable a service
    Service(change::system::Service),
    /// Install, remove or upgrade packages
    Package(change::system::Package),
    /// Make a MariaDB database and its user
    Database(change::system::Database),
    /// Reboot servers, and see them return
    Reboot(change::system::Reboot),
    /// Replace the agent of servers by the relay's; one that does not link is not kept
    Upgrade(releases::Upgrade),
    /// Roll out a plan of several steps
    Apply(change::apply::Args),
    /// Show what differs from how changes left it; accept that, or put it back
    Drift(change::drift::Args),
    #[command(flatten)]
    Assistant(assistant::Command),
    /// Serve the fleet to an MCP client, as tools that ask a person before they change anything
    Mcp(mcp::Args),
    /// List, download and delete the models that this home's device can run
    #[cfg(feature = "device")]
    #[command(subcommand)]
    Ai(crate::commands::models::Command),
    /// Say what this installation offers and reaches, for a program
    Describe(describe::Args),
    /// Show the help of a topic or a command; `all` lists every command
    Help {
        /// Its name
        #[arg(value_name = "TOPIC")]
        words: Vec<String>,
    },
    /// Explain a command, a browser method, a step of a plan, or an error's code
    #[command(
        after_help = "Examples:\n  drover explain token create\n  drover explain click\n  drover \
                      explain service"
    )]
    Explain {
        /// Its name
        #[arg(value_name = "NAME")]
        words: Vec<String>,
    },
    /// List nodes, with their addresses and facts
    Nodes(fleet::Nodes),
    /// Open the web console, signed in as you
    Open(open::Args),
    /// List recent jobs
    Jobs {
        /// How many, newest first
        #[arg(long, value_name = "N", default_value_t = 20)]
        limit: u32,
    },
    /// Show, follow, pause, cancel or undo a job
    Job(jobs::Args),
    /// List the jobs and conversations that await approval
    Approvals,
    /// Approve a change, another person's job or what a model proposes
    Approve(jobs::Approve),
    /// Turn down a job that awaits approval
    Deny {
        /// From `drover approvals`
        #[arg(value_name = "JOB")]
        id: String,
    },
    /// Write past jobs as a plan that `apply` accepts
    Export(export::Args),
    /// Write up a job or a period in Markdown
    Report(report::Args),
    /// Keep secrets for changes to use
    #[command(subcommand)]
    Secret(secrets::Secret),
    /// Show or change how the relay's vault of secrets opens
    Vault {
        #[command(subcommand)]
        subcommand: Option<secrets::Vault>,
    },

    /// Make a token with which nodes join the fleet
    Invite(fleet::Invite),
    /// Give nodes labels, which override their own
    Label(fleet::Label),
    /// Give a node another name
    #[command(after_help = "Example:\n  drover rename ip-10-0-3-7 web-21")]
    Rename {
        /// Its present name, or its id
        node: String,
        /// Its new name
        name: String,
    },
    /// Remove nodes from the fleet for good, closing their links
    Revoke(fleet::Revoke),
    #[command(flatten)]
    Access(access::Command),
    /// Read, follow, export or verify the record of who did what
    Audit(access::audit::Args),

    /// Sign in to a relay
    #[command(after_help = "Examples:
  drover login https://relay.example:8443
  drover login relay.example --device-code            Enter a code in a browser elsewhere
  drover login relay.example --ca-fingerprint sha256:… --password-stdin < password.txt")]
    #[group(skip)]
    Login {
        /// The relay [default: the last one]
        url: Option<RelayUrl>,
        #[command(flatten)]
        how: drover_client::sign_in::LoginOptions,
    },
    /// End this home's sign-in
    Logout,
    /// Show who is signed in, and where
    Whoami,
    /// List this home's relays; switch, rename or remove one
    #[command(after_help = "Examples:
  drover login https://staging.example --context staging
  drover --context staging nodes
  drover context use staging")]
    Context {
        #[command(subcommand)]
        subcommand: Option<contexts::Command>,
    },
    /// Set your password, ending your other sign-ins
    Passwd(account::Passwd),
    /// Add a second factor to your password, or remove it
    #[command(subcommand)]
    Totp(people::Totp),
    /// List, add, disable and remove the people who can sign in
    #[command(after_help = "Examples:
  drover people add ada                               Prints a password for her
  drover people disable ada")]
    People {
        #[command(subcommand)]
        subcommand: Option<people::Command>,
    },
    /// On the relay's host: give the owner a new password, and remove their second factor
    RecoverOwner {
        /// Read the new password from stdin
        #[arg(long)]
        password_stdin: bool,
    },

    /// Start a relay, the server `local` and the device `browser`, and sign in
    #[cfg(feature = "agent")]
    Up(crate::commands::up::Args),
    /// Start a relay, and sign in
    #[command(after_help = "Examples:
  drover relay --public-url https://relay.example:8443
  drover relay --listen :443 --public-url https://relay.example --cert fullchain.pem --key key.pem")]
    Relay(relay::RelayArgs),
    /// Make this machine a server node, as drover-agent does
    #[command(after_help = "Examples:
  DROVER_JOIN=TOKEN drover agent --name web-01
  drover agent --sign-in https://relay.example:8443 --access read-only")]
    #[cfg(feature = "agent")]
    Agent {
        #[command(flatten)]
        node: drover_runtime::Options,
        #[command(flatten, next_help_heading = "Server options")]
        server: drover_server::Options,
    },
    /// Make a Chromium on this machine a device node
    #[command(after_help = "Examples:
  DROVER_JOIN=TOKEN drover device --name kiosk --headless
  drover device --sign-in https://relay.example:8443
  drover device --lan --name kiosk                    With no relay")]
    #[cfg(feature = "device")]
    Device {
        #[command(flatten)]
        device: drover_device::Options,
        #[command(flatten)]
        node: drover_runtime::Options,
    },
    /// Present the Kelpie apps on this network to a relay, each as a device
    #[command(after_help = "Examples:
  drover bridge                                       From a home that is signed in
  DROVER_JOIN=TOKEN drover bridge --label site=office --platform ios")]
    Bridge(bridge::Args),
    /// On a node with --lan: list who asks to pair and who is paired; answer, or revoke
    Pairing {
        #[command(subcommand)]
        subcommand: Option<drover_runtime::PairingCommand>,
    },
    /// This home's own relay for servers on the local network, which `--via lan` starts
    #[command(hide = true)]
    LanRelay,
    #[command(flatten)]
    Owner(OwnerCommand),
    #[command(flatten)]
    Host(host::Command),
    /// Replace one of the relay's own keys, without nodes joining again
    #[command(subcommand)]
    Rotate(rotate::Command),
    /// Print a role's settings file, or check one
    Config(config::Args),
    /// Replace this program by the signed one that the relay, or another source, has
    Update(releases::update::Args),
    /// Sign a folder of programs with a key that the relay does not have
    SignRelease(releases::Sign),
    /// Remove Drover from this machine
    #[cfg(feature = "agent")]
    Cleanup(drover_server::setup::Cleanup),
    /// Write man pages and completions, for a package
    #[command(hide = true)]
    #[cfg(feature = "agent")]
    Manual { folder: std::path::PathBuf },
    /// Say why this home's sign-in or its nodes cannot reach their relay
    Doctor(drover_runtime::doctor::Args),
    /// Put a relay under load, to size it
    #[command(subcommand)]
    Bench(bench::Command),

    /// Print a script by which a shell completes commands, nodes, labels and jobs
    #[command(after_help = "Examples:
  source <(drover completions bash)                   Or zsh
  drover completions fish > ~/.config/fish/completions/drover.fish")]
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// List what could end a command line, for those scripts
    #[command(hide = true)]
    Complete(completions::Args),
}

/// What has to be settled about a command before it runs.
#[derive(Default)]
pub struct Startup {
    /// It has flags that may hold a secret. Any other command may have such a flag among the words
    /// that it passes on, which must stay there.
    pub hides_secret_flags: bool,
    /// It never acts with `DROVER_TOKEN`.
    pub ignores_token: bool,
    /// It gains more from a thread on each core than starting those threads costs.
    pub uses_every_core: bool,
}

impl Startup {
    const RELAY: Self = Self {
        hides_secret_flags: true,
        ignores_token: true,
        uses_every_core: true,
    };
}

impl Command {
    pub fn startup(&self) -> Startup {
        match self {
            Self::Relay(_) => Startup::RELAY,
            #[cfg(feature = "agent")]
            Self::Up(_) => Startup::RELAY,
            #[cfg(feature = "agent")]
            Self::Agent { .. } => Startup {
                uses_every_core: false,
                ..Startup::RELAY
            },
            #[cfg(feature = "device")]
            Self::Device { .. } => Startup {
                uses_every_core: false,
                ..Startup::RELAY
            },
            Self::LanRelay => Startup {
                hides_secret_flags: false,
                ..Startup::RELAY
            },
            Self::Bench(_) => Startup {
                ignores_token: false,
                ..Startup::RELAY
            },
            Self::Bridge(_) | Self::Doctor(_) | Self::Host(_) => Startup {
                hides_secret_flags: true,
                ..Startup::default()
            },
            Self::Login { .. } | Self::Logout | Self::Context { .. } => Startup {
                ignores_token: true,
                ..Startup::default()
            },
            _ => Startup::default(),
        }
    }

    /// The selector of a command that starts a job on servers.
    pub fn servers(&self) -> Option<&str> {
        Some(match self {
            Self::Run(args) => &args.selector,
            Self::Look(args) => &args.selector,
            Self::File(args) => &args.selector,
            Self::Service(args) => &args.selector,
            Self::Package(args) => &args.selector,
            Self::Database(args) => &args.selector,
            Self::Reboot(args) => &args.selector,
            Self::Drift(args) => &args.selector,
            Self::Apply(args) => args.words.split_last()?.1.first()?,
            Self::Stream(command) => command.servers()?,
            _ => return None,
        })
    }
}

impl Cli {
    pub fn format(&self) -> Format {
        match (self.json, self.jsonl) {
            (_, true) => Format::JsonLines,
            (true, _) => Format::Json,
            _ => Format::Text,
        }
    }

    pub fn is_raw(&self) -> bool {
        matches!(&self.command, Command::Run(args) if args.raw)
            || matches!(&self.command, Command::Stream(command) if command.is_raw())
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn no_flags_clash() {
        super::Cli::command().debug_assert();
    }

    /// The doc comment of a flattened struct would replace it once the command's flags are built.
    #[test]
    fn each_command_keeps_its_description() {
        for mut command in super::Cli::command().get_subcommands().cloned() {
            let about = command.get_about().cloned();
            command.build();
            assert_eq!(command.get_about(), about.as_ref());
        }
    }

    #[test]
    #[cfg(all(feature = "agent", feature = "device"))]
    fn each_command_is_in_one_topic_and_the_overview_names_only_what_exists() {
        use super::help::{OVERVIEW, topics::TOPICS};

        let root = super::Cli::command();
        let shown = root
            .get_subcommands()
            .filter(|command| !command.is_hide_set());
        let mut commands: Vec<&str> = shown.map(clap::Command::get_name).collect();
        let in_topics = TOPICS
            .iter()
            .flat_map(|topic| topic.commands.split_whitespace());
        let mut in_topics: Vec<&str> = in_topics.collect();
        commands.sort_unstable();
        in_topics.sort_unstable();
        assert_eq!(commands, in_topics);

        let rows = OVERVIEW.lines().filter_map(|line| line.strip_prefix("  "));
        let (topics, others): (Vec<&str>, Vec<&str>) = rows
            .clone()
            .filter_map(|row| row.split(' ').next())
            .partition(|name| !commands.contains(name));
        assert_eq!(topics, TOPICS.map(|topic| topic.name));
        assert!(others.contains(&"run"));
        for example in rows.filter_map(|row| row.split_once("  drover ")) {
            let words = shlex::split(&format!("drover {}", example.1)).unwrap();
            root.clone().try_get_matches_from(words).unwrap();
        }
    }
}
