//! From any supplier's file to an import, in a browser.

use serde_json::json;

use crate::console::upload;
use crate::support::browser::Browser;
use crate::support::{Sandbox, sample};

const PARTS: &str = "[table.part]
key = ['sku']
fields = { sku = 'sku', name = 'name', price = { type = 'decimal' }, since = { type = 'date' } }
rules = [{ check = 'stored is none or price >= stored.price / 2', level = 'hold', message = 'the price has halved' }]";

fn choose(browser: &Browser, name: &str, value: &str) {
    browser.click(&format!("select[name='{name}'] option[value='{value}']"));
}

fn preview(browser: &Browser, sandbox: &Sandbox, name: &str, content: impl AsRef<[u8]>) {
    sandbox.write(name, content);
    upload(browser, &sandbox.path(name));
    browser.click("//button[.='Preview']");
}

fn in_windows_1251(text: &str) -> Vec<u8> {
    encoding_rs::WINDOWS_1251.encode(text).0.into()
}

/// The second worker has a home of its own, so all that the pages show has to come from the database.
#[test]
fn a_foreign_file_is_matched_kept_reviewed_and_synced_with_two_workers() {
    let sandbox = Sandbox::postgres().unwrap_or_else(Sandbox::sqlite);
    let Some(browser) = Browser::start(sandbox.folder.path()) else { return };
    sandbox.write("pipelines/parts.toml", PARTS);
    let (worker, _other) = (sandbox.serve(), sandbox.serve_with("", "--home other"));
    browser.open(&worker.url);
    browser.type_into("[name=token]", &format!("{}\n", sandbox.token("olga", "--role operator")));

    let headings = "Артикул;Title;Preis;<b>Дата\n";
    preview(
        &browser,
        &sandbox,
        "it's.csv",
        in_windows_1251(&format!("{headings}A;Чай;1.250;03/04/2026\nB;Pot;8;03/04/2026\n")),
    );
    browser.sees("failed");
    assert!(!browser.text().contains("--") && !browser.text().contains("source."), "{}", browser.text());
    browser.click("#retry");
    choose(&browser, "source.encoding", "windows-1251");
    browser.sees("Чай");
    browser.click("//button[.='Use the suggestions']");
    browser.sees("choose the “Decimal mark”");
    choose(&browser, "source.decimal", ",");
    browser.sees("read as 1250");
    choose(&browser, "rename.Артикул", "sku");
    choose(&browser, "rename.<b>Дата", "since");
    choose(&browser, "source.date_format", "%d/%m/%Y");
    browser.sees("read as 2026-04-03");
    let command = browser.evaluate("document.getElementById('command').textContent").as_str().unwrap().to_owned();
    browser.click("[name=keep]");
    browser.click("#preview");
    browser.click("#confirm");
    browser.sees("Undo…");
    let rows = "SELECT sku, name, price, since FROM part";
    assert_eq!(sandbox.rows(rows), ["A|Чай|1250|2026-04-03", "B|Pot|8|2026-04-03"]);
    let equal = sandbox.sibling();
    let mut by_hand = sandbox.command(&format!("IMPEX_DB={}", equal.db));
    sandbox.wait(by_hand.args(&shlex::split(&command).unwrap()[1..]).spawn().unwrap()).succeeds();
    assert_eq!(equal.rows(rows), sandbox.rows(rows), "{command}");

    preview(
        &browser,
        &sandbox,
        "next.csv",
        in_windows_1251(&format!("{headings}A;Чай;12,5;03/04/2026\nB;Pot;0,8;03/04/2026\n")),
    );
    browser.click("//a[.='Use the kept options']");
    browser.click("#preview");
    browser.click("#confirm");
    browser.click("//main//a[.='Review']");
    browser.sees("2 records to decide");
    assert!(browser.text().contains("The price has halved") && browser.text().contains("1250.0"));
    browser.click("[name=number]");
    browser.click("//button[.='Approve the chosen']");
    browser.sees("Undo…");
    browser.click("//nav/a[.='Review']");
    browser.click("//a[contains(., '1 record of parts')]");
    browser.click("//button[.='Discard all']");
    browser.sees("discarded by olga");
    assert_eq!(sandbox.rows("SELECT sku, price FROM part"), ["A|12.5", "B|8"]);

    sandbox.write("sync.csv", "sku\nA\n");
    upload(&browser, &sandbox.path("sync.csv"));
    browser.click("//summary[contains(., 'Full sync')]");
    browser.click("[name=prune]");
    browser.click("//button[.='Preview']");
    browser.sees("The full sync is over its limit");
    assert!(browser.text().contains("deleted B"));
    browser.click("#retry");
    browser.clear("[name=max_prune]");
    browser.type_into("[name=max_prune]", "5");
    browser.click("#preview");
    browser.click("[name=is_sure]");
    sandbox.write("late.csv", "sku\nC\n");
    sandbox.impex("run parts late.csv --mode UPDATE").succeeds();
    browser.click("#confirm");
    browser.sees("Delete 2 stored records");
    assert!(browser.text().contains("This is the new preview"));
    assert_eq!(sandbox.rows("SELECT sku FROM part"), ["A", "B", "C"]);

    preview(&browser, &sandbox, "apps.xml", std::fs::read(sample("aces.xml")).unwrap());
    browser.click("//a[.='Try it with aces']");
    browser.click("#preview");
    browser.sees("Importing adds 2 records");
    assert_eq!(browser.complaints(), json!([]));
}
