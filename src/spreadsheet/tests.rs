//! Tables as people save them, and as they are written back.

use rust_xlsxwriter::{ExcelDateTime, Format as Style, Formula, Workbook, Worksheet};

use super::{Clues, Format, write};
use crate::format::limits;
use crate::format::table::{Cell, Row, Table, fold};
use crate::spreadsheet;

fn clues(names: &[&str]) -> Clues {
    Clues {
        names: names.iter().map(|name| fold(name)).collect(),
        ..Clues::default()
    }
}

/// The header and the rows, with `|` between cells and ` / ` between rows.
fn shown(table: &Table) -> String {
    let row = |row| Vec::from_iter(table.cells(row).map(|(_, cell)| cell.text())).join("|");
    let lines = [table.columns.join("|")]
        .into_iter()
        .chain(table.rows.iter().map(row));
    Vec::from_iter(lines).join(" / ")
}

fn csv(text: impl AsRef<[u8]>) -> Result<Table, String> {
    spreadsheet::read(Format::Csv, text.as_ref(), &clues(&["name"]))
}

fn xlsx(
    fill: impl FnOnce(&mut Worksheet) -> Result<(), rust_xlsxwriter::XlsxError>,
) -> Result<Table, String> {
    let mut book = Workbook::new();
    fill(book.add_worksheet()).unwrap();
    spreadsheet::read(
        Format::Xlsx,
        &book.save_to_buffer().unwrap(),
        &clues(&["name"]),
    )
}

fn written(table: &Table, format: Format) -> Vec<u8> {
    let mut bytes = Vec::new();
    write::write(table, format, &mut bytes).unwrap();
    bytes
}

#[test]
fn every_way_to_save_a_csv_file_reads_alike() {
    let clean = "name,zip\n茶,007\n\"a, b\",12345678901234567890\n";
    let utf16 = "\u{feff}name\tzip\r\n茶\t007\r\na, b\t12345678901234567890\r\n".encode_utf16();
    let forms: [Vec<u8>; 10] = [
        clean.into(),
        format!("\u{feff}{clean}").into(),
        clean.replace('\n', "\r\n").into(),
        clean.replace('\n', "\r").into(),
        "name;zip\n茶;007\na, b;12345678901234567890".into(),
        "sep=|\nname|zip\n茶|007\na, b|12345678901234567890".into(),
        "Customers, by town\n\nname,zip\n茶,007\n,\n\n\"a, b\",12345678901234567890\n,\n".into(),
        ",name , zip,\n,茶 , 007,\n, \"a, b\" , 12345678901234567890,\n".into(),
        "name,zip\n茶,007\nname,zip\n\"a, b\",12345678901234567890\n".into(),
        utf16.flat_map(u16::to_le_bytes).collect(),
    ];
    for form in forms {
        let table = csv(&form).unwrap_or_else(|why| panic!("{why}: {}", form.escape_ascii()));
        assert_eq!(
            shown(&table),
            "name|zip / 茶|007 / a, b|12345678901234567890",
            "{}",
            form.escape_ascii()
        );
    }
}

#[test]
fn a_row_has_the_number_that_a_spreadsheet_shows() {
    for end in ["\n", "\r\n"] {
        let table =
            csv("Title\n\nname,n\n\"two\nlines\",1\n\n\nlast,2\n".replace('\n', end)).unwrap();
        assert_eq!(
            Vec::from_iter(table.rows.iter().map(|row| row.number)),
            [4, 7]
        );
        assert_eq!(table.rows[0].cell(0).text(), "two\nlines");
    }
}

#[test]
fn a_single_column_keeps_its_commas() {
    assert_eq!(
        shown(&csv("name\nGood, but late\nBad").unwrap()),
        "name / Good, but late / Bad"
    );
}

#[test]
fn a_template_of_the_whole_row_finds_the_separator_or_says_why_not() {
    let whole = |text: &str| spreadsheet::read(Format::Csv, text.as_bytes(), &clues(&["row"]));
    for (text, expected) in [
        ("a;b\nx;1,50\ny;2,00\n", "a|b / x|1,50 / y|2,00"),
        ("a;b\nx;1,2,3\n", "a|b / x|1,2,3"),
        ("a,b\nx;y;z,1\n", "a|b / x;y;z|1"),
        ("a\nx\ny\n", "a / x / y"),
    ] {
        assert_eq!(shown(&whole(text).unwrap()), expected);
    }
    for text in ["a\nx, y\nz\n", "Title, long\na;b;c;d\n1;2;3;4\n"] {
        let why = whole(text).unwrap_err();
        assert!(why.contains("row 2 may be the header"), "{why}");
    }
}

