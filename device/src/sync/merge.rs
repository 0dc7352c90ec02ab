//! Merges a device's bookmarks with its account's, without I/O.
//!
//! Other products write the account's list too. An entry that this device has not shown is never
//! removed, and one that stays keeps every field.

use std::collections::BTreeSet;

use data_encoding::HEXLOWER;
use drover_proto::ids;
use serde_json::{Value, json};

use crate::{
    browser::SavedPage,
    error::excerpt,
    limits::{MAX_BOOKMARKS, MAX_KEPT_URL_BYTES},
};

/// `base` has the ids that both sides had after the last merge. Returns the account's next list.
pub fn merge(local: &[SavedPage], base: &BTreeSet<String>, mut remote: Vec<Value>) -> Vec<Value> {
    let kept = ids_of(local);
    remote.retain(|entry| id_of(entry).is_none_or(|id| kept.contains(&id) || !base.contains(&id)));
    let present: BTreeSet<String> = remote.iter().filter_map(id_of).collect();
    let added = local
        .iter()
        .filter(|page| !base.contains(&page.id) && !present.contains(&page.id));
    remote.extend(added.map(
        |page| json!({"id": page.id, "url": page.url, "title": page.title, "created_at": page.at}),
    ));
    remote
}

/// Returns what the device shows of a list. Only the device itself may add an address that is not
/// on the web.
pub fn shown(list: &[Value], local: &[SavedPage]) -> Vec<SavedPage> {
    let mut seen = BTreeSet::new();
    let is_fit = |page: &SavedPage| {
        let is_web =
            url::Url::parse(&page.url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
        page.url.len() <= MAX_KEPT_URL_BYTES
            && (is_web || local.iter().any(|own| own.url == page.url))
    };
    let pages = list.iter().filter_map(page_of).filter(is_fit);
    pages
        .filter(|page| seen.insert(page.id.clone()))
        .take(MAX_BOOKMARKS)
        .collect()
}

/// `merged` came from `before`. This adds what was done on the device since.
pub fn catch_up(merged: &[SavedPage], before: &[SavedPage], now: &[SavedPage]) -> Vec<SavedPage> {
    let had = ids_of(before);
    let has = ids_of(now);
    let kept = merged
        .iter()
        .filter(|page| has.contains(&page.id) || !had.contains(&page.id));
    kept.chain(now.iter().filter(|page| !had.contains(&page.id)))
        .cloned()
        .collect()
}

pub fn ids_of(pages: &[SavedPage]) -> BTreeSet<String> {
    pages.iter().map(|page| page.id.clone()).collect()
}

fn page_of(entry: &Value) -> Option<SavedPage> {
    let url = entry["url"].as_str()?;
    let either = |names: [&str; 2]| names.into_iter().find_map(|name| entry[name].as_str());
    let title = either(["title", "name"]).unwrap_or(url);
    let at = either(["created_at", "createdAt"]).unwrap_or_default();
    Some(SavedPage {
        id: id_of(entry)?,
        url: url.to_owned(),
        title: excerpt(title),
        at: excerpt(at),
    })
}

/// An entry that has no UUID gets one from its address.
fn id_of(entry: &Value) -> Option<String> {
    let is_uuid = |id: &&str| {
        id.len() == 36
            && id
                .bytes()
                .all(|byte| byte == b'-' || byte.is_ascii_hexdigit())
    };
    let hex = HEXLOWER.encode(&ids::sha256(entry["url"].as_str()?.as_bytes()));
    let derived = || {
        format!(
            "{}-{}-8{}-8{}-{}",
            &hex[..8],
            &hex[8..12],
            &hex[12..15],
            &hex[15..18],
            &hex[18..30]
        )
    };
    Some(
        entry["id"]
            .as_str()
            .filter(is_uuid)
            .map_or_else(derived, str::to_ascii_lowercase),
    )
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[derive(Default)]
    struct Device {
        local: Vec<SavedPage>,
        base: BTreeSet<String>,
    }

    impl Device {
        fn sync(&mut self, account: &mut Vec<Value>) {
            *account = merge(&self.local, &self.base, account.clone());
            self.local = shown(account, &self.local);
            self.base = ids_of(&self.local);
        }
    }

    #[test]
    fn what_is_done_during_a_merge_survives_it() {
        let [kept, removed, added, theirs] =
            [(); 4].map(|()| SavedPage::new("https://a.test/".into(), String::new()));
        let merged = [kept.clone(), removed.clone(), theirs.clone()];
        assert_eq!(
            catch_up(
                &merged,
                &[kept.clone(), removed],
                &[kept.clone(), added.clone()]
            ),
            [kept, theirs, added]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn devices_agree_on_all_that_was_added_and_not_removed(steps in prop::collection::vec((0..3usize, 0..3u8), 0..40)) {
            let foreign = [json!({"url": "javascript:alert(1)", "name": "x"}), json!({"folder": []}), json!(7)];
            let (mut account, mut expected) = (foreign.to_vec(), BTreeSet::new());
            let mut devices: [Device; 3] = Default::default();
            for (device, step) in steps {
                let device = &mut devices[device];
                match step {
                    0 => {
                        device.local.push(SavedPage::new("https://same.test/".into(), String::new()));
                        expected.extend(device.local.last().map(|page| page.id.clone()));
                    }
                    1 => drop(device.local.pop().map(|page| expected.remove(&page.id))),
                    _ => device.sync(&mut account),
                }
            }
            (0..6).for_each(|turn| devices[turn % 3].sync(&mut account));
            prop_assert!(devices.iter().all(|device| ids_of(&device.local) == expected));
            prop_assert_eq!(&account[..3], &foreign[..]);
        }
    }
}
