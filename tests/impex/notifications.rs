use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use hmac::{Hmac, KeyInit, Mac};

use crate::support::{Background, Sandbox, free_port, installed, on_both, on_path, wait_until};

const DESCRIPTOR: &str = "[table.t]\nkey = ['k']\nfields = { k = 'k', n = { type = 'integer' } }";

#[test]
fn mail_tells_of_a_run_that_fails_is_empty_or_has_rejects() {
    let Some(server) = installed("aiosmtpd", on_path("aiosmtpd")) else { return };
    let (sandbox, port) = (Sandbox::sqlite(), free_port());
    sandbox.write("p.toml", DESCRIPTOR);
    sandbox.write(
        "impex/impex.toml",
        format!("[mail]\nurl = 'smtp://127.0.0.1:{port}'\nfrom = 'impex@example.com'\nto = ['ops@example.com']"),
    );
    sandbox.load("UPDATE", "k,n\na,1\nb,x\n").is(3, "1 inserted, 1 rejected").says("it stays in the outbox");

    let listen = ["-n", "-l", &format!("127.0.0.1:{port}"), "-c", "aiosmtpd.handlers.Mailbox"];
    let _server = Background(Command::new(server).args(listen).arg(sandbox.path("mail")).spawn().unwrap());
    wait_until("the server listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    sandbox.execute("UPDATE impex_outbox SET due = 0");
    sandbox.load("UPDATE", "k,n\nc,1\n").succeeds();
    sandbox.load("UPDATE --dry-run", "k,n\nb,x\n");
    sandbox.load("UPDATE --allow-empty", "k,n\n").succeeds();
    sandbox.impex("run p.toml none.csv").fails(1, "");
    sandbox.impex("submit p.toml in.csv").succeeds();
    sandbox.impex("serve --drain").succeeds();

    let mails: Vec<String> = sandbox
        .path("mail/new")
        .read_dir()
        .unwrap()
        .map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap())
        .collect();
    let mut subjects: Vec<&str> =
        mails.iter().flat_map(|mail| mail.lines().find_map(|line| line.strip_prefix("Subject: impex: "))).collect();
    subjects.sort_unstable();
    assert_eq!(
        subjects,
        ["a run of p has failed", "run 1 of p has rejects", "run 3 of p is empty", "run 4 of p has failed"]
    );
    let first = mails.iter().find(|mail| mail.contains("has rejects")).unwrap();
    assert!(
        ["X-RcptTo: ops@example.com", "refused for", "filename=\"errors.csv\""].iter().all(|part| first.contains(part)),
        "{first}"
    );
}

/// Plays a server that offers a login and no TLS, and gives all that the client said up to a login.
fn offer_plain_login(listener: &TcpListener) -> String {
    let (mut reader, mut said) = (BufReader::new(listener.accept().unwrap().0), String::new());
    for reply in ["220 mail\r\n", "250-mail\r\n250 AUTH PLAIN\r\n"] {
        reader.get_mut().write_all(reply.as_bytes()).unwrap();
        reader.read_line(&mut said).unwrap();
    }
    said
}

#[test]
fn a_password_goes_without_tls_only_where_the_operator_says_so() {
    for allows in [false, true] {
        let (sandbox, listener) = (Sandbox::sqlite(), TcpListener::bind("127.0.0.1:0").unwrap());
        let url = format!("smtp://{}", listener.local_addr().unwrap());
        sandbox.write("p.toml", DESCRIPTOR);
        sandbox.write(
            "impex/impex.toml",
            format!("[mail]\nurl = '{url}'\nuser = 'ann'\nlogin_without_tls = {allows}\nfrom = 'a@example.com'\nto = ['b@example.com']"),
        );
        let child = sandbox.command("IMPEX_SMTP_PASSWORD=s3cret run p.toml none.csv").spawn().unwrap();
        let said = offer_plain_login(&listener);
        assert!(said.starts_with(&format!("EHLO {}\r\n", whoami::hostname().unwrap())), "{said}");
        assert_eq!(said.contains("AUTH"), allows, "{said}");
        assert_eq!(sandbox.wait(child).stderr.contains("login_without_tls"), !allows);
    }
}

/// The headers, in lower case, and the body of the next request.
fn answer(listener: &TcpListener, status: u16) -> (impl Fn(&str) -> String + use<>, String) {
    let (mut reader, mut head) = (BufReader::new(listener.accept().unwrap().0), String::new());
    while !head.ends_with("\r\n\r\n") {
        reader.read_line(&mut head).unwrap();
    }
    let header = move |name: &str| {
        head.to_lowercase().lines().find_map(|line| line.strip_prefix(&format!("{name}: "))).unwrap().to_owned()
    };
    let mut body = String::new();
    reader.by_ref().take(header("content-length").parse().unwrap()).read_to_string(&mut body).unwrap();
    write!(reader.get_mut(), "HTTP/1.1 {status} X\r\nContent-Length: 0\r\n\r\n").unwrap();
    (header, body)
}

#[test]
fn a_webhook_is_signed_and_tried_again_and_its_failure_changes_no_result() {
    on_both(|sandbox| {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        sandbox.write("p.toml", DESCRIPTOR);
        sandbox.write(
            "impex/impex.toml",
            format!("webhook.url = 'http://{}/hook?key=hush'", listener.local_addr().unwrap()),
        );
        sandbox.load("UPDATE", "k,n\na,x\n").is(3, "1 rejected");
        sandbox.write("in.csv", "k,n\na,1\n");
        let child =
            sandbox.command("IMPEX_WEBHOOK_SECRET=s3cret run p.toml in.csv --mode UPDATE --json").spawn().unwrap();
        let (first, _) = answer(&listener, 500);
        let said = sandbox.wait(child).is(0, "1 inserted").says("the answer was 500").stderr;
        assert!(!said.contains("hush") && !said.contains("s3cret"));

        let _worker = sandbox.serve_with("IMPEX_WEBHOOK_SECRET=s3cret", "");
        let (header, body) = answer(&listener, 204);
        let signature = Hmac::<sha2::Sha256>::new_from_slice(b"s3cret")
            .unwrap()
            .chain_update(format!("{}.{body}", header("impex-timestamp")))
            .finalize();
        assert_eq!(header("impex-signature"), format!("sha256={}", hex::encode(signature.into_bytes())));
        assert_eq!(
            (header("impex-delivery"), serde_json::from_str::<serde_json::Value>(&body).unwrap()["run"].as_i64()),
            (first("impex-delivery"), Some(2))
        );
        wait_until("the outbox is empty", || sandbox.rows("SELECT id FROM impex_outbox").is_empty());
    });
}
