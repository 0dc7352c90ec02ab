//! The facts by which nodes are selected, listed and sorted.

use std::net::IpAddr;

use crate::{
    limits::{MAX_ADDRESSES, MAX_NAME_CHARS},
    names::is_name_char,
    time::{millis, parse_duration},
    v1::{Machine, Node, NodeState},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fact {
    Address,
    LinkedFrom,
    OsVersion,
    Kernel,
    Arch,
    Cores,
    Memory,
    Uptime,
    RebootRequired,
}

impl Fact {
    pub const ALL: [Self; 9] = [
        Self::Address,
        Self::LinkedFrom,
        Self::OsVersion,
        Self::Kernel,
        Self::Arch,
        Self::Cores,
        Self::Memory,
        Self::Uptime,
        Self::RebootRequired,
    ];

    /// Its key in a selector, and its column in a listing.
    pub fn name(self) -> &'static str {
        match self {
            Self::Address => "address",
            Self::LinkedFrom => "linked_from",
            Self::OsVersion => "os_version",
            Self::Kernel => "kernel",
            Self::Arch => "arch",
            Self::Cores => "cores",
            Self::Memory => "memory",
            Self::Uptime => "uptime",
            Self::RebootRequired => "reboot_required",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|fact| fact.name() == name)
    }

    pub fn is_amount(self) -> bool {
        matches!(self, Self::Cores | Self::Memory | Self::Uptime)
    }

    /// Reads text in lower case, and gives the unit of [`NodeFacts::amount`].
    pub fn parse_amount(self, text: &str) -> Result<u64, String> {
        match self {
            Self::Uptime if text.ends_with(|c: char| c.is_ascii_digit()) => {
                Err("give a unit, as in 30d or 2h".into())
            }
            Self::Uptime => parse_duration(text).map(millis),
            Self::Memory => parse_size(text).ok_or("give a size such as 512M or 8G".into()),
            _ => text.parse().map_err(|_| "give a whole number".into()),
        }
    }
}

/// The units are powers of 1024, however they are spelled, as memory is sold.
fn parse_size(text: &str) -> Option<u64> {
    let (number, unit) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic())?);
    let power = match unit {
        "m" | "mb" | "mib" => 2,
        "g" | "gb" | "gib" => 3,
        "t" | "tb" | "tib" => 4,
        _ => return None,
    };
    let number: f64 = number.trim().parse().ok().filter(|number| *number >= 0.0)?;
    Some((number * 1024_f64.powi(power)) as u64)
}

/// What is known of one node. By default nothing is.
#[derive(Default, Clone, Copy)]
pub struct NodeFacts<'a> {
    pub machine: Option<&'a Machine>,
    pub linked_from: &'a str,
    pub uptime_ms: Option<u64>,
}

impl<'a> NodeFacts<'a> {
    /// The uptime is that of the node's last heartbeat, so this machine's clock has no part in it.
    pub fn of(node: &'a Node) -> Self {
        let is_up = node.state() != NodeState::Offline && node.booted_unix_ms > 0;
        Self {
            machine: node.machine.as_ref(),
            linked_from: &node.linked_from,
            uptime_ms: is_up.then(|| node.last_seen_unix_ms.saturating_sub(node.booted_unix_ms)),
        }
    }

    /// Cores, bytes or milliseconds. It is `None` if the fact is unknown, or is no amount.
    pub fn amount(&self, fact: Fact) -> Option<u64> {
        let amount = match fact {
            Fact::Cores => self.machine?.cores.into(),
            Fact::Memory => self.machine?.memory_bytes,
            Fact::Uptime => return self.uptime_ms,
            _ => 0,
        };
        (amount > 0).then_some(amount)
    }

    /// Each text that the fact is equal to. The first is the one to show.
    pub fn words(&self, fact: Fact) -> Vec<String> {
        let mut words = match (fact, self.machine) {
            (Fact::LinkedFrom, _) => vec![self.linked_from.to_owned()],
            (_, None) | (Fact::Memory | Fact::Uptime, _) => Vec::new(),
            (Fact::Address, Some(machine)) => machine.addresses.clone(),
            (Fact::OsVersion, Some(machine)) => vec![machine.os_version.clone()],
            (Fact::Kernel, Some(machine)) => vec![machine.kernel.clone()],
            (Fact::Arch, Some(machine)) => vec![machine.arch.clone()],
            (Fact::Cores, _) => Vec::from_iter(self.amount(fact).map(|cores| cores.to_string())),
            (Fact::RebootRequired, Some(machine)) if machine.reboot_required => {
                vec!["yes".to_owned(), "true".to_owned()]
            }
            (Fact::RebootRequired, _) => vec!["no".to_owned(), "false".to_owned()],
        };
        words.retain(|word| !word.is_empty());
        words
    }
}

/// Fits what a node says of its machine to what the relay will keep and show.
pub fn tidy(machine: Machine) -> Machine {
    let word = |text: &str| -> String {
        let fit = |c: char| {
            if is_name_char(c) || "+~".contains(c) {
                c
            } else {
                '-'
            }
        };
        text.chars().take(MAX_NAME_CHARS).map(fit).collect()
    };
    let addresses = machine.addresses.iter().take(MAX_ADDRESSES);
    Machine {
        addresses: addresses
            .filter_map(|text| Some(text.parse::<IpAddr>().ok()?.to_string()))
            .collect(),
        os_version: word(&machine.os_version),
        kernel: word(&machine.kernel),
        arch: word(&machine.arch),
        ..machine
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_nodes_facts_are_cut_down_to_addresses_and_single_words() {
        let mut addresses = vec!["10.0.0.1\nroot".to_owned(), "FD00::0:1".to_owned()];
        addresses.resize(1000, "10.0.0.2".to_owned());
        let machine = tidy(Machine {
            addresses,
            kernel: "6.6.31+rpt \u{1b}[2J".to_owned(),
            arch: "a".repeat(1000),
            ..Machine::default()
        });
        assert_eq!(machine.addresses[..2], ["fd00::1", "10.0.0.2"]);
        assert!(machine.addresses.len() <= MAX_ADDRESSES);
        assert_eq!(machine.kernel, "6.6.31+rpt---2J");
        assert_eq!(machine.arch.len(), MAX_NAME_CHARS);
    }
}
