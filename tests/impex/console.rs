use serde_json::json;

use crate::queue::pipeline;
use crate::support::browser::Browser;
use crate::support::worker::{Client, Worker};
use crate::support::{Sandbox, wait_until};

const FORM: &str = "application/x-www-form-urlencoded";

fn upload(browser: &Browser, file: &std::path::Path) {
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
fn sign_in(worker: &Worker, token: &str) -> (Client, String) {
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
    viewer.send("POST /sign-out", &format!("proof={viewers_proof}")).is(303);
    viewer.send("GET /runs", "").is(303);
}
