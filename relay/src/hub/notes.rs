//! What servers say was done on them over the LAN.

use drover_proto::{
    ids::Id,
    names,
    time::iso,
    v1::{LanNote, relay_frame::Frame},
};

use super::{LinkId, State};

/// For each node, so that none can fill the disk. It keeps the rest until it links on a later day.
const MAX_NOTES_A_DAY: u32 = 20_000;
const MAX_DETAIL_CHARS: usize = 2000;

impl State {
    /// These are a node's words, so they have actors and actions that nobody else's entries can
    /// have.
    pub(crate) fn take_notes(&mut self, link: &LinkId, notes: Vec<LanNote>) {
        let (day, last) = (
            self.now_ms / 86_400_000,
            notes.iter().map(|note| note.number).max(),
        );
        let Some(member) = self.holder(link) else {
            return;
        };
        let noted = member.record.noted;
        let new: Vec<LanNote> = notes
            .into_iter()
            .filter(|note| note.number > noted)
            .collect();
        let count = if member.notes_taken.0 == day {
            member.notes_taken.1
        } else {
            0
        } + new.len() as u32;
        let Some(last) = last.filter(|_| count <= MAX_NOTES_A_DAY) else {
            return;
        };
        (member.notes_taken, member.record.noted) = ((day, count), noted.max(last));
        let name = member.record.name.clone();
        for note in new {
            let action = match note.action.as_str() {
                "job" => "lan_job",
                "job_end" => "lan_job_end",
                "pair" => "lan_pair",
                "unpair" => "lan_unpair",
                _ => "lan_note",
            };
            let (key, at) = (names::coerce(&note.key), iso(note.at_unix_ms));
            let detail = format!(
                "{:.MAX_DETAIL_CHARS$}, with the key {key}, at {at} by the node's clock",
                note.detail
            );
            let subject = if Id::Job.fits(&note.job) {
                &note.job
            } else {
                &link.node
            };
            self.audit_on(
                &format!("lan:{}", names::coerce(&note.client).to_lowercase()),
                action,
                subject,
                name.clone(),
                detail,
            );
        }
        self.save_node(&link.node);
        self.send(&link.node, Frame::Noted(last));
    }
}
