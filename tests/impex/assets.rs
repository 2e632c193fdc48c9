use std::fs;

use crate::pies::{item, run};
use crate::support::Sandbox;
use crate::support::file_servers::FileServer;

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
    let file = item("ZXBA", "1", &format!("<DigitalAssets>{assets}</DigitalAssets>"));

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

#[test]
fn assets_come_from_an_sftp_server_whose_key_is_known() {
    let sandbox = Sandbox::sqlite();
    let Some(server) = FileServer::sftp(&sandbox) else { return };
    let source = &server.url;
    let options =
        format!("--set Assets.Source={source} --set Assets.IdentityFile=client --set Assets.KnownHosts=known");
    fetches_what_is_within_the_folder(&sandbox, &options);

    server.trust(&sandbox, "client.pub");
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
