//! Completions and man pages, for both programs.

use std::io::Write;

use clap::Command;
use clap_complete::Shell;

pub fn completions(mut root: Command, shell: Shell) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut root, "drover", &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}

/// Writes `PROGRAM/share/…` in `folder`, as a package holds it.
#[cfg(feature = "agent")]
pub fn write_all(root: Command, folder: &std::path::Path) -> anyhow::Result<()> {
    use std::fs;

    use clap::CommandFactory;
    use clap_complete::Generator;

    for mut command in [root, drover_server::command_line::Cli::command()] {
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
            clap_complete::generate(
                shell,
                &mut command,
                &name,
                &mut fs::File::create(share(place)?.join(file))?,
            );
        }
    }
    // The page of `drover agent` would take the name of the other program's.
    Ok(fs::remove_file(
        folder.join("drover/share/man/man1/drover-agent.1"),
    )?)
}
