//! Puts a record that asks for a unique value next to the one that frees it.
//!
//! A batch can go wrong only where the order of such a pair decides, and no other refusal cuts the batch apart.
//! Random files seldom have that. This only chooses the input: the model judges the result like any other file.

use super::files::{File, Record};
use super::simple::Model;

/// Of the records that ask for a value which stays taken, one in so many is kept.
const KEPT_COLLISIONS: usize = 8;

/// `model` is the state before the file.
pub fn pair_up(file: &File, model: &Model) -> Vec<Record> {
    let mut model = model.clone();
    let mut records = Vec::new();
    for (index, record) in file.records.iter().enumerate() {
        if model.collides(record, file.mode) && index % KEPT_COLLISIONS != 0 {
            continue;
        }
        let mut others = file.records[index + 1..].iter().chain(&file.records[..index]);
        let of_other_table = others.clone().find(|other| other.table != record.table);
        let mut after = model.clone();
        after.apply(record, file.mode);
        let freed = model.values_in_use().difference(&after.values_in_use()).cloned().collect();
        let taker = others.find(|other| after.takes_any(other, file.mode, &freed));

        let mut group = vec![record];
        if let Some(taker) = taker {
            if index % 3 == 0 {
                group.extend(of_other_table);
            }
            group.push(taker);
        }
        // Half of the takers come too early.
        if index % 2 == 0 {
            group.reverse();
        }
        for record in group {
            model.apply(record, file.mode);
            records.push(record.clone());
        }
    }
    records
}
