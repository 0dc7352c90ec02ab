//! What is installed, by whichever package manager the system has.

use std::fs;

use drover_proto::{ErrorCode, v1::Problem};

use super::{
    apt,
    program::{Program, is_installed},
};

const APK_DATABASE: &str = "/lib/apk/db/installed";

/// Names and versions, by name. A manager that is installed only as a tool knows no packages, and
/// is passed over.
pub(crate) fn installed() -> Result<Vec<(String, String)>, Problem> {
    for list in [dpkg, rpm, apk, pacman] {
        let mut packages = list()?;
        if !packages.is_empty() {
            packages.sort();
            return Ok(packages);
        }
    }
    Err(Problem::new(
        ErrorCode::Unsupported,
        "this node has none of dpkg, rpm, apk and pacman; use a command instead",
    ))
}

type Listed = Result<Vec<(String, String)>, Problem>;

fn dpkg() -> Listed {
    let known = is_installed("dpkg-query")
        .then(apt::packages)
        .transpose()?
        .unwrap_or_default();
    Ok(known
        .into_iter()
        .filter(|(_, package)| package.installed)
        .map(|(name, package)| (name, package.version))
        .collect())
}

fn rpm() -> Listed {
    pairs(
        "rpm",
        &["--query", "--all", "--queryformat", "%{NAME} %{EVR}\\n"],
    )
}

fn pacman() -> Listed {
    pairs("pacman", &["--query"])
}

fn pairs(program: &str, arguments: &[&str]) -> Listed {
    let printed = is_installed(program)
        .then(|| Program::new(program, arguments).output())
        .transpose()?
        .unwrap_or_default();
    Ok(printed
        .lines()
        .filter_map(|line| line.split_once(' '))
        .map(|(name, version)| (name.to_owned(), version.to_owned()))
        .collect())
}

/// Its database has a paragraph for each package, with the name after `P:` and the version after
/// `V:`.
fn apk() -> Listed {
    let database = fs::read_to_string(APK_DATABASE).unwrap_or_default();
    let field = |package: &str, key: &str| {
        package
            .lines()
            .find_map(|line| line.strip_prefix(key))
            .map(str::to_owned)
    };
    Ok(database
        .split("\n\n")
        .filter_map(|package| field(package, "P:").zip(field(package, "V:")))
        .collect())
}
