//! Addresses: what is fetched is whole, what is delivered appears whole, and no secret shows.

use std::fs;
use std::io::Write;

use crate::feeds::{feed, prepare, run, skus};
use crate::support::file_servers::{FileServer, PASSWORD};
use crate::support::web_server::{WebServer, answer};
use crate::support::{Ran, Sandbox};

const TWO: &str = "sku,n\nA,1\nB,1\n";

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::sqlite();
    prepare(&sandbox);
    sandbox
}

/// Neither in the output, nor in the home, nor in the ledger.
#[track_caller]
fn hides(sandbox: &Sandbox, ran: &Ran, secret: &str) {
    assert!(!(ran.stdout.clone() + &ran.stderr).contains(secret), "{}{}", ran.stdout, ran.stderr);
    let search = std::process::Command::new("sh")
        .args(["-c", &format!("grep -rl {secret} impex test.db*")])
        .current_dir(sandbox.folder.path())
        .output();
    assert_eq!(String::from_utf8(search.unwrap().stdout).unwrap(), "");
}

/// The files get there as exports.
fn delivers_and_fetches(sandbox: &Sandbox, FileServer { url, environment, .. }: &FileServer) {
    let deliver = |rows: &str, name: &str| {
        sandbox.write("in.csv", format!("sku,n\n{rows}"));
        sandbox.impex("run other in.csv --prune --max-prune 100%").succeeds();
        sandbox.impex(&format!("{environment} export other -o {url}/{name}")).succeeds();
    };
    deliver("A,2\n", "part%202.csv");
    deliver("A,1\nB,1\n", "part%201.csv");
    deliver("X,1\n", "other.csv");
    feed(sandbox, &format!("step = [{{ import = 'item', from = '{url}/part*.csv' }}]"));
    let checked = sandbox.impex(&format!("{environment} feed check f")).succeeds();
    assert!(checked.stdout.ends_with(": 2 files\n") && !sandbox.tables().contains(&"item".into()));
    let ran = run(sandbox, environment, 0, "success 2");
    hides(sandbox, &ran, PASSWORD);
    assert_eq!(skus(sandbox), ["A|2", "B|1"]);
    run(sandbox, environment, 0, "skipped");

    deliver("A,30\n", "part%202.csv");
    run(sandbox, environment, 0, "success 1");
    sandbox.impex(&format!("{environment} run item {url}/other.csv --json")).is(0, "1 inserted");
    assert_eq!(skus(sandbox), ["A|30", "B|1", "X|1"]);
    assert!(
        fs::read_dir(sandbox.path("origin")).unwrap().count() <= 3
            && fs::read_dir(sandbox.path("impex/temp")).unwrap().count() == 0
    );

    let missing = sandbox
        .impex(&format!("{environment} run item {url}/none.csv"))
        .fails(1, &format!("cannot fetch {url}/none.csv: "));
    let wrong = environment.replace(PASSWORD, "wrong-word").replace("=client", "=second");
    let refused =
        run(sandbox, &wrong, 1, "failed").says(&format!("step 1 (import item): cannot fetch {url}/part*.csv: "));
    hides(sandbox, &refused, "wrong-word");
    assert!(!(missing.stderr + &refused.stderr).contains("trying again"));
}

#[test]
fn sftp_delivers_and_fetches_if_the_host_is_known() {
    let sandbox = sandbox();
    let Some(server) = FileServer::sftp(&sandbox) else { return };
    delivers_and_fetches(&sandbox, &server);
    server.trust(&sandbox, "client.pub");
    run(&sandbox, &server.environment, 1, "failed").says("its host key is not in known");
}

#[test]
fn ftp_and_ftps_deliver_and_fetch_if_the_certificate_is_trusted() {
    for scheme in ["ftp", "ftps"] {
        let sandbox = sandbox();
        let Some(server) = FileServer::ftp(&sandbox, scheme) else { return };
        delivers_and_fetches(&sandbox, &server);
        fs::create_dir(sandbox.path("origin/part-folder.csv")).unwrap();
        run(&sandbox, &server.environment, 0, "skipped");
        let onto_folder = format!("{} export item -o {}/part-folder.csv", server.environment, server.url);
        sandbox.impex(&onto_folder).fails(1, "it is a folder");
        if scheme == "ftps" {
            run(&sandbox, &server.environment.replace("SSL_CERT_FILE", "UNUSED"), 1, "failed").says("certificate");
        }
    }
}

