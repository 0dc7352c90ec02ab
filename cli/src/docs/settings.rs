//! Writes `docs/reference/settings.md`.

use clap::{Arg, CommandFactory};
use drover_host::config;

use super::{cell, commands::meaning};
use crate::{args::Cli, commands::config::command_of};

const INTRODUCTION: &str = "# Settings

A relay, an agent and a device take each setting in three ways. A flag overrides a variable, which overrides the file.

| Way | Example |
|---|---|
| A flag | `--public-url https://relay.example` |
| A variable | `DROVER_PUBLIC_URL=https://relay.example` |
| A line of TOML | `public_url = \"https://relay.example\"` |

The file is the one that `--config` names. Otherwise it is `relay.toml`, `agent.toml` or `device.toml`, in `/etc/drover`
for a service and in the home for anything else. `drover up` reads the relay's.

```sh
drover config relay                                    # prints a file with every setting and its help
drover config relay --check /etc/drover/relay.toml     # checks yours, before a restart
```

- Settings are read at the start. Only [certificates](certificates.md#from-files) are reloaded.
- A flag that can be repeated is a list in the file, and has commas in the variable.
- A relative path starts at the file's folder.
- An unknown key or a bad value stops the start with exit code 2, and the error names its line.
- A variable that is one typing mistake away from a setting, such as `DROVER_ACCES`, stops the start too. Any other
  unknown `DROVER_*` variable is only logged, since it may be meant for another program.
- `drover-agent install` reads the variables of its own flags. The agent refuses a flag that stands before a subcommand.

The CLI's own variables are under [The command line](cli.md#environment).
";

fn table<'a>(title: &str, flags: impl Iterator<Item = &'a Arg>) -> String {
    let mut text = format!("\n## {title}\n\n| Setting | Takes | Meaning |\n|---|---|---|\n");
    for flag in flags {
        let takes = match flag.get_value_names() {
            Some([name, ..]) if flag.get_action().takes_values() => format!("`{}`", cell(name)),
            _ => "`true` or `false`".to_owned(),
        };
        let name = flag.get_long().unwrap().replace('-', "_");
        text += &format!("| `{name}` | {takes} | {} |\n", meaning(flag));
    }
    text
}

pub fn page() -> String {
    let [relay, agent, device] =
        ["relay", "agent", "device"].map(|role| command_of(&Cli::command(), role).unwrap());
    let is_shared = |flag: &&Arg| {
        [&agent, &device].into_iter().all(|role| {
            config::flags(role)
                .any(|other| other.get_long() == flag.get_long() && meaning(other) == meaning(flag))
        })
    };
    [
        INTRODUCTION.to_owned(),
        table("A relay", config::flags(&relay)),
        table("Any node", config::flags(&agent).filter(is_shared)),
        table(
            "A server",
            config::flags(&agent).filter(|flag| !is_shared(flag)),
        ),
        table(
            "A device",
            config::flags(&device).filter(|flag| !is_shared(flag)),
        ),
    ]
    .concat()
}
