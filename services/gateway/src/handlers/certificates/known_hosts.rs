//! Edits the `known_hosts` file in its ConfigMap. Lines that are no entry, such as comments, stay as they are.

use std::net::Ipv6Addr;

use aws_lc_rs::digest::{SHA256, digest};
use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD},
};
use swell_cluster::Data;

use super::{Added, Entry, EntryError, Selector, is_host};

const KEY: &str = "ssh_known_hosts";

/// Reads `HOST ALGORITHM KEY`. A key starts with the name of its algorithm, after that name's length.
fn parse(line: &str) -> Option<Entry> {
    let mut words = line.split_whitespace();
    let (server, algorithm, data) = (words.next()?, words.next()?, words.next()?);
    let key = BASE64_STANDARD.decode(data).ok().filter(|_| !server.starts_with(['#', '@']))?;
    let rest = key.strip_prefix(&u32::try_from(algorithm.len()).ok()?.to_be_bytes())?;
    rest.strip_prefix(algorithm.as_bytes()).filter(|numbers| !numbers.is_empty())?;
    let info = format!("SHA256:{}", BASE64_STANDARD_NO_PAD.encode(digest(&SHA256, &key)));
    Some(Entry { server: server.into(), algorithm: algorithm.into(), data: data.into(), info })
}

fn lines(data: &Data) -> std::str::Lines<'_> {
    data.get(KEY).map_or("", String::as_str).lines()
}

pub fn list(data: &Data) -> Vec<Entry> {
    lines(data).filter_map(parse).collect()
}

pub fn add(data: &mut Data, sent: &Entry, upsert: bool) -> Added {
    let Entry { server, algorithm, .. } = sent;
    let with_port = server.strip_prefix('[').and_then(|rest| rest.rsplit_once("]:"));
    let host = with_port.filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(server.as_str(), |(host, _)| host);
    if !is_host(host) && host.parse::<Ipv6Addr>().is_err() {
        return Err(EntryError::Host(server.clone()));
    }
    let entry = parse(&format!("{server} {algorithm} {}", sent.data)).filter(|entry| entry.algorithm == *algorithm);
    let entry = entry.ok_or_else(|| EntryError::Key(server.clone()))?;

    let is_rival = |other: &Entry| other.server == *server && other.algorithm == *algorithm;
    let rivals: Vec<_> = lines(data).filter(|line| line.contains(server)).filter_map(parse).filter(is_rival).collect();
    if rivals.contains(&entry) {
        return Ok(Vec::new());
    }
    if !rivals.is_empty() {
        if !upsert {
            return Err(EntryError::KeyExists(server.clone(), algorithm.clone()));
        }
        remove(data, &is_rival);
    }
    let file = data.entry(KEY.into()).or_default();
    if !file.is_empty() && !file.ends_with('\n') {
        file.push('\n');
    }
    file.push_str(&format!("{server} {algorithm} {}\n", entry.data));
    Ok(vec![entry])
}

pub fn remove(data: &mut Data, is_selected: Selector) -> Vec<Entry> {
    let (mut kept, mut removed) = (String::new(), Vec::new());
    for line in lines(data) {
        match parse(line).filter(is_selected) {
            Some(entry) => removed.push(entry),
            None => kept.extend([line, "\n"]),
        }
    }
    data.insert(KEY.into(), kept);
    removed
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(server: &str, filler: u8) -> Entry {
        let data = BASE64_STANDARD.encode([&b"\0\0\0\x0bssh-ed25519\0\0\0\x20"[..], &[filler; 32]].concat());
        Entry { server: server.into(), algorithm: "ssh-ed25519".into(), data, info: String::new() }
    }

    #[test]
    fn a_key_is_added_once_and_replaced_only_by_an_upsert() {
        let mut data = Data::from([(KEY.into(), "# ours\n@revoked * ssh-rsa AAAA".into())]);
        assert_eq!(add(&mut data, &key("[a.test]:22", 1), false).unwrap().len(), 1);
        assert_eq!(add(&mut data, &key("[a.test]:22", 1), false), Ok(Vec::new()));
        assert!(matches!(add(&mut data, &key("[a.test]:22", 2), false), Err(EntryError::KeyExists(..))));
        let replaced = add(&mut data, &key("[a.test]:22", 2), true).unwrap();
        assert_eq!(list(&data), replaced);
        assert_eq!(remove(&mut data, &|_| true), replaced);
        assert_eq!(data[KEY], "# ours\n@revoked * ssh-rsa AAAA\n");
    }

    #[test]
    fn nothing_but_one_hosts_key_reaches_the_file() {
        let mut data = Data::new();
        for server in ["", "*", "a.test,b.test", "a.test\n*", "[a.test]:x", "@cert-authority"] {
            assert_eq!(add(&mut data, &key(server, 1), false), Err(EntryError::Host(server.into())));
        }
        let other = Entry { algorithm: "ssh-rsa".into(), ..key("a.test", 1) };
        assert_eq!(add(&mut data, &other, false), Err(EntryError::Key("a.test".into())));
        let good = key("::1", 1);
        add(&mut data, &Entry { data: format!("{}\n* ssh-rsa AAAA", good.data), ..good.clone() }, false).unwrap();
        assert_eq!(data[KEY], format!("::1 ssh-ed25519 {}\n", good.data));
    }
}