#[test]
fn s3_delivers_and_fetches_also_in_parts() {
    let sandbox = sandbox();
    let Some(server @ FileServer { url, environment, .. }) = &FileServer::s3(&sandbox) else { return };
    delivers_and_fetches(&sandbox, server);
    sandbox.write("large.j2", "{% block record %}{% for n in range(2000) %}{{ 'x' * 9000 }}{% endfor %}{% endblock %}");
    sandbox.impex(&format!("{environment} export other --template large.j2 -o {url}/large.txt")).succeeds();
    sandbox.write("impex/impex.toml", "service.max_upload_mb = 17");
    sandbox.impex(&format!("{environment} run item {url}/large.txt")).fails(1, "it is larger than 17 MB");
}

#[test]
fn s3_is_asked_again_after_a_passing_fault_and_follows_no_redirect() {
    let (sandbox, server) = (sandbox(), WebServer::plain());
    server.answers(&[answer("503 X", ""), answer(&format!("307 X\nLocation: {}/elsewhere", server.url), "")]);
    sandbox.impex(&format!("AWS_ENDPOINT_URL={} run item s3://shop/a.csv", server.url)).fails(1, "trying again");
    let requests = server.requests();
    assert!(requests.len() == 2 && requests.iter().all(|it| it.starts_with("head /shop/a.csv ")), "{requests:?}");
}

#[test]
fn https_asks_whether_the_file_has_changed_and_tells_only_the_first_host_the_secrets() {
    let sandbox = sandbox();
    let Some(first) = WebServer::secure(&sandbox) else { return };
    let trusted = sandbox.read("server.pem");
    let [second, plain] = [WebServer::secure(&sandbox).unwrap(), WebServer::plain()];
    sandbox.write("server.pem", trusted + &sandbox.read("server.pem"));
    let secrets = "headers.X-Key.env = 'KEY'\nquery.token.env = 'KEY'\npassword.env = 'KEY'";
    feed(
        &sandbox,
        &format!("[[step]]\nimport = 'item'\nfrom = '{}/a.csv'\n{secrets}", first.url.replace("//", "//ann@")),
    );
    let environment = "KEY=hush-hush SSL_CERT_FILE=server.pem";
    first.answers(&[answer("302 X\nLocation: /b.csv", ""), answer(&format!("307 X\nLocation: {}/c", second.url), "")]);
    second.answers(&[answer("200 OK\nETag: \"v1\"", TWO), answer("304 X", "")]);
    hides(&sandbox, &run(&sandbox, environment, 0, "success 1"), "hush-hush");
    let asked = first.requests();
    assert!(asked[0].starts_with("get /a.csv?token=hush-hush "), "{asked:?}");
    assert!(
        asked
            .iter()
            .all(|it| it.contains("x-key: hush-hush") && it.contains("authorization: basic yw5uomh1c2gtahvzaa=="))
    );
    run(&sandbox, environment, 0, "skipped");
    let asked = second.requests();
    assert!(
        asked[1].contains("if-none-match: \"v1\"")
            && !asked.concat().contains("hush")
            && !asked.concat().contains("authorization")
    );

    let time = "Tue, 01 Sep 2026 10:00:00 GMT";
    let dated = |time: &str, body| answer(&format!("200 OK\nLast-Modified: {time}"), body);
    let changed = TWO.replace('A', "Z");
    second.answers(&[dated(time, TWO), dated(time, &changed), dated(&time.replace("10:", "09:"), &changed)]);
    run(&sandbox, environment, 0, "skipped");
    run(&sandbox, environment, 0, "skipped");
    run(&sandbox, environment, 0, "success 1");
    assert!(!second.requests().concat().contains("if-modified-since"));

    run(&sandbox, "KEY=hush-hush", 1, "failed").says("certificate");
    run(&sandbox, "", 1, "failed").says("the variable KEY is not set");
    first.answers(&[answer(&format!("302 X\nLocation: {}/c", plain.url), "")]);
    run(&sandbox, environment, 1, "failed").says("it redirects to an address without TLS");
    assert_eq!(plain.requests(), [""; 0]);
}

