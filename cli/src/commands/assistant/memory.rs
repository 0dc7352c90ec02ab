//! `memory`.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, ensure};
use drover_host::{output::print_json, private_file};
use drover_proto::{
    ids,
    text::inert,
    v1::{MemoryPage, Problem},
};
use serde_json::json;

use super::call;
use crate::{
    client::Client,
    show::{self, Format},
};

const MAX_PAGE_BYTES: usize = 256 << 10;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  drover memory                                  The fleet's index, which every answer is given
  drover memory web-1 --edit
  drover memory web-1 --page backups --from backups.md")]
pub struct Args {
    /// A node's name [default: the fleet's own memory]
    node: Option<String>,
    /// 1 to 40 of a-z 0-9 - [default: the index]
    #[arg(long, value_name = "NAME")]
    page: Option<String>,
    /// Open it in VISUAL or EDITOR
    #[arg(long, group = "change")]
    edit: bool,
    /// Replace it with this Markdown file; - is stdin
    #[arg(long, value_name = "FILE", group = "change")]
    from: Option<PathBuf>,
    /// Remove the page
    #[arg(long, group = "change")]
    delete: bool,
}

pub async fn run(client: &Client, args: Args, format: Format) -> anyhow::Result<()> {
    let wanted = MemoryPage {
        node: args.node.unwrap_or_default(),
        page: args.page.unwrap_or_default(),
        ..MemoryPage::default()
    };
    let mut page = if let Some(file) = &args.from {
        save(client, wanted, read(file)?).await?
    } else if args.delete {
        save(client, wanted, String::new()).await?
    } else {
        call(client, async |rpc| rpc.read_memory(wanted.clone()).await).await?
    };
    if args.edit {
        page = edit_and_save(client, page).await?;
    }
    if format.is_json() {
        let node = Some(&page.node).filter(|node| !node.is_empty());
        print_json(
            &json!({"node": node, "page": page.page, "text": page.text, "pages": page.pages}),
        )?;
    } else if args.edit || args.delete || args.from.is_some() {
        let done = if page.text.is_empty() {
            "Removed."
        } else {
            "Saved."
        };
        writeln!(io::stdout(), "{done}")?;
    } else {
        print_page(&page)?;
    }
    Ok(())
}

/// An empty text removes the page.
async fn save(client: &Client, page: MemoryPage, text: String) -> Result<MemoryPage, Problem> {
    let page = MemoryPage { text, ..page };
    call(client, async |rpc| rpc.write_memory(page.clone()).await).await
}

/// The draft is removed only once it has been saved, so that no typing is lost.
async fn edit_and_save(client: &Client, page: MemoryPage) -> anyhow::Result<MemoryPage> {
    let draft = std::env::temp_dir().join(format!("drover-{}.md", ids::uuid()));
    private_file::write(&draft, page.text.as_bytes())?;
    let unsaved = || format!("nothing was saved, and your text is in {}", draft.display());
    let text = edit(&draft).with_context(unsaved)?;
    let page = save(client, page, text).await.with_context(unsaved)?;
    fs::remove_file(draft)?;
    Ok(page)
}

fn print_page(page: &MemoryPage) -> io::Result<()> {
    io::stdout().write_all(inert(&page.text).as_bytes())?;
    if page.text.is_empty() {
        show::note("The page is empty; --edit writes it.");
    }
    if !page.pages.is_empty() {
        show::note(&format!("Pages: {}", page.pages.join(", ")));
    }
    Ok(())
}

fn read(file: &Path) -> Result<String, Problem> {
    let unfit = |why: &dyn std::fmt::Display| {
        Problem::invalid(format!("cannot use {}: {why}", file.display()))
    };
    let source: Box<dyn Read> = if file == "-" {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(file).map_err(|error| unfit(&error))?)
    };
    let mut bytes = Vec::new();
    source
        .take(MAX_PAGE_BYTES as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| unfit(&error))?;
    if bytes.len() > MAX_PAGE_BYTES {
        return Err(unfit(&"a page has at most 256 KiB; split it into several"));
    }
    let text = String::from_utf8(bytes).map_err(|_| unfit(&"it is not UTF-8; save it as that"))?;
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    if text.trim().is_empty() {
        Err(unfit(&"it is empty; --delete removes a page"))
    } else {
        Ok(text)
    }
}

fn edit(draft: &Path) -> anyhow::Result<String> {
    let editor = ["VISUAL", "EDITOR"]
        .into_iter()
        .find_map(|name| std::env::var(name).ok())
        .unwrap_or("vi".to_owned());
    let status = Command::new("sh")
        .arg("-c")
        .arg(format!("{editor} \"$1\""))
        .arg("sh")
        .arg(draft)
        .status()?;
    ensure!(status.success(), "`{editor}` failed; EDITOR names another");
    Ok(read(draft)?)
}
