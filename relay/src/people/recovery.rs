//! The owner's recovery from the relay's own host.
//!
//! The command leaves a file for the relay instead of opening its database, so that the relay alone
//! ends the sign-ins and writes the audit entry, whether it is running now or starts later.

use std::{
    fs,
    os::unix::fs::{MetadataExt, chown},
    path::Path,
    time::Duration,
};

use anyhow::{Context, ensure};
use drover_host::private_file;
use drover_identity::Recovery;
use drover_proto::{ErrorCode, v1::Problem};
use tokio::time::{Instant, sleep};

const FILE: &str = "recover-owner.json";
const VERSION: u64 = 1;
pub(crate) const POLL: Duration = Duration::from_millis(500);
const TAKE_UP_TIMEOUT: Duration = Duration::from_secs(30);

/// Says whether a running relay has taken the password up. If not, its next start does.
pub async fn recover_owner(
    home: &Path,
    ask: impl FnOnce() -> Result<String, Problem>,
) -> anyhow::Result<bool> {
    let dir = home.join("relay");
    let lock = fs::metadata(dir.join("lock")).map_err(|error| {
        let advice = "run this on the relay's host, as its user, and give its home with --home";
        Problem::invalid(format!(
            "{} holds no relay ({error}); {advice}",
            home.display()
        ))
    })?;
    let draft = dir.join("recover-owner.new");
    let path = dir.join(FILE);
    private_file::write_json(&draft, VERSION, &Recovery::new(&ask()?).await?)?;
    // Root may do this for a relay that runs as another user.
    let placed = chown(&draft, Some(lock.uid()), None).and_then(|()| fs::rename(&draft, &path));
    placed.with_context(|| {
        format!(
            "cannot write {}; run this as the relay's user",
            path.display()
        )
    })?;
    let deadline = Instant::now() + TAKE_UP_TIMEOUT;
    while path.exists() {
        if private_file::lock(&dir)?.is_some() {
            return Ok(false);
        }
        ensure!(
            Instant::now() < deadline,
            "the relay has not taken up {}; see its log, or restart it",
            path.display()
        );
        sleep(POLL / 5).await;
    }
    Ok(true)
}

pub(crate) async fn take_up<F: Future<Output = Result<(), Problem>>>(
    dir: &Path,
    recover: impl FnOnce(Recovery) -> F,
) {
    let path = dir.join(FILE);
    let done = match private_file::read_json(&path, VERSION) {
        Ok(None) => return,
        Ok(Some(recovery)) => recover(recovery).await,
        Err(problem) => Err(problem),
    };
    let cleared = match done {
        Ok(()) => fs::remove_file(&path),
        // The database may be usable again at the next look.
        Err(problem) if problem.code() == ErrorCode::Unreachable => return,
        Err(problem) => {
            tracing::warn!("the owner's password is unchanged, and {FILE} is set aside: {problem}");
            fs::rename(&path, path.with_extension("refused"))
        }
    };
    if let Err(error) = cleared {
        tracing::warn!("cannot remove {}: {error}", path.display());
    }
}
