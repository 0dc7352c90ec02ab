//! The file that holds the keys with which second factors and providers' tokens are sealed in the
//! database.

use std::path::Path;

use drover_host::private_file;
use drover_identity::SealingKeys;
use drover_proto::v1::Problem;

pub const NAME: &str = "sign-in.key";
const VERSION: u64 = 1;

/// There are no keys if there is no file.
pub fn read(dir: &Path) -> Result<SealingKeys, Problem> {
    Ok(private_file::read_json(&dir.join(NAME), VERSION)?.unwrap_or_default())
}

pub fn read_or_create(dir: &Path) -> Result<SealingKeys, Problem> {
    if read(dir)?.is_empty() {
        adopt(dir, SealingKeys::generate())?;
    }
    read(dir)
}

/// Seals with the keys of a backup, or of a cluster's leader, from now on. The file keeps the keys
/// that it had, since they may open something that the new ones do not.
pub fn adopt(dir: &Path, keys: SealingKeys) -> Result<(), Problem> {
    let own = read(dir)?;
    let merged = keys.followed_by(&own);
    if merged == own {
        return Ok(());
    }
    private_file::write_json(&dir.join(NAME), VERSION, &merged)
}
