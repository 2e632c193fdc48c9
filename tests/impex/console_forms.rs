//! What the console's pages say, and what its forms do, without a browser.

use serde_json::json;

use crate::console::sign_in;
use crate::support::worker::{Client, Reply, Worker};
use crate::support::{Background, Sandbox, on_all, wait_until};

const ITEM: &str = "[table.item]
key = ['sku']
fields = { sku = 'sku', note = 'note', price = { from = 'Net price', type = 'decimal' } }";

struct Console {
    _worker: Worker,
    api: Client,
    pages: Client,
    proof: String,
}

impl Console {
    fn start(sandbox: &Sandbox) -> Self {
        sandbox.write("pipelines/items.toml", ITEM);
        let (worker, token) = (sandbox.serve(), sandbox.token("olga", "--role operator"));
        let (pages, proof) = sign_in(&worker, &token);
        Self { api: worker.client(&token), _worker: worker, pages, proof }
    }

    fn post(&self, path: &str, fields: &str) -> Reply {
        self.pages.send(&format!("POST {path}"), &format!("proof={}&{fields}", self.proof))
    }

    /// The page that the form leads to.
    fn submit(&self, path: &str, fields: &str) -> Reply {
        self.pages.get(self.post(path, fields).is(303).header("location"))
    }

    fn import(&self, options: &str, file: &str) -> Reply {
        let run = self.api.run(&format!("POST /api/runs?pipeline=items&name=in.csv&mode=UPDATE&{options}"), file);
        self.pages.get(&format!("/runs/{}", run["run"]))
    }
}

#[test]
fn a_preview_has_all_its_changes_paged_and_filtered() {
    on_all(|sandbox| {
        let console = Console::start(sandbox);
        let file = |skus: std::ops::Range<u32>, price: fn(u32) -> &'static str| {
            format!("sku,Net price\n{}", skus.map(|sku| format!("{sku},{}\n", price(sku))).collect::<String>())
        };
        console.import("", &file(0..900, |_| "29"));
        let changed = file(10..1500, |sku| if sku % 300 == 0 { "39.95" } else { "29" });
        console.import("dry_run&prune&max_prune=5", &changed).says("over its limit").says("10 stored records");
        let page = |query: &str| console.api.get(&format!("/api/runs/2/changes?{query}")).json;
        assert_eq!(page("")["kinds"], json!({"inserted": 600, "updated": 2, "deleted": 10}));
        let keys =
            |query: &str| Vec::from_iter(page(query)["changes"].as_array().unwrap().iter().map(|it| it["key"].clone()));
        assert_eq!(keys("kind=updated&field=item.price"), ["300", "600"]);
        assert_eq!(keys("field=item.note"), [""; 0]);
        let next = &page("kind=inserted&limit=598")["next"];
        assert_eq!(keys(&format!("kind=inserted&after={next}")), ["1498", "1499"]);
        console.pages.get("/runs/2/changes?kind=updated").says(">29.00<").says(">39.95<");
        assert_eq!(sandbox.rows("SELECT count(*) FROM item"), ["900"]);
    });
}

#[test]
fn a_run_s_page_speaks_of_the_file_and_of_its_own_controls() {
    let sandbox = Sandbox::sqlite();
    let console = Console::start(&sandbox);
    let long = "tea ".repeat(200) + "end";
    let page = console.import("dry_run", &format!("sku,NET PRICE,note\nA,\"1,250\",\nB,2,{long}\n"));
    let page =
        page.says("data-label=\"Field\">NET PRICE<").says("A value cannot be read").says("“Decimal mark”").says(&long);
    assert!(!page.text.contains("invalid_value") && !page.text.contains("--source"));
    console
        .import("dry_run", "GIF89a\u{1}\0\u{1}\0")
        .says("this is a picture (GIF), and <code>items</code> expects CSV");
    console.import("dry_run", "").says("it is empty, and <code>items</code> expects CSV");
    console.pages.send("GET /runs/abc", "").is(404).says("There is no run <code>abc</code>");
    assert_eq!(
        console.api.send("GET /api/runs/abc", "").is(400).json["error"],
        "there is no run `abc`; a run has a number"
    );
    console
        .pages
        .get("/pipelines/member-products")
        .says("It reads CSV, XLSX")
        .says("the parameter <code>member</code>");
}

#[test]
fn a_mended_reject_keeps_the_decimal_mark_that_was_chosen() {
    let sandbox = Sandbox::sqlite();
    let console = Console::start(&sandbox);
    console.import("source.decimal=,", "sku,Net price,note\n,1.250,x\n");
    let rejects = console.pages.get("/runs/1/files/rejects").text;
    console.import("", &rejects.replace("\n,", "\nA,"));
    assert_eq!(sandbox.rows("SELECT price FROM item"), ["1250"]);
}

#[test]
fn an_export_s_form_offers_what_exists_and_its_run_shows_the_filter() {
    let sandbox = Sandbox::sqlite();
    let console = Console::start(&sandbox);
    console.import("unit=berlin", "sku\nA\n");
    console.pages.get("/pipelines/items").says("<option>berlin</option>").says("<option>price</option>");
    console.submit("/exports", "pipeline=items&unit=berlin&field=sku&value=B");
    sandbox.wait_for(2, "success");
    console.pages.get("/runs/2").says("only where sku=B").says("The export has no records");
}