#[test]
fn a_part_of_a_file_or_a_login_page_never_reaches_a_prune() {
    let (sandbox, server) = (sandbox(), WebServer::plain());
    let step = format!("[[step]]\nimport = 'item'\nfrom = '{}/a.csv'\nprune = true\nmax_prune = '100%'", server.url);
    feed(&sandbox, &step);
    let whole = answer("200 OK", TWO);
    let cut = whole.strip_suffix("B,1\n").unwrap().to_owned();
    server.answers(&[answer("503 X", ""), cut.clone(), whole]);
    run(&sandbox, "", 0, "success 1").says("the server answers 503 Service Unavailable; trying again");

    feed(&sandbox, &format!("{step}\nset.RetrySeconds = 0"));
    let fresh = "200 OK\nDate: Tue, 01 Sep 2026 10:00:00 GMT\nLast-Modified: Tue, 01 Sep 2026 10:00:01 GMT";
    let cases = [
        (vec![cut], "the download was cut short"),
        (
            vec!["HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\na\r\nsku,n\nA,1\n\r\n".into()],
            "the download was cut short",
        ),
        (vec!["HTTP/1.0 200 OK\r\n\r\nsku,n\nA,1\n".into()], "the server does not say how long it is"),
        (vec![answer("206 X", "sku,n\nA,1\n")], "the server answers 206"),
        (vec![answer("200 OK", "<!doctype html><title>Sign in</title>")], "the answer is a web page"),
        (vec![answer(fresh, "sku,n\n"), answer(fresh, "sku,n\nA,1\n")], "a.csv is still being written"),
        (vec![answer("302 X\nLocation: /a.csv", "")], "it redirects more than 10 times"),
    ];
    for (answers, cause) in cases {
        server.answers(&answers);
        run(&sandbox, "", 1, "failed")
            .says(&format!("step 1 (import item): cannot fetch {}/a.csv: {cause}", server.url));
    }
    server.answers(&[answer("200 OK", "Please sign in")]);
    run(&sandbox, "", 1, "failed 1");
    server.answers(&["HTTP/1.0 200 OK\r\nETag: \"a\"\r\n\r\n<all><item>".into()]);
    for _ in 0..2 {
        run(&sandbox, "", 1, "failed 1");
    }
    assert!(!server.requests().concat().contains("if-none-match"));
    assert_eq!(skus(&sandbox), ["A|1", "B|1"]);

    feed(&sandbox, &step);
    server.requests();
    server.answers(&[answer("401 X", "")]);
    run(&sandbox, "", 1, "failed").says("check the credentials");
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn a_file_that_grows_on_a_server_is_taken_once_it_has_settled() {
    let sandbox = sandbox();
    let Some(server) = FileServer::ftp(&sandbox, "ftp") else { return };
    sandbox.write("impex/impex.toml", "service.settle_seconds = 3");
    feed(&sandbox, &format!("step = [{{ import = 'item', from = '{}/a.csv' }}]", server.url));
    sandbox.write("origin/a.csv", "sku,n\nA,1");
    let child = sandbox.command(&format!("{} feed run f", server.environment)).spawn().unwrap();
    let temp = || fs::read_dir(sandbox.path("impex/temp")).into_iter().flatten().flatten();
    crate::support::wait_until("the first part has come", || {
        temp().any(|file| file.metadata().is_ok_and(|it| it.len() > 0))
    });
    fs::File::options().append(true).open(sandbox.path("origin/a.csv")).unwrap().write_all(b"00\n").unwrap();
    sandbox.wait(child).succeeds().says("a.csv is still being written; trying again");
    assert_eq!(skus(&sandbox), ["A|100"]);
}

#[test]
fn a_run_of_a_url_resumes_from_the_ledger_and_keeps_no_query() {
    let (sandbox, server) = (sandbox(), WebServer::plain());
    server.answers(&[answer("200 OK", "sku,n\nA,x\nB,1\n"), answer("201 X", "")]);
    let failed =
        sandbox.impex(&format!("run item {}/a.csv?key=hush-hush --set MaxErrors=0", server.url)).fails(1, "MaxErrors");
    sandbox.impex("resume 1 --set MaxErrors=none --json").is(3, "1 inserted, 1 rejected");
    let exported = sandbox.impex(&format!("export item -o {}/b.csv?key=hush-hush", server.url)).succeeds();
    let requests = server.requests();
    assert!(requests.len() == 2 && requests[1].starts_with("put /b.csv?key=hush-hush ") && requests[1].contains("B,1"));
    let refused =
        sandbox.impex("run item ftp://ann:hush-hush@127.0.0.1/a.csv --json").fails(2, "leave out the password");
    for ran in [failed, exported, refused] {
        hides(&sandbox, &ran, "hush-hush");
    }
}
