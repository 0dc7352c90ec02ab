//! Man pages and completions, for both programs' packages.

use std::{fs, path::Path};

use clap::{Command, CommandFactory};
use clap_complete::{Generator, Shell};

use super::completions;

/// Writes `PROGRAM/share/…` in `folder`, as a package holds it.
pub fn write_all(root: Command, folder: &Path) -> anyhow::Result<()> {
    for command in [root, drover_server::command_line::Cli::command()] {
        let name = command.get_name().to_owned();
        let share = |place: &str| {
            let path = folder.join(&name).join("share").join(place);
            fs::create_dir_all(&path).map(|()| path)
        };
        clap_mangen::generate_to(command.clone(), share("man/man1")?)?;
        for (shell, place) in [
            (Shell::Bash, "bash-completion/completions"),
            (Shell::Zsh, "zsh/vendor-completions"),
            (Shell::Fish, "fish/vendor_completions.d"),
        ] {
            let file = if shell == Shell::Bash {
                name.clone()
            } else {
                shell.file_name(&name)
            };
            fs::write(
                share(place)?.join(file),
                completions::script(command.clone(), shell),
            )?;
        }
    }
    // The page of `drover agent` would take the name of the other program's.
    Ok(fs::remove_file(
        folder.join("drover/share/man/man1/drover-agent.1"),
    )?)
}