#[test]
fn an_import_that_could_not_start_or_waits_is_listed_with_its_reason() {
    on_all(|sandbox| {
        sandbox.write("impex/impex.toml", "service.settle_seconds = 0");
        sandbox.write("pipelines/broken.toml", "[table.t]\nkye = ['k']");
        sandbox.write("impex/src/broken/a.csv", "k\n1\n");
        let console = Console::start(sandbox);
        sandbox.wait_for(1, "failed");
        console.pages.get("/runs/1").says("kye").says("stays in the drop folder");
        sandbox.impex("resume 1").fails(1, "could not start");

        sandbox.write("in.csv", "sku\nA\n");
        let _lock = Background(sandbox.command("lock Database -- sleep 120").spawn().unwrap());
        wait_until("the lock is held", || sandbox.impex("locks").stdout.contains("Database"));
        sandbox.impex("run items in.csv --mode UPDATE").fails(1, "is locked by");
        console.pages.get("/runs").says("Database is locked by");
        let _waiting = Background(sandbox.command("run items in.csv --mode UPDATE --wait").spawn().unwrap());
        wait_until("it is listed", || console.pages.get("/queue").text.contains("items, started by"));
    });
}

#[test]
fn a_run_of_the_command_line_shows_the_command_that_resumes_it() {
    let sandbox = Sandbox::sqlite();
    let console = Console::start(&sandbox);
    sandbox.write("in.csv", "sku,Net price\nA,x\nB,x\n");
    sandbox.impex("run items in.csv --mode UPDATE --set MaxErrors=1").fails(1, "");
    console.pages.get("/runs/1").says("<code>impex resume 1</code>");
}

#[test]
fn an_entry_s_form_keeps_what_was_typed_and_a_late_click_shows_its_state() {
    let sandbox = Sandbox::sqlite();
    let console = Console::start(&sandbox);
    let entry = |id: &str, quantity: i32| {
        let lines = json!([{"sku": "A", "quantity": 1}, {"sku": "B", "quantity": quantity}]);
        json!({"id": id, "type": "orders", "key": "7", "data": {"number": "7", "lines": lines}})
    };
    console.api.send("POST /api/entries", &json!([entry("first", 0), entry("second", 2)]).to_string()).is(202);
    wait_until("the first is in error", || sandbox.rows("SELECT status FROM impex_entry") == ["error", "initial"]);
    console.pages.get("/entry?id=first").says("in row 2 of <code>lines</code>");
    console.pages.get("/entry?id=second").says("waits for the earlier entry").says("id=first");
    console.pages.get("/entries?key=8").says("No entry fits these filters");
    console.post("/entry", "id=first&mode=IGNORE&data={typo").is(422).says("<option selected>IGNORE").says("{typo");

    console.submit("/entry", "id=first&discard=true").says("discarded");
    console.submit("/entry", "id=first&discard=true").says("retried or discarded already");
    wait_until("the second is applied", || sandbox.rows("SELECT id FROM impex_entry").is_empty());
    let page = console.pages.get("/runs/1").text;
    let link = page.split("\">Its entries").next().unwrap().rsplit('"').next().unwrap().replace("&amp;", "&");
    console.pages.get(&link).says(">second<");
}

#[test]
fn a_held_run_is_reviewed_and_a_feed_is_started() {
    let sandbox = Sandbox::sqlite();
    sandbox.write("impex/in.csv", "sku,Net price\nA,490\n");
    let step = "[[step]]\nimport = 'items'\nfrom = 'in.csv'\nmode = 'UPDATE'\nguard = { max_changes = '0' }";
    sandbox.write("impex/config/feeds/night.toml", format!("schedule = '0 0 1 1 *'\n{step}"));
    let console = Console::start(&sandbox);
    console.import("", "sku,Net price\nA,4.90\n");
    console.submit("/feeds/night/run", "").says("-01-01 00:00:00 UTC");
    wait_until("the feed has ended", || console.pages.get("/feeds").text.contains(">run 2</a>"));
    console.pages.get("/review").says("The whole run of items").says("Would update 1 of 1");
    console.pages.get("/runs/2/review").says(">4.9<").says(">490.0<");
    console.post("/runs/2/review", "approve=chosen").is(400);
    console.submit("/runs/2/review", "approve=all");
    sandbox.wait_for(3, "success");
    console.submit("/runs/2/review", "discard=all").says("decided already").says("approved by olga");
    assert_eq!(sandbox.rows("SELECT price FROM item"), ["490"]);
}

#[test]
fn a_repeated_decision_hits_no_record_with_a_similar_key() {
    let sandbox = Sandbox::sqlite();
    let console = Console::start(&sandbox);
    sandbox.write("pipelines/items.toml", ITEM.to_owned() + "\nrules = [{ check = 'price > 1', level = 'hold' }]");
    console.import("", "sku,Net price\n10,0\nAB/10,0\n");
    let page = console.pages.get("/runs/1/review").text;
    let first = page.split(r#"name="number" value=""#).nth(1).unwrap().split('"').next().unwrap();
    let discard = || console.submit("/runs/1/review", &format!("discard=chosen&number={first}"));
    discard().says("1 record to decide");
    discard().says("decided already").says("1 record to decide");
}

#[test]
fn trying_again_keeps_options_that_have_no_control() {
    let sandbox = Sandbox::sqlite();
    let console = Console::start(&sandbox);
    console.import("source=quote=&source=escape=", "sku\nA\n");
    console.pages.get("/runs/1/options").says(r#"value="quote=""#).says(r#"value="escape=""#);
}
