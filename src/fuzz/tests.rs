use std::panic::catch_unwind;

use fastrand::Rng;

use super::TARGETS;

const TOKENS: &str = "< > </ /> <a> <![CDATA[ ]]> <!-- --> & &#0; &#x110000; \" ' \"\" , ; | \\ \\u \\ud800 { } [ ] ( ) : = . .. / @ * # $ % + - e E T Z \n \r \r\n \t \0 \u{feff} ä 😀 \u{a0} 0 9 \
    1e400 99999999999999999999999999999 0.0000000000000000000000000000001 -9999 +24:00 9999-12-31 0001-01-01 true false null [] {} name() text() not( self:: parent key store ref lookup";

#[test]
fn each_parser_survives_seeded_mutations() {
    let tokens: Vec<&str> = TOKENS.split(' ').collect();
    for target in TARGETS {
        let seeds = (target.seeds)();
        let is_slow = seeds[0].len() > 100;
        for case in 0..if is_slow { 200 } else { 2000 } {
            let mut random = Rng::with_seed(case);
            let mut bytes = seeds[random.usize(..seeds.len())].clone();
            for _ in 0..random.usize(1..5) {
                mutate(&mut bytes, &seeds, &tokens, &mut random);
            }
            assert!(catch_unwind(|| (target.check)(&bytes)).is_ok(), "{}: {}", target.name, bytes.escape_ascii());
        }
    }
}

fn mutate(bytes: &mut Vec<u8>, seeds: &[Vec<u8>], tokens: &[&str], random: &mut Rng) {
    let mut span = |bytes: &[u8], by_lines: bool| {
        let start = random.usize(..=bytes.len());
        let end = (start + (1 << random.usize(..7)) - 1).min(bytes.len());
        let line_start = |at: usize| bytes[..at].iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
        if by_lines { line_start(start)..line_start(end) } else { start..end }
    };
    let part = span(bytes, false);
    let line = span(bytes, true);
    let other = &seeds[part.start % seeds.len()];
    let other_part = span(other, false);
    let other_line = span(other, true);
    let (range, new) = match random.usize(..9) {
        0 => (part, Vec::new()),
        1 => (part.start..bytes.len(), Vec::new()),
        2 => (part.start..part.start, bytes[part].repeat(random.usize(1..20))),
        3 => (part, other[other_part].into()),
        4 | 5 => (line, other[other_line].into()),
        6 => (part.start..part.end.min(part.start + 1), vec![random.u8(..)]),
        _ => (part.start..part.end.min(part.start + random.usize(..3)), tokens[random.usize(..tokens.len())].into()),
    };
    bytes.splice(range, new);
}
