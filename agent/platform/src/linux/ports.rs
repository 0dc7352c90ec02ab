//! The ports on which the machine listens.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    path::Path,
};

use serde::Serialize;

use super::{proc, proc::read_text};

const TCP_LISTENING: &str = "0A";
const UDP_UNCONNECTED: &str = "07";

/// Each is a protocol, a table in `/proc/net`, and the state of the sockets there that listen.
const TABLES: [(&str, &str, &str); 4] = [
    ("tcp", "tcp", TCP_LISTENING),
    ("tcp", "tcp6", TCP_LISTENING),
    ("udp", "udp", UDP_UNCONNECTED),
    ("udp", "udp6", UDP_UNCONNECTED),
];

#[derive(Serialize)]
pub struct Port {
    protocol: &'static str,
    address: String,
    port: u16,
    /// Only root can tell which process of another user has a port.
    process: Option<String>,
    pid: Option<u32>,
}

pub fn ports() -> Vec<Port> {
    let owners = socket_owners();
    let mut listening = BTreeMap::new();
    for (protocol, table, state) in TABLES {
        for row in read_text(format!("/proc/net/{table}")).lines() {
            let cells: Vec<&str> = row.split_whitespace().collect();
            if cells.get(3) == Some(&state)
                && let Some((address, port)) = endpoint(cells[1])
            {
                let owner = cells.get(9).and_then(|inode| owners.get(*inode));
                listening.insert((protocol, port, address), owner.copied());
            }
        }
    }
    let mut ports = Vec::new();
    for ((protocol, port, address), pid) in listening {
        let process = pid.map(|pid| proc::name_of(pid).trim().to_owned());
        ports.push(Port {
            protocol,
            address: address.to_string(),
            port,
            process,
            pid,
        });
    }
    ports
}

/// Maps each socket's inode to the first process that has it open.
fn socket_owners() -> BTreeMap<String, u32> {
    let mut owners = BTreeMap::new();
    for pid in proc::pids() {
        let Ok(descriptors) = fs::read_dir(format!("/proc/{pid}/fd")) else {
            continue;
        };
        for descriptor in descriptors.flatten() {
            if let Ok(target) = fs::read_link(descriptor.path())
                && let Some(inode) = socket_inode(&target)
            {
                owners.entry(inode.to_owned()).or_insert(pid);
            }
        }
    }
    owners
}

fn socket_inode(link_target: &Path) -> Option<&str> {
    link_target
        .to_str()?
        .strip_prefix("socket:[")?
        .strip_suffix(']')
}

/// Lists the processes of that name that listen on a port, other than those in containers.
pub fn listeners_named(name: &str) -> BTreeSet<u32> {
    // The kernel keeps no more of a name.
    const NAME_BYTES: usize = 15;
    let name = &name[..name.floor_char_boundary(NAME_BYTES)];
    let namespace = |pid: u32| fs::read_link(format!("/proc/{pid}/ns/pid")).ok();
    let mut named: BTreeSet<u32> = proc::pids()
        .filter(|pid| {
            proc::name_of(*pid) == name && namespace(*pid) == namespace(std::process::id())
        })
        .collect();
    if !named.is_empty() {
        let ports = ports();
        named.retain(|pid| ports.iter().any(|port| port.pid == Some(*pid)));
    }
    named
}

/// The address is 32-bit words in the machine's own byte order.
fn endpoint(cell: &str) -> Option<(IpAddr, u16)> {
    let (address, port) = cell.split_once(':')?;
    let words = (0..address.len())
        .step_by(8)
        .map(|at| u32::from_str_radix(address.get(at..at + 8)?, 16).ok());
    let bytes: Vec<u8> = words
        .collect::<Option<Vec<u32>>>()?
        .into_iter()
        .flat_map(u32::to_ne_bytes)
        .collect();
    let address = match <[u8; 4]>::try_from(bytes.as_slice()) {
        Ok(four) => Ipv4Addr::from(four).into(),
        Err(_) => Ipv6Addr::from(<[u8; 16]>::try_from(bytes.as_slice()).ok()?).into(),
    };
    Some((address, u16::from_str_radix(port, 16).ok()?))
}

#[cfg(all(test, target_endian = "little"))]
mod tests {

    use super::*;

    #[test]
    fn addresses_are_read_word_by_word() {
        assert_eq!(
            endpoint("0100007F:1F90"),
            Some((Ipv4Addr::LOCALHOST.into(), 8080))
        );
        assert_eq!(
            endpoint("00000000000000000000000001000000:0016"),
            Some((Ipv6Addr::LOCALHOST.into(), 22))
        );
        assert_eq!(endpoint("local_address"), None);
    }
}