#[test]
fn what_would_shift_or_swallow_cells_is_refused() {
    for (text, cause) in [
        (&b"name,n\na, b,1\n"[..], "row 2 has 3 cells"),
        (b"name,n\n\"open,1\nb,2\n", "starts with a quote"),
        (b"name,n\n\"So\" he said,1\n", "starts with a quote"),
        (b"name,name\na,b\n", "two columns are called \"name\""),
        (b"name,n\n", "no rows"),
        (b"name\n\xb2\xe8\n", "UTF-8"),
        (b"PK\x03\x04", "workbook"),
    ] {
        let why = csv(text).unwrap_err();
        assert!(why.contains(cause), "{why}");
    }
}

#[test]
fn rows_of_units_and_totals_are_kept_with_a_warning() {
    let table = csv("name,weight\n,kg\ntea,3\nTotal,3\n").unwrap();
    assert_eq!(table.rows.len(), 3);
    let warnings = table.warnings.join("\n");
    assert!(
        warnings.contains("row 2 looks like a row of units")
            && warnings.contains("row 4 looks like a row of totals"),
        "{warnings}"
    );
    let table = csv("name,n\nTotal sales,9\na,1\nEast Total,4\nTotal Recall,2\nb,3\n").unwrap();
    assert_eq!(table.rows.len(), 5);
    let warnings = table.warnings.concat();
    assert!(
        warnings.starts_with("row 2, 4 looks like a row of totals"),
        "{warnings}"
    );
}

#[test]
fn totals_that_add_up_and_notes_below_the_table_are_left_out() {
    for (text, said) in [
        ("name,n\na,1\nb,2\nTotal,3\n", "in row 4"),
        (
            "name,n\na,1\nb,2\n\nTotal (EUR),3.00\nSource: us\n",
            "from row 6",
        ),
        ("name,n\na,1\nb,2\n\nAll are estimates\n", "from row 5"),
        (
            "name,n\na,1\nb,2\n1 Populations are estimates as of the first of July\n",
            "from row 4",
        ),
        (
            "name,n\na,1\nb,2\nNote: all are,\nestimates,\nof 2019,\n",
            "from row 4",
        ),
        (
            "name,n\na,1\nb,2\nEast Total,3\nGrand Total,3\n",
            "in row 4, 5",
        ),
        ("name,n\nTotal,3\na,1\nb,2\n", "in row 2"),
        (
            "name,n\nTotal population,3\nEast Total,3\na,1\nb,2\nSource: us\n",
            "in row 2, 3",
        ),
    ] {
        let table = csv(text).unwrap();
        assert_eq!(shown(&table), "name|n / a|1 / b|2", "{text}");
        assert!(
            table.warnings.concat().contains(said),
            "{:?}",
            table.warnings
        );
    }
    for text in [
        "name;n\na;1.000,50 €\nb;2,25 €\nSumme;1.002,75 €\n",
        "name,n\na,\"$1,000.50\"\nb,-2\n合计,$998.50\n",
    ] {
        assert_eq!(csv(text).unwrap().rows.len(), 2, "{text}");
    }
    let numbered = csv("name,n\na,1\nb,2\nc,3\n1 Revised\nNOTE: rounded\n");
    assert_eq!(numbered.unwrap().rows.len(), 3);
}

#[test]
fn rows_that_only_resemble_totals_or_notes_are_data() {
    for text in [
        "name,n\na,1\nb,2\nTotal Recall,3\nc,4\n",
        "name,n\nc,4\nTotal Recall,3\na,1\nb,2\n",
        "name,n\na,1\nb,2\nc,5\nTotal,7\n",
        "name,n\nTotal,7\na,1\nb,2\nc,5\n",
        "name,n\na,0\nb,1\nc,0\nTotal,1\n",
        "name,n\na,1\nb,2\nc,3\nd\n",
        "name,n\na,1\nb\nc,3\n\nd\n",
        "n,name\n1,a\n2,It was a long stay in a quiet town\n3,c\n,The best of all the stays that we had in that year\n",
        "name\na\nb\nc\n\nd\n",
    ] {
        assert_eq!(csv(text).unwrap().rows.len(), 4, "{text}");
    }
}

