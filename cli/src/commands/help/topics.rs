//! The topics of `drover help`. Each command is in exactly one.

pub struct Topic {
    pub name: &'static str,
    pub title: &'static str,
    /// The names, with spaces between them.
    pub commands: &'static str,
    pub text: &'static str,
}

const fn of_commands(name: &'static str, title: &'static str, commands: &'static str) -> Topic {
    Topic {
        name,
        title,
        commands,
        text: "",
    }
}

pub const TOPICS: [Topic; 12] = [
    Topic {
        name: "selectors",
        title: "Selectors",
        commands: "",
        text: SELECTORS,
    },
    Topic {
        name: "outcomes",
        title: "Outcomes",
        commands: "",
        text: OUTCOMES,
    },
    of_commands(
        "servers",
        "Working on servers",
        "run shell replay cp forward look",
    ),
    of_commands(
        "changes",
        "Changing servers",
        "file service package database reboot apply drift secret vault",
    ),
    of_commands(
        "history",
        "Jobs and history",
        "jobs job approvals approve deny export report audit",
    ),
    of_commands(
        "fleet",
        "The fleet",
        "nodes open invite invites label rename revoke upgrade agent device bridge pause resume stop \
         doctor cleanup",
    ),
    of_commands(
        "browsers",
        "Browsers",
        "browser session lease release local ai",
    ),
    of_commands("models", "Models", "ask chat provider memory mcp describe"),
    of_commands(
        "access",
        "Sign-in and access",
        "login logout whoami context passwd totp people grant ungrant grants role share unshare token \
         policy",
    ),
    of_commands(
        "relays",
        "Running a relay",
        "up relay status down config backup restore move-database rotate recover-owner sign-release \
         bench",
    ),
    of_commands("lan", "The local network", "discover pair pairing"),
    of_commands("cli", "The command line", "help explain completions update"),
];

const SELECTORS: &str = "\
A selector is a comma list. Names add up, labels and facts narrow, and ! excludes. Put it in quotes
if it has any of * ? [ ! | < >.

  all                        Every node that the command suits
  web-01,db-1                These two
  'web-*'  'web-[01-20]'     A wildcard; a range
  env=prod,role=web          The nodes that have both labels
  'role=web|db'              Either value
  'web-*,!web-03'            All but one
  job=ID,outcome=failed      Those on which an earlier job failed

Every node has the labels kind (server or device), state (ready, busy, paused or offline), platform
and os. It also reports facts:

  os_version=12   'kernel=6.1.*'   arch=aarch64   reboot_required=yes
  'address=10.0.1.*'   linked_from=203.0.113.7   'cores>=4'   'memory<2G'   'uptime>30d'

`drover nodes SEL` shows what a selector matches.
";

const OUTCOMES: &str = "\
Each node of a job gets one outcome.

  succeeded     It is done
  unchanged     It was already as asked
  failed        It started, and did not work; also timed_out and cancelled
  rolled_back   A change was applied, and then wholly undone
  refused       The node declined, and changed nothing
  undelivered   It never started and never will, so it is safe to run again
  skipped       The job ended before this node's turn
  uncertain     It may have taken effect; look before you repeat it

Exit codes:
  0  Every outcome is succeeded or unchanged    3  Nothing matched
  1  Not every one is                           4  Not signed in, or not allowed
  2  Wrong usage, or a change awaits approval   5  The relay is unreachable

`drover explain CODE` says what an error's code means.
";
