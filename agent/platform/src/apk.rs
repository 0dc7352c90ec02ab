//! Alpine's packages, which can be listed but not changed.

use std::fs;

use drover_proto::v1::Problem;

use crate::packages::InstalledPackage;

/// It has a paragraph for each package, with the name after `P:` and the version after `V:`.
const DATABASE: &str = "/lib/apk/db/installed";

pub(crate) fn installed() -> Result<Vec<InstalledPackage>, Problem> {
    let Ok(database) = fs::read_to_string(DATABASE) else {
        return Ok(Vec::new());
    };
    Ok(database.split("\n\n").filter_map(parse_package).collect())
}

fn parse_package(paragraph: &str) -> Option<InstalledPackage> {
    let field = |key: &str| paragraph.lines().find_map(|line| line.strip_prefix(key));
    Some(InstalledPackage {
        name: field("P:")?.to_owned(),
        version: field("V:")?.to_owned(),
    })
}