#[test]
fn the_limits_on_rows_and_columns_are_exact() {
    let rows = |count| csv(format!("name\n{}", "x\n".repeat(count)));
    assert_eq!(rows(limits::ROWS).unwrap().rows.len(), limits::ROWS);
    assert!(rows(limits::ROWS + 1).unwrap_err().contains("100000 rows"));
    let lines = "{\"name\": 1}\n".repeat(limits::ROWS + 1);
    assert!(
        spreadsheet::read(Format::JsonLines, lines.as_bytes(), &clues(&[]))
            .unwrap_err()
            .contains("100000 rows")
    );
    assert!(
        csv(format!("name{}\na", ",b".repeat(limits::COLUMNS)))
            .unwrap_err()
            .contains("1000 columns")
    );
}

#[test]
fn json_lines_keep_their_values_as_they_are_spelled() {
    let text = "{\"a\": 1.10, \"b\": \"x\"}\n\n{\"c\": [1], \"a\": 12345678901234567890123}\n";
    let table = spreadsheet::read(Format::JsonLines, text.as_bytes(), &clues(&[])).unwrap();
    assert_eq!(
        shown(&table),
        "a|b|c / 1.10|x| / 12345678901234567890123||[1]"
    );
    assert_eq!(table.rows[1].number, 3);
}

#[test]
fn a_workbooks_cells_read_as_their_formats_show_them() {
    let day = ExcelDateTime::from_ymd(2026, 3, 4).unwrap();
    let table = xlsx(|sheet| {
        let style = |code| Style::new().set_num_format(code);
        sheet.write(0, 0, "A title")?.write(2, 1, "name")?;
        sheet.write_with_format(3, 1, 7, &style("00000"))?;
        sheet
            .write(4, 1, 123_456_789_012_345.0)?
            .write(5, 1, 0.1 + 0.2)?;
        sheet.write_with_format(6, 1, &day, &style("dd/mm/yyyy"))?;
        sheet.write_with_format(7, 1, &day, &Style::new().set_num_format_index(14))?;
        sheet.write_with_format(9, 1, 0.125, &style("0.0%"))?;
        sheet.write_with_format(10, 1, 1234.5, &style("$#,##0.00"))?;
        sheet
            .write(11, 1, true)?
            .write(12, 1, Formula::new("=1+1").set_result("2"))?;
        Ok(())
    });
    let expected = "name / 00007 / 123456789012345 / 0.3 / 04/03/2026 / 2026-03-04 / 12.5% / $1,234.50 / TRUE / 2";
    assert_eq!(shown(&table.unwrap()), expected);
}

#[test]
fn a_cell_merged_over_rows_is_in_each() {
    let table = xlsx(|sheet| {
        sheet
            .write_row(0, 0, ["town", "name"])?
            .write_column(1, 1, ["a", "b", "c"])?;
        sheet
            .merge_range(1, 0, 2, 0, "Oslo", &Style::new())
            .map(drop)
    });
    assert_eq!(shown(&table.unwrap()), "town|name / Oslo|a / Oslo|b / |c");
}

#[test]
fn the_lower_of_two_header_rows_names_the_columns() {
    let table = xlsx(|sheet| {
        sheet
            .merge_range(0, 0, 1, 0, "name", &Style::new())?
            .merge_range(0, 1, 0, 2, "Votes", &Style::new())?
            .merge_range(0, 3, 0, 4, "Seats", &Style::new())?
            .write_row(1, 1, ["yes", "share", "", "share"])?
            .write_row(2, 0, ["a", "1", "2", "3", "4"])
            .map(drop)
    });
    assert_eq!(
        shown(&table.unwrap()),
        "name|yes|Votes share|Seats|Seats share / a|1|2|3|4"
    );
}

#[test]
fn a_column_of_footnote_marks_takes_no_heading() {
    let table = xlsx(|sheet| {
        sheet
            .merge_range(0, 0, 1, 0, "name", &Style::new())?
            .merge_range(0, 1, 0, 2, "Votes", &Style::new())?
            .merge_range(1, 1, 1, 2, "yes", &Style::new())?
            .merge_range(0, 3, 1, 4, "Seats", &Style::new())?
            .write_row(2, 0, ["a", "1", "x", "3"])
            .map(drop)
    });
    assert_eq!(shown(&table.unwrap()), "name|yes|column C|Seats / a|1|x|3");
}

#[test]
fn a_column_that_is_asked_about_and_has_no_value_is_named() {
    let warnings = |text| csv(text).unwrap().warnings;
    assert_eq!(
        warnings("n,name,note\n1,,\n2,,\n"),
        ["the template uses the column \"name\", which is empty in every row"]
    );
    assert!(warnings("n,name,note\n1,,\n2,b,\n").is_empty());
}

