//! What servers say was done on them over the LAN.

use drover_proto::{
    ids::{Id, NodeId},
    names,
    time::iso,
    v1::{LanNote, relay_frame::Frame},
};

use super::Core;
use crate::fleet::{DailyCount, LinkId};

/// The limit is for each node, so that none can fill the disk. It keeps the rest until it links on
/// a later day.
const MAX_NOTES_A_DAY: u32 = 20_000;
const MAX_DETAIL_CHARS: usize = 2000;

impl Core {
    /// These are a node's words, so they have actors and actions that nobody else's entries can
    /// have.
    pub(super) fn take_notes(&mut self, link: &LinkId, mut notes: Vec<LanNote>) {
        let day = self.now_ms / 86_400_000;
        let Some(last) = notes.iter().map(|note| note.number).max() else {
            return;
        };
        let Some(member) = self.linked_member(link) else {
            return;
        };
        notes.retain(|note| note.number > member.record.noted);
        let earlier_today = if member.lan_notes.day == day {
            member.lan_notes.count
        } else {
            0
        };
        let count = earlier_today + notes.len() as u32;
        if count > MAX_NOTES_A_DAY {
            return;
        }
        member.lan_notes = DailyCount { day, count };
        member.record.noted = member.record.noted.max(last);
        let name = member.record.name.clone();
        for note in &notes {
            self.audit_lan_note(&link.node, &name, note);
        }
        self.save_node(&link.node);
        self.send(&link.node, Frame::Noted(last));
    }

    fn audit_lan_note(&mut self, node: &NodeId, node_name: &str, note: &LanNote) {
        let action = match note.action.as_str() {
            "job" => "lan_job",
            "job_end" => "lan_job_end",
            "pair" => "lan_pair",
            "unpair" => "lan_unpair",
            _ => "lan_note",
        };
        let key = names::coerce(&note.key);
        let at = iso(note.at_unix_ms);
        let detail = format!(
            "{:.MAX_DETAIL_CHARS$}, with the key {key}, at {at} by the node's clock",
            note.detail
        );
        let subject = if Id::Job.fits(&note.job) {
            note.job.as_str()
        } else {
            node.as_str()
        };
        let actor = format!("lan:{}", names::coerce(&note.client).to_lowercase());
        self.audit_on(&actor, action, subject, node_name.to_owned(), detail);
    }
}
