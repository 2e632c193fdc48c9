//! OpenSSH's known_hosts files. libssh2 reads their keys and hashed names, but neither patterns nor markers.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use ssh2::{CheckResult, KnownHostFileKind, Session};

use crate::common::wildcard_matcher;

const SYSTEM_FILE: &str = "/etc/ssh/ssh_known_hosts";
const DEFAULT_PORT: u16 = 22;

/// The lines that may concern one host and port.
pub struct KnownHosts {
    /// The user's file, for messages.
    file: PathBuf,
    /// The host as the files name it.
    name: String,
    trusted: Vec<String>,
    revoked: Vec<String>,
    has_authority: bool,
}

impl KnownHosts {
    /// Reads the given file or else the user's, and the system's. Only a file that was not given may be missing.
    pub fn read(given: Option<&Path>, host: &str, port: u16) -> io::Result<Self> {
        let file =
            given.map_or_else(|| std::env::home_dir().unwrap_or_default().join(".ssh/known_hosts"), Path::to_owned);
        let mut known = Self::new(file.clone(), host, port);
        for (path, is_required) in [(&*file, given.is_some()), (SYSTEM_FILE.as_ref(), false)] {
            match std::fs::read(path) {
                Ok(bytes) => known.add(&String::from_utf8_lossy(&bytes)),
                Err(error) if error.kind() == ErrorKind::NotFound && !is_required => {}
                Err(error) => return Err(io::Error::other(format!("cannot read {}: {error}", path.display()))),
            }
        }
        Ok(known)
    }

    fn new(file: PathBuf, host: &str, port: u16) -> Self {
        let host = host.to_ascii_lowercase();
        let name = if port == DEFAULT_PORT { host } else { format!("[{host}]:{port}") };
        Self { file, name, trusted: Vec::new(), revoked: Vec::new(), has_authority: false }
    }

    fn add(&mut self, text: &str) {
        for line in text.lines() {
            let mut words = line.split_whitespace().peekable();
            let marker = words.next_if(|word| word.starts_with('@'));
            let (Some(hosts), Some(kind), Some(key)) = (words.next(), words.next(), words.next()) else { continue };
            let hosts = match hosts {
                hashed if hashed.starts_with("|1|") => hashed,
                patterns if !patterns.starts_with('#') && matches(patterns, &self.name) => &self.name,
                _ => continue,
            };
            let line = format!("{hosts} {kind} {key}");
            match marker {
                None => self.trusted.push(line),
                Some("@revoked") => self.revoked.push(line),
                Some(marker) => self.has_authority |= marker == "@cert-authority",
            }
        }
    }

    /// Fails with the cause unless the files vouch for the key.
    pub fn check(&self, session: &Session, key: &[u8]) -> io::Result<()> {
        let holds = |lines: &[String]| {
            let mut hosts = session.known_hosts()?;
            for line in lines {
                // A line with a kind of key that libssh2 lacks cannot be about this one.
                let _ = hosts.read_str(line, KnownHostFileKind::OpenSSH);
            }
            io::Result::Ok(matches!(hosts.check(&self.name, key), CheckResult::Match))
        };
        let (name, file) = (&self.name, self.file.display());
        let cause = match (holds(&self.revoked)?, holds(&self.trusted)?) {
            (false, true) => return Ok(()),
            (true, _) => "its host key has been revoked".into(),
            _ if self.has_authority => {
                format!("impex cannot check host certificates; add the key of {name} itself to {file}")
            }
            _ => format!("its host key is not in {file}; check the key, and add it there for {name}"),
        };
        Err(io::Error::other(cause))
    }
}

/// Whether some pattern matches, and no negated one does.
fn matches(patterns: &str, name: &str) -> bool {
    let is_match = |pattern: &str| {
        if !pattern.contains(['*', '?']) {
            return pattern.eq_ignore_ascii_case(name);
        }
        wildcard_matcher(&pattern.to_ascii_lowercase())(name)
    };
    let is_excluded = patterns.split(',').filter_map(|pattern| pattern.strip_prefix('!')).any(is_match);
    !is_excluded && patterns.split(',').any(is_match)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_vouches_for_the_hosts_and_the_port_that_it_names() {
        let key = [&[0, 0, 0, 11][..], b"ssh-ed25519", &[0, 0, 0, 32], &[0; 32]].concat();
        let spelled = format!("ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI{}", "A".repeat(43));
        let cases = [
            ("other,Files.Example KEY comment", 22, ""),
            ("*.example,!db.example KEY", 22, ""),
            ("[file?.example]:2222 KEY", 2222, ""),
            ("*.example,!files.* KEY", 22, "not in"),
            ("files.example KEY", 2222, "not in"),
            ("#files.example KEY", 22, "not in"),
            ("files.example KEY\n@revoked * KEY", 22, "revoked"),
            ("files.example KEY\n@revoked other KEY", 22, ""),
            ("@cert-authority *.example KEY", 22, "certificates"),
        ];
        for (text, port, expected) in cases {
            let mut known = KnownHosts::new("known".into(), "FILES.example", port);
            known.add(&text.replace("KEY", &spelled));
            let refusal = known.check(&Session::new().unwrap(), &key).err().map(|error| error.to_string());
            assert!(
                refusal.as_ref().map_or(expected.is_empty(), |cause| !expected.is_empty() && cause.contains(expected)),
                "{text}: {refusal:?}"
            );
        }
    }
}
