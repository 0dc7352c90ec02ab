//! Builds the console with Node.js, if the feature `web` is on. It works on a copy in `OUT_DIR`,
//! since a build must not write to its sources.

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
    println!("cargo::rerun-if-changed=build.rs");
    if !cfg!(feature = "web") {
        return ExitCode::SUCCESS;
    }
    let Err(error) = build() else {
        return ExitCode::SUCCESS;
    };
    for line in error.to_string().lines() {
        println!("cargo::error={line}");
    }
    ExitCode::FAILURE
}

fn build() -> io::Result<()> {
    let out = env::var_os("OUT_DIR").ok_or_else(|| Error::other("run this with cargo"))?;
    let out = PathBuf::from(out);
    // The copy keeps the layout, so that it finds the schema where the original does.
    let web = out.join("relay/console/web");
    fs::create_dir_all(&web)?;
    for name in SOURCES {
        let source = Path::new("web").join(name);
        println!("cargo::rerun-if-changed={}", source.display());
        copy(&source, &web.join(name))?;
    }
    println!("cargo::rerun-if-changed={SCHEMA}");
    copy(SCHEMA.as_ref(), &out.join("proto/drover"))?;

    install_packages(&web)?;
    npm(&web, &["run", "build"])?;
    fs::write(
        out.join("assets.rs"),
        asset_table(&web.join("dist/assets"))?,
    )
}

/// Installing is slow, so it is skipped while the lock file is the one that was last installed.
fn install_packages(web: &Path) -> io::Result<()> {
    let lock_file = fs::read("web/package-lock.json")?;
    let marker = web.join("node_modules/.installed");
    if fs::read(&marker).is_ok_and(|installed| installed == lock_file) {
        return Ok(());
    }
    npm(web, &["ci", "--omit=dev", "--no-audit", "--no-fund"])?;
    fs::write(marker, lock_file)
}

fn copy(from: &Path, to: &Path) -> io::Result<()> {
    if !from.is_dir() {
        fs::copy(from, to)?;
        return Ok(());
    }
    if to.exists() {
        fs::remove_dir_all(to)?;
    }
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        copy(&entry.path(), &to.join(entry.file_name()))?;
    }
    Ok(())
}

fn npm(folder: &Path, args: &[&str]) -> io::Result<()> {
    let output = Command::new("npm")
        .args(args)
        .current_dir(folder)
        .output()
        .map_err(|error| Error::other(format!("cannot run npm ({error}). {NEEDS_NODE}")))?;
    if output.status.success() {
        return Ok(());
    }
    let stderr = String::from_utf8_lossy(&output.stderr);
    Err(Error::other(format!(
        "`npm {}` failed. {NEEDS_NODE}\n{stderr}",
        args.join(" ")
    )))
}

/// Returns Rust source for a slice that has an `Asset` for each file which Vite has compressed.
fn asset_table(folder: &Path) -> io::Result<String> {
    let mut rows = Vec::new();
    for entry in fs::read_dir(folder)? {
        let gzipped = entry?.path();
        if gzipped
            .extension()
            .is_none_or(|extension| extension != "gz")
        {
            continue;
        }
        let name = gzipped.file_stem().unwrap_or_default();
        let plain = gzipped.with_extension("");
        rows.push(format!(
            "Asset {{ name: {name:?}, plain: include_bytes!({plain:?}), \
             gzipped: include_bytes!({gzipped:?}) }},"
        ));
    }
    rows.sort();
    Ok(format!("&[{}]", rows.concat()))
}
