//! Ordinary rows are stored many at a time, and an unusual one among them changes no other.

use fastrand::Rng;

use crate::read_back::csv;

/// Rows, each with its values as they read back. `N` stands for the row's number.
const GOOD: [(&str, &str); 10] = [
    ("N,a,0.5,7", r#"N "a" 0.5 7"#),
    ("N,,,", "N null null null"),
    ("N,5\" disk,NA,-12345678", r#"N "5\" disk" null -12345678"#),
    ("\"N\",\"a,b\",\"1.5\",\"0\"", r#"N "a,b" 1.5 0"#),
    ("N,\"\",2, 123456789", r#"N "" 2.0 123456789"#),
    ("N,\"a\"\",\"\"\",2,7", r#"N "a\",\"" 2.0 7"#),
    ("N,\"a\"  ,2,7", r#"N "a" 2.0 7"#),
    ("N,\"a\\\",2,7", r#"N "a\\" 2.0 7"#),
    ("N,\"a, b\nc\",2,7", r#"N "a, b\nc" 2.0 7"#),
    (
        "N,\"longer than the 64 bytes that are searched at once, with a comma, or two\",2,7",
        r#"N "longer than the 64 bytes that are searched at once, with a comma, or two" 2.0 7"#,
    ),
];
const BAD: [&str; 6] = [
    "N,a,0.5,many",
    "N,a,many,7",
    "N,a,0.5",
    "N,5\" disk,7\" disk,0.5,7",
    "N,\"a\"b,0.5,7",
    "N,a,0.5,007",
];

#[test]
fn each_good_row_keeps_its_values_and_each_bad_one_its_line() {
    for seed in 0..30 {
        let rng = &mut Rng::with_seed(seed);
        let (line_end, rarity) = (["\n", "\r\n", "\r"][seed as usize % 3], rng.u32(2..300));
        let mut text = format!("id,note,share,count{line_end}");
        let (mut rows, mut rejects, mut line) = (Vec::new(), Vec::new(), 2);
        for number in 0..1500 {
            let numbered = |row: &str| row.replacen('N', &number.to_string(), 1);
            let row = if number > 50 && rng.u32(..rarity) == 0 {
                rejects.push(line);
                BAD[rng.usize(..BAD.len())]
            } else {
                let kinds = if rng.u32(..rarity) == 0 {
                    GOOD.len()
                } else {
                    8
                };
                let (row, values) = GOOD[rng.usize(..kinds)];
                rows.push(numbered(values));
                row
            };
            line += row.lines().count() as u64;
            text += &(numbered(row) + line_end);
        }
        let table = csv(text)
            .with("max-bad-rows", "1500")
            .with("footer", "0")
            .with(
                "schema",
                "id: int64, note: text, share: float64, count: int64",
            )
            .read();
        let found = table.cells.iter().map(|cells| cells.join(" "));
        assert_eq!(Vec::from_iter(found), rows, "seed {seed}");
        let lines = table.rejected().into_iter().map(|(line, _)| line);
        assert_eq!(Vec::from_iter(lines), rejects, "seed {seed}");
    }
}

/// Read as if quotes were doubled, the last rows have the right width and the wrong fields.
#[test]
fn a_second_reading_splits_the_columns_that_it_skips_as_the_first_did() {
    let usual = format!("x,1,y,{}\n", "z".repeat(2000)).repeat(1500);
    let tricky = r#""a\",b",0.5,"c\"","d""#;
    let file = csv(format!("a,b,c,d\n{usual}{tricky}\n{usual}")).with("quote", "backslash");
    let table = file.read();
    assert_eq!(table.readings, 2);
    assert_eq!(table.cells[1500].join(" "), r#""a\",b" 0.5 "c\"" "d""#);
}
