//! Seeded files, with their keys in random order.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use fastrand::Rng;

pub const GOODS: [&str; 10] =
    ["code", "title", "summary", "maker", "cost", "quantity", "kilos", "listed", "since", "ean"];

const NOUNS: [&str; 16] = [
    "kettle", "ladle", "whisk", "skillet", "teapot", "grater", "colander", "tray", "copper", "enamel", "walnut",
    "linen", "small", "round", "deep", "polished",
];

type Generator = fn(&mut dyn Write, &mut Rng, &[usize]) -> io::Result<()>;

/// Each file's name, its records at scale 1, and how it is made.
const FILES: [(&str, usize, Generator); 7] = [
    ("goods.csv", 1_000_000, |out, rng, keys| goods(out, rng, keys, |_| "7")),
    ("changed.csv", 1_000_000, |out, rng, keys| goods(out, rng, keys, |key| if key % 10 == 0 { "8" } else { "7" })),
    ("invalid.csv", 1_000_000, |out, rng, keys| goods(out, rng, keys, |key| if key % 100 == 0 { "x" } else { "7" })),
    // The table's CHECK refuses these.
    ("refused.csv", 1_000_000, |out, rng, keys| goods(out, rng, keys, |key| if key % 100 == 0 { "-7" } else { "7" })),
    ("hundred.csv", 100, |out, rng, keys| goods(out, rng, keys, |_| "7")),
    ("parts.xml", 100_000, parts),
    ("linked.xml", 200_000, linked),
];

/// Writes the files that a script names, unless they are there.
pub fn write_needed(script: &str, folder: &Path, scale: f64) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    for (name, records, generate) in FILES {
        for (name, scale) in [(name.to_owned(), scale), (format!("tenth-{name}"), scale / 10.0)] {
            if script.contains(&name) && !folder.join(&name).exists() {
                let (mut rng, mut out) = (Rng::with_seed(1), BufWriter::new(File::create(folder.join("part"))?));
                let mut keys: Vec<usize> = (0..100.max((records as f64 * scale) as usize)).collect();
                rng.shuffle(&mut keys);
                generate(&mut out, &mut rng, &keys).and_then(|()| out.flush())?;
                fs::rename(folder.join("part"), folder.join(name))?;
            }
        }
    }
    Ok(())
}

fn phrase(rng: &mut Rng, words: usize) -> String {
    (0..words).map(|_| NOUNS[rng.usize(..NOUNS.len())]).collect::<Vec<_>>().join(" ")
}

fn amount(rng: &mut Rng) -> String {
    format!("{}.{:02}", rng.u32(1..900), rng.u32(..100))
}

/// `lead` gives the first digit of a key's quantity.
fn goods(out: &mut dyn Write, rng: &mut Rng, keys: &[usize], lead: fn(usize) -> &'static str) -> io::Result<()> {
    writeln!(out, "{}", GOODS.join(","))?;
    for &key in keys {
        write!(out, "G{key:09},{},\"{}, {}\",M{},", phrase(rng, 4), phrase(rng, 9), phrase(rng, 4), key % 300)?;
        write!(out, "{},{}{},{},{},", amount(rng), lead(key), rng.u32(..500), amount(rng), rng.u8(..2))?;
        writeln!(out, "{}-{:02}-{:02},{key:013}", rng.u32(2015..2026), rng.u8(1..13), rng.u8(1..29))?;
    }
    Ok(())
}

/// PIES items with ten child rows each.
fn parts(out: &mut dyn Write, rng: &mut Rng, keys: &[usize]) -> io::Result<()> {
    writeln!(out, "<PIES>\n <Items>")?;
    for key in keys {
        writeln!(out, "  <Item MaintenanceType=\"A\">\n   <PartNumber>K-{key:06}</PartNumber>")?;
        writeln!(out, "   <BrandAAIAID>M{:03}</BrandAAIAID>\n   <ItemLevelGTIN>{key:014}</ItemLevelGTIN>", key % 300)?;
        let mut list = |name: &str, codes: &[&str], row: &mut dyn FnMut(&str) -> String| {
            let rows: String = codes.iter().map(|code| format!("    {}\n", row(code))).collect();
            writeln!(out, "   <{name}>\n{rows}   </{name}>")
        };
        list("Descriptions", &["SHO", "DES", "INV"], &mut |code| {
            format!(
                r#"<Description MaintenanceType="A" LanguageCode="EN" DescriptionCode="{code}">{}</Description>"#,
                phrase(rng, 9)
            )
        })?;
        list("Prices", &["RET", "WD1"], &mut |code| {
            let price = amount(rng);
            format!(
                r#"<Pricing MaintenanceType="A" PriceType="{code}"><CurrencyCode>CAD</CurrencyCode><Price>{price}</Price></Pricing>"#
            )
        })?;
        list("ProductAttributes", &["Colour", "Finish", "Shape", "Size", "Use"], &mut |code| {
            format!(
                r#"<ProductAttribute MaintenanceType="A" AttributeID="{code}">{}</ProductAttribute>"#,
                phrase(rng, 2)
            )
        })?;
        writeln!(out, "  </Item>")?;
    }
    writeln!(out, " </Items>\n</PIES>")
}

/// Intershop products with two languages, two prices, five attributes and five links each.
fn linked(out: &mut dyn Write, rng: &mut Rng, keys: &[usize]) -> io::Result<()> {
    writeln!(out, "<enfinity>")?;
    for key in keys {
        writeln!(out, r#"<product sku="P{key:07}"><online>1</online>"#)?;
        for locale in ["en-US", "de-DE"] {
            writeln!(out, r#"<name xml:lang="{locale}">{}</name>"#, phrase(rng, 3))?;
            writeln!(out, r#"<long-description xml:lang="{locale}">{}</long-description>"#, phrase(rng, 15))?;
        }
        let prices = ["EUR", "USD"]
            .map(|code| format!(r#"<product-list-price currency="{code}">{}</product-list-price>"#, amount(rng)));
        writeln!(out, "<product-list-prices>{}</product-list-prices>\n<custom-attributes>", prices.concat())?;
        for name in ["Colour", "Finish", "Shape", "Size", "Use"] {
            writeln!(out, r#"<custom-attribute name="{name}" dt="string">{}</custom-attribute>"#, phrase(rng, 2))?;
        }
        writeln!(out, "</custom-attributes>\n<product-links>")?;
        for fifth in 0..5 {
            let target = (key + 1 + fifth * (keys.len() / 5) + rng.usize(..keys.len() / 5 - 1)) % keys.len();
            writeln!(
                out,
                r#"<product-link sku="P{target:07}"><product-link-type name="ES_Accessory"/></product-link>"#
            )?;
        }
        writeln!(out, "</product-links></product>")?;
    }
    writeln!(out, "</enfinity>")
}
