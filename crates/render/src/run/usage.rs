//! Reads from Linux how much memory there is, and how much a tool uses. Elsewhere, nothing is known.

use std::{fs, path::Path};

/// The bytes that a process and its descendants hold, without the programs' own files, which they share.
pub fn of_process_tree(root: u32) -> usize {
    let (mut bytes, mut pending) = (0, vec![root]);
    while let Some(pid) = pending.pop() {
        let status = read(format!("/proc/{pid}/status"));
        bytes += ["RssAnon:", "RssShmem:"].iter().filter_map(|field| kilobytes(&status, field)).sum::<usize>() << 10;
        for thread in fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten() {
            let children = read(thread.path().join("children"));
            pending.extend(children.split_whitespace().filter_map(|child| child.parse::<u32>().ok()));
        }
    }
    bytes
}

/// The least of the machine's memory and the limits of this process's cgroups, in bytes.
pub fn memory_limit() -> Option<usize> {
    let machine = kilobytes(&read("/proc/meminfo"), "MemTotal:").map(|total| total << 10);
    machine.into_iter().chain(cgroup_limit(Path::new("/sys/fs/cgroup"), &read("/proc/self/cgroup"))).min()
}

/// A limit may be on any ancestor, and a container may see its own cgroup as the root.
fn cgroup_limit(mount: &Path, memberships: &str) -> Option<usize> {
    let limit = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (folder, file) = match controllers {
            "" => ("", "memory.max"),
            "memory" => ("memory", "memory.limit_in_bytes"),
            _ => return None,
        };
        let of_group = |group| read(mount.join(folder).join(group).join(file)).trim().parse::<usize>().ok();
        Path::new(group).ancestors().filter_map(of_group).min()
    };
    memberships.lines().filter_map(limit).min()
}

fn kilobytes(text: &str, field: &str) -> Option<usize> {
    text.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next()?.parse().ok())
}

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_cgroup_of_either_version_counts() {
        let mount = tempfile::tempdir().unwrap();
        for (file, limit) in
            [("pod/memory.max", "700"), ("pod/own/memory.max", "max"), ("memory/memory.limit_in_bytes", "500")]
        {
            let file = mount.path().join(file);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, format!("{limit}\n")).unwrap();
        }
        assert_eq!(cgroup_limit(mount.path(), "0::/pod/own\n"), Some(700));
        assert_eq!(cgroup_limit(mount.path(), "4:memory:/as/the/host/names/it\n1:cpu:/pod\n"), Some(500));
        assert_eq!(cgroup_limit(mount.path(), "0::/\n"), None);
    }
}
