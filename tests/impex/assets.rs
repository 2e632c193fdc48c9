use std::fs;
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use crate::pies::{item, run};
use crate::support::{Sandbox, installed, on_path, wait_until};

/// Fetches from the sandbox's folder `origin`, however the options reach it.
fn fetches_what_is_within_the_folder(sandbox: &Sandbox, options: &str) {
    sandbox.write("origin/pots/a b.jpg", "picture");
    sandbox.write("secret", "secret");
    std::os::unix::fs::symlink("../secret", sandbox.path("origin/link")).unwrap();
    let secret = sandbox.path("secret").display().to_string();
    let names = ["pots\\a b.jpg", "absent.jpg", "../secret", &secret, "link", "sftp://elsewhere/x", "pots"];
    let assets: String = names
        .iter()
        .map(|name| format!("<DigitalFileInformation><FileName>{name}</FileName></DigitalFileInformation>"))
        .collect();
    let file = item("ZXAA", "1", &format!("<DigitalAssets>{assets}</DigitalAssets>"));

    assert_eq!(run(sandbox, &format!("{options} --dry-run"), &file).counts("assets"), "");
    let ran = run(sandbox, options, &file).is(0, "1 inserted");
    assert_eq!(ran.counts("assets"), "1 fetched, 6 failed", "{}", ran.stderr);
    assert_eq!(ran.file("warnings").matches("outside the asset folder").count(), 4);
    assert_eq!(fs::read_to_string(sandbox.path("impex/assets/pots/a b.jpg")).unwrap(), "picture");
    assert_eq!(fs::read_dir(sandbox.path("impex/assets")).unwrap().count(), 1);

    sandbox.write("origin/absent.jpg", "late");
    assert_eq!(run(sandbox, options, &file).is(0, "1 unchanged").counts("assets"), "1 fetched, 1 current, 5 failed");
}

#[test]
fn assets_come_from_a_folder() {
    fetches_what_is_within_the_folder(&Sandbox::sqlite(), "--set Assets.Source=origin");
}

struct Sshd(Child);

impl Drop for Sshd {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
fn assets_come_from_an_sftp_server_whose_key_is_known() {
    let Some(sshd) = installed("OpenSSH's server", on_path("sshd")) else { return };
    let sandbox = Sandbox::sqlite();
    let (folder, port) =
        (sandbox.folder.path().display(), TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port());
    for (name, kind) in [("host", "ecdsa"), ("second", "ed25519"), ("client", "ed25519")] {
        assert!(
            Command::new("ssh-keygen")
                .args(["-q", "-N", "", "-t", kind, "-f"])
                .arg(sandbox.path(name))
                .status()
                .unwrap()
                .success()
        );
    }
    let config = format!(
        "ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nHostKey {folder}/second\nAuthorizedKeysFile {folder}/client.pub
         StrictModes no\nPidFile none\nUsePAM no\nSubsystem sftp internal-sftp"
    );
    sandbox.write("sshd_config", config);
    // As root, sshd needs this folder.
    let _ = fs::create_dir_all("/run/sshd");
    let _server = Sshd(
        Command::new(sshd)
            .args(["-D", "-e", "-f"])
            .arg(sandbox.path("sshd_config"))
            .stderr(Stdio::null())
            .spawn()
            .unwrap(),
    );
    wait_until("sshd listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());

    let user = String::from_utf8(Command::new("id").arg("-un").output().unwrap().stdout).unwrap();
    let source = format!("sftp://{}@127.0.0.1:{port}{folder}/origin", user.trim());
    let options =
        format!("--set Assets.Source={source} --set Assets.IdentityFile=client --set Assets.KnownHosts=known");
    let trust = |key: &str| {
        sandbox.write("known", format!("[127.0.0.1]:{port} {}", fs::read_to_string(sandbox.path(key)).unwrap()))
    };
    trust("host.pub");
    fetches_what_is_within_the_folder(&sandbox, &options);

    trust("client.pub");
    let ran = sandbox
        .impex(&format!("run pies in.xml --json {options}"))
        .is(0, "1 unchanged")
        .says("its host key is not in known");
    assert_eq!(ran.counts("assets"), "7 failed");
    assert!(
        !sandbox
            .impex("config pies --set Assets.Source=sftp://ann:s3cret@host/")
            .fails(2, "leave out the password")
            .stderr
            .contains("s3cret")
    );
}