#[test]
fn the_sheet_is_the_one_with_the_templates_columns() {
    let mut book = Workbook::new();
    for (name, header) in [("Notes", "about"), ("Data", "name"), ("Old", "other")] {
        book.add_worksheet()
            .set_name(name)
            .unwrap()
            .write_column(0, 0, [header, name])
            .unwrap();
    }
    let bytes = book.save_to_buffer().unwrap();
    let read = |clues| spreadsheet::read(Format::Xlsx, &bytes, &clues).map(|table| shown(&table));
    assert_eq!(read(clues(&["name"])).unwrap(), "name / Data");
    assert!(
        read(clues(&["name", "other"]))
            .unwrap_err()
            .ends_with("--sheet: Data, Old")
    );
    assert_eq!(
        read(Clues {
            sheet: Some("old".to_owned()),
            ..clues(&[])
        })
        .unwrap(),
        "other / Old"
    );
}

#[test]
fn no_cell_is_written_as_a_formula_or_changed_into_a_number() {
    let table = csv("name,zip,n\n=1+1,007,-1.5\n@x,1e5,2\n-2+3,12345678901234567890,\n").unwrap();
    let text = String::from_utf8(written(&table, Format::Csv)).unwrap();
    assert_eq!(
        text,
        "name,zip,n\n'=1+1,007,-1.5\n'@x,1e5,2\n'-2+3,12345678901234567890,\n"
    );
    let back = spreadsheet::read(
        Format::Xlsx,
        &written(&table, Format::Xlsx),
        &clues(&["name"]),
    )
    .unwrap();
    assert_eq!(shown(&back), shown(&table));
}

#[test]
fn text_too_long_for_a_cell_goes_on_in_the_next_column() {
    let long = "😀".repeat(20_000);
    let table = csv(format!("name,n\n{long},1\n")).unwrap();
    let back = spreadsheet::read(
        Format::Xlsx,
        &written(&table, Format::Xlsx),
        &clues(&["name"]),
    )
    .unwrap();
    assert_eq!(back.columns, ["name", "name (2)", "n"]);
    assert_eq!(
        back.rows[0].cell(0).text().to_owned() + back.rows[0].cell(1).text(),
        long
    );
}

#[test]
fn any_cells_survive_being_written_and_read() {
    const PARTS: [&str; 12] = [
        "a", "0", ",", ";", "\t", "\"", "\n", " ", "茶", "<&>", "_x000D_", ".",
    ];
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut cell = || {
            let text: String = (0..random.usize(1..6))
                .map(|_| PARTS[random.usize(..PARTS.len())])
                .collect();
            Cell::from(format!("{}{}", text.trim(), PARTS[random.usize(..2)]))
        };
        let row = |number| Row {
            number,
            cells: vec![cell(), cell()],
            attachment: None,
        };
        let table = Table {
            columns: vec!["name".into(), "b".into()],
            rows: (2..6).map(row).collect(),
            ..Table::default()
        };
        for format in [Format::Csv, Format::Tsv, Format::JsonLines]
            .into_iter()
            .chain((seed < 20).then_some(Format::Xlsx))
        {
            let back = spreadsheet::read(format, &written(&table, format), &clues(&["name"]));
            assert_eq!(
                back.map(|it| shown(&it)),
                Ok(shown(&table)),
                "seed {seed}, {format:?}"
            );
        }
    }
}

#[test]
fn a_workbook_that_unpacks_past_a_limit_is_refused_before_it_is_read() {
    let cell = format!("<si><t>{}</t></si>", "x".repeat(30_000));
    for (part, piece, times, cause) in [
        (
            "xl/sharedStrings.xml",
            &*cell,
            4_500,
            "its cells is over the limit of 128 MiB",
        ),
        (
            "xl/worksheets/sheet1.xml",
            &cell[7..30_000],
            600,
            "one of its cells is over",
        ),
    ] {
        let mut book = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
        let options = zip::write::SimpleFileOptions::default().compression_level(Some(1));
        book.start_file(part, options).unwrap();
        for _ in 0..times {
            std::io::Write::write_all(&mut book, piece.as_bytes()).unwrap();
        }
        let bytes = book.finish().unwrap().into_inner();
        let refusal = spreadsheet::read(Format::Xlsx, &bytes, &clues(&[])).unwrap_err();
        assert!(refusal.contains(cause), "{refusal}");
    }
}
