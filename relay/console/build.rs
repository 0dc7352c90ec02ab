//! Builds the console with Node. It works on a copy in `OUT_DIR`, since a build must not write to
//! its sources.

use std::{
    env, fs,
    io::{self, Error},
    path::{Path, PathBuf},
    process::{Command, ExitCode},
};

const SOURCES: [&str; 7] = [
    "src",
    "index.html",
    "package.json",
    "package-lock.json",
    ".npmrc",
    "buf.gen.yaml",
    "vite.config.ts",
];
const SCHEMA: &str = "../../proto/drover";
const NEEDS_NODE: &str = "Drover's web console is built with Node.js 20.19 or later and npm; \
                          check that both are on PATH";

fn main() -> ExitCode {
    build().map(|()| ExitCode::SUCCESS).unwrap_or_else(|error| {
        error
            .to_string()
            .lines()
            .for_each(|line| println!("cargo::error={line}"));
        ExitCode::FAILURE
    })
}

fn build() -> io::Result<()> {
    let out =
        PathBuf::from(env::var_os("OUT_DIR").ok_or_else(|| Error::other("run this with cargo"))?);
    // The copy keeps the layout, so that it finds the schema where the original does.
    let web = out.join("relay/console/web");
    fs::create_dir_all(&web)?;
    for (from, to) in SOURCES.map(|name| (Path::new("web").join(name), web.join(name))) {
        println!("cargo::rerun-if-changed={}", from.display());
        copy(&from, &to)?;
    }
    println!("cargo::rerun-if-changed={SCHEMA}");
    copy(SCHEMA.as_ref(), &out.join("proto/drover"))?;

    let (lock, installed) = (
        fs::read("web/package-lock.json")?,
        web.join("node_modules/.installed"),
    );
    if fs::read(&installed).ok().as_ref() != Some(&lock) {
        npm(&web, &["ci", "--omit=dev", "--no-audit", "--no-fund"])?;
        fs::write(installed, lock)?;
    }
    npm(&web, &["run", "build"])?;
    fs::write(out.join("assets.rs"), table(&web.join("dist/assets"))?)
}

fn copy(from: &Path, to: &Path) -> io::Result<()> {
    if !from.is_dir() {
        return fs::copy(from, to).map(drop);
    }
    if to.exists() {
        fs::remove_dir_all(to)?;
    }
    fs::create_dir_all(to)?;
    fs::read_dir(from)?.try_for_each(|entry| {
        entry.and_then(|entry| copy(&entry.path(), &to.join(entry.file_name())))
    })
}

fn npm(folder: &Path, args: &[&str]) -> io::Result<()> {
    let output = Command::new("npm").args(args).current_dir(folder).output();
    let output =
        output.map_err(|error| Error::other(format!("cannot run npm ({error}). {NEEDS_NODE}")))?;
    let said = String::from_utf8_lossy(&output.stderr);
    let failed = || {
        Error::other(format!(
            "`npm {}` failed. {NEEDS_NODE}\n{said}",
            args.join(" ")
        ))
    };
    output.status.success().then_some(()).ok_or_else(failed)
}

/// Each file's name, its bytes, and those bytes compressed.
fn table(folder: &Path) -> io::Result<String> {
    let mut rows = Vec::new();
    for entry in fs::read_dir(folder)? {
        let packed = entry?.path();
        if packed
            .extension()
            .is_some_and(|extension| extension == "gz")
        {
            let (name, plain) = (
                packed.file_stem().unwrap_or_default(),
                packed.with_extension(""),
            );
            rows.push(format!(
                "({name:?}, include_bytes!({plain:?}), include_bytes!({packed:?})),"
            ));
        }
    }
    rows.sort();
    Ok(format!("&[{}]", rows.concat()))
}
