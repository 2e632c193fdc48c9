use std::process::Command;

use serde_json::json;

use crate::queue::pipeline;
use crate::support::browser::Browser;
use crate::support::worker::{Client, Worker};
use crate::support::{Background, Sandbox, free_port, installed, on_path, wait_until};

pub const FORM: &str = "application/x-www-form-urlencoded";

pub fn upload(browser: &Browser, file: &std::path::Path) {
    browser.click("//nav/a[.='Import']");
    browser.click("//option[.='parts']");
    browser.type_into("[type=file]", file.to_str().unwrap());
}

#[test]
fn a_file_is_previewed_imported_mended_and_undone_in_a_browser() {
    let sandbox = Sandbox::sqlite();
    let Some(browser) = Browser::start(sandbox.folder.path()) else { return };
    sandbox.write("pipelines/parts.toml", "[table.part]\nkey = ['k']\nfields = { k = 'k', name = 'name', n = { type = 'integer' } }\nrules = [{ check = 'n != 0', message = 'none <u>left' }]");
    let (name, worker) = ("<i>list.csv", sandbox.serve());
    sandbox.write(name, "k,name,n,<s>extra\na,<img src=x onerror=alert(1)>,1,z\nb,Nut,<b>x,\nc,Pin,0,\n");
    let figures = || {
        browser.evaluate(
            "['inserted', 'updated', 'deleted', 'rejected'].map(id => +document.getElementById(id).innerText)",
        )
    };

    browser.open(&worker.url);
    browser.sees("There is no token yet");
    let token = sandbox.token("olga", "--role operator");
    browser.type_into("[name=token]", &format!("{token}\n"));
    upload(&browser, &sandbox.path(name));
    browser.click("//button[.='Preview']");
    browser.sees("Nothing has been written yet");
    for markup in ["<i>list.csv", "<s>extra", "<img src=x onerror=alert(1)>", "<b>x", "None <u>left"] {
        assert!(browser.text().contains(markup), "{markup}");
    }
    assert_eq!(
        (
            browser.evaluate("document.querySelectorAll('main :is(i, s, img, b, u)').length"),
            figures(),
            sandbox.data().len()
        ),
        (json!(0), json!([1, 0, 0, 2]), 0)
    );

    browser.click("#confirm");
    browser.sees("Undo…");
    browser.click("a[href$='/files/rejects']");
    let downloaded = || {
        sandbox
            .path("downloads")
            .read_dir()
            .ok()?
            .flatten()
            .map(|file| file.path())
            .find(|file| file.extension().is_some_and(|own| own == "csv"))
    };
    wait_until("the rejects are there", || downloaded().is_some_and(|file| file.metadata().unwrap().len() > 0));
    sandbox.write(
        "mended.csv",
        std::fs::read_to_string(downloaded().unwrap()).unwrap().replace("Nut,<b>x", "Nut,2").replace("Pin,0", "Pin,3"),
    );
    upload(&browser, &sandbox.path("mended.csv"));
    browser.click("//button[.='Preview']");
    browser.click("#confirm");
    browser.click("#undo");
    browser.sees("This deletes 2 records that it added");
    assert_eq!(sandbox.rows("SELECT k, n FROM part"), ["a|1", "b|2", "c|3"]);
    browser.click("#confirm");
    browser.sees("Undo #6 success");
    assert_eq!((figures(), sandbox.rows("SELECT k FROM part")), (json!([0, 0, 2, 0]), vec!["a".into()]));

    upload(&browser, &sandbox.path("mended.csv"));
    browser.click("//summary[contains(., 'Full sync')]");
    browser.click("[name=prune]");
    browser.clear("[name=max_prune]");
    browser.type_into("[name=max_prune]", "1\n");
    browser.sees("Delete 1 stored record that the file does not name");
    browser.click("[name=is_sure]");
    browser.click("#confirm");
    browser.sees("Import #8 success");
    assert_eq!(sandbox.rows("SELECT k FROM part"), ["b", "c"]);

    worker
        .client(&token)
        .send(
            "POST /api/entries",
            r#"{"id": "e/1", "type": "parts", "key": "b", "mode": "UPDATE", "data": {"k": "b", "n": "<b>"}}"#,
        )
        .is(202);
    wait_until("the entry is in error", || sandbox.rows("SELECT status FROM impex_entry") == ["error"]);
    browser.click("//nav/a[.='Entries']");
    browser.click("//a[.='e/1']");
    browser.clear("textarea");
    browser.type_into("textarea", r#"{"k": "b", "n": 77}"#);
    browser.click("#retry");
    browser.sees("processed");
    browser.open(&format!("{}/history?pipeline=parts&key=b", worker.url));
    browser.sees("77");
    assert_eq!(browser.complaints(), json!([]));
    browser.click("//button[.='Sign out']");
    browser.sees("Sign in");
}

/// The client, and the proof in its forms.
pub fn sign_in(worker: &Worker, token: &str) -> (Client, String) {
    let anybody = Client { url: worker.url.clone(), headers: vec![("content-type", FORM.into())] };
    let reply = anybody.send("POST /sign-in", &format!("token={token}&next=//elsewhere.example")).is(303);
    assert!(reply.header("set-cookie").contains("HttpOnly; SameSite=Strict") && reply.header("location") == "/");
    let client = anybody.with("cookie", reply.header("set-cookie").split(';').next().unwrap());
    let proof = client.get("/runs").text.split_once("name=\"proof\" value=\"").unwrap().1[..64].into();
    (client, proof)
}

#[test]
fn pages_need_a_session_and_forms_its_proof_and_a_viewer_sees_no_action() {
    let sandbox = Sandbox::sqlite();
    pipeline(&sandbox, "t", "");
    sandbox.write("in.csv", "k,n\na,1\nb,x\n");
    sandbox.impex("run t in.csv --mode UPDATE").fails(3, "");
    let worker = sandbox.serve();
    let [(operator, proof), (viewer, viewers_proof), (stranger, _)] =
        [("olga", "operator"), ("vic", "viewer"), ("bob", "viewer --unit other")]
            .map(|(name, role)| sign_in(&worker, &sandbox.token(name, &format!("--role {role}"))));
    let anybody = Client { headers: vec![("content-type", FORM.into())], ..viewer.clone() };
    anybody.send("POST /sign-in", "token=wrong").is(401).says("unknown");

    for path in [
        "/runs",
        "/runs/1",
        "/runs/1/files/rejects",
        "/pipelines",
        "/pipelines/t",
        "/pipelines/t/empty.csv",
        "/pipelines/pies",
        "/queue",
        "/review",
        "/feeds",
        "/runs/1/changes",
        "/entries",
        "/history",
    ] {
        assert!(anybody.send(&format!("GET {path}"), "").is(303).header("location").starts_with("/sign-in"));
        let page = viewer.get(path);
        assert!(page.header("content-security-policy").starts_with("default-src 'none'"));
        assert!(["formaction", "/exports", "Import a file"].iter().all(|action| !page.text.contains(action)), "{path}");
    }
    assert_eq!(viewer.get("/pipelines/t/empty.csv").text, "\u{feff}k,n\n");
    stranger.send("GET /runs/1", "").is(404);
    operator.send("GET /api/runs", "").is(401);
    operator.get("/runs/1").says("formaction");

    viewer.send("POST /runs/1/undo", &format!("proof={viewers_proof}")).is(403);
    operator.send("POST /runs/1/undo", &format!("proof={viewers_proof}")).is(403);
    operator.send("POST /runs?pipeline=t", "k\na\n").is(403);
    operator.with("sec-fetch-site", "cross-site").send("POST /runs/1/undo", &format!("proof={proof}")).is(403);
    operator.with("origin", "http://elsewhere.example").send("POST /runs/1/undo", &format!("proof={proof}")).is(403);
    assert_eq!(operator.send("POST /runs/1/undo", &format!("proof={proof}")).is(303).header("location"), "/runs/2");

    sandbox.impex("token revoke olga").succeeds();
    operator.send("GET /runs", "").is(303);
    viewer.with("sec-fetch-site", "cross-site").send("POST /sign-out", "").is(403);
    viewer.send("POST /sign-out", "proof=of-an-earlier-session").is(303);
    viewer.send("GET /runs", "").is(303);
}

#[test]
fn a_live_page_keeps_its_controls_and_tells_of_a_lost_contact_and_an_ended_sign_in() {
    let sandbox = Sandbox::sqlite();
    let Some(browser) = Browser::start(sandbox.folder.path()) else { return };
    pipeline(&sandbox, "t", "");
    sandbox.write("in.csv", "k,n\na,1\n");
    let worker = sandbox.serve();
    let _lock = Background(sandbox.command("lock Database -- sleep 120").spawn().unwrap());
    wait_until("the lock is held", || sandbox.impex("locks").stdout.contains("Database"));
    sandbox.impex("submit t in.csv --mode UPDATE").succeeds();
    browser.open(&format!("{}/runs/1", worker.url));
    browser.type_into("[name=token]", &format!("{}\n", sandbox.token("olga", "--role operator")));
    browser.sees("Waiting");

    // The refresh has to mend this text, and must leave the button as it is.
    browser.evaluate(
        "(window.held = document.getElementById('cancel')).focus(), document.querySelector('#progress p').remove()",
    );
    browser.sees("Waiting");
    assert_eq!(browser.evaluate("document.activeElement === window.held"), json!(true));

    sandbox.impex("token revoke olga").succeeds();
    browser.type_into("[name=token]", &format!("{}\n", sandbox.token("otto", "--role operator")));
    browser.sees("Import #1");
    assert!(!browser.text().contains("lost contact"));
    worker.terminate();
    browser.sees("lost contact");
}

#[test]
fn behind_the_manual_s_tls_proxy_the_cookie_is_secure_and_the_origin_is_checked() {
    let Some(nginx) = installed("nginx", on_path("nginx")) else { return };
    let sandbox = Sandbox::sqlite();
    let (worker, port) = (sandbox.serve(), free_port());
    let certificate = "req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -keyout impex.key -out impex.pem";
    assert!(
        Command::new("openssl")
            .args(certificate.split(' '))
            .current_dir(sandbox.path(""))
            .output()
            .unwrap()
            .status
            .success()
    );
    let manual =
        include_str!("../../docs/operations.md").split("```nginx").nth(1).unwrap().split("```").next().unwrap();
    let server = manual
        .replace("443", &format!("127.0.0.1:{port}"))
        .replace("/etc/ssl/", "")
        .replace("http://127.0.0.1:8080", &worker.url);
    let temp =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path temp;")).concat();
    let settings = "daemon off; master_process off; pid nginx.pid; events {}";
    sandbox.write("nginx.conf", format!("{settings} http {{ access_log off; {temp} {server} }}"));
    let _proxy = Background(
        Command::new(nginx).arg("-p").arg(sandbox.path("")).args(["-c", "nginx.conf", "-e", "stderr"]).spawn().unwrap(),
    );
    let origin = format!("https://127.0.0.1:{port}");
    let anybody = Client { url: origin.clone(), headers: vec![("content-type", FORM.into())] };
    wait_until("the proxy listens", || anybody.attempt("GET /healthz", "").is_some());

    let form = format!("token={}", sandbox.token("olga", "--role operator"));
    for foreign in ["https://elsewhere.example", &worker.url] {
        anybody.with("origin", foreign).send("POST /sign-in", &form).is(403);
    }
    let reply = anybody.with("origin", &origin).send("POST /sign-in", &form).is(303);
    assert!(reply.header("set-cookie").contains("; Secure"), "{}", reply.header("set-cookie"));
    anybody.with("cookie", reply.header("set-cookie").split(';').next().unwrap()).get("/runs").says("olga");
}
