//! Tests of PDFs.

use std::io::Write as _;

use super::assert_refused;
use crate::documents::read;

const FONT: &str = "/F << /Subtype /Type1 /BaseFont /Helvetica >>";
const PICTURE: &str = "q 500 0 0 700 50 50 cm BI /W 1 /H 1 /BPC 8 /CS /G ID x EI Q ";

/// What a test adds to a plain PDF. Each is put into the dictionary of that name.
#[derive(Default)]
struct Extras<'a> {
    fonts: &'a str,
    page: &'a str,
    stream: &'a str,
    trailer: &'a str,
    /// The content of a stream that is object 3.
    shared: &'a str,
}

fn build(pages: &[impl AsRef<[u8]>], extras: &Extras<'_>) -> Vec<u8> {
    let stream = |entries: &str, data: &[u8]| {
        let head = format!("<< /Length {} {entries} >>\nstream\n", data.len());
        [head.as_bytes(), data, b"\nendstream"].concat()
    };
    let kids = Vec::from_iter((0..pages.len()).map(|it| format!("{} 0 R", 5 + 2 * it)));
    let mut objects: Vec<Vec<u8>> = vec![
        "<< /Type /Catalog /Pages 2 0 R >>".into(),
        format!(
            "<< /Type /Pages /Count {} /Kids [{}] >>",
            kids.len(),
            kids.join(" ")
        )
        .into(),
        stream("/Subtype /Form", extras.shared.as_bytes()),
    ];
    for content in pages {
        objects.push(stream(extras.stream, content.as_ref()));
        let page = format!(
            "<< /Type /Page /MediaBox [0 0 600 800] /Contents {} 0 R {} \
             /Resources << /Font << {FONT} {} >> /XObject << /X 3 0 R >> >> >>",
            objects.len(),
            extras.page,
            extras.fonts
        );
        objects.push(page.into());
    }
    let mut file = b"%PDF-1.7\n".to_vec();
    let size = objects.len() + 1;
    let mut index = format!("xref\n0 {size}\n0000000000 65535 f \n");
    for (number, object) in (1..).zip(objects) {
        index += &format!("{:010} 00000 n \n", file.len());
        file.extend(
            [
                format!("{number} 0 obj\n").as_bytes(),
                &object,
                b"\nendobj\n",
            ]
            .concat(),
        );
    }
    let trailer = format!("trailer\n<< /Size {size} /Root 1 0 R {} >>", extras.trailer);
    file.extend(format!("{index}{trailer}\nstartxref\n{}\n%%EOF\n", file.len()).bytes());
    file
}

fn at(x: usize, y: usize, text: &str) -> String {
    format!("BT /F 10 Tf {x} {y} Td ({text}) Tj ET ")
}

#[track_caller]
fn text(pages: &[impl AsRef<[u8]>], extras: &Extras<'_>) -> String {
    let reading = read("a.pdf", &build(pages, extras)).unwrap();
    assert!(reading.media.is_empty());
    reading.text
}

#[track_caller]
fn assert_passed_on(pages: &[impl AsRef<[u8]>], extras: &Extras<'_>) {
    let reading = read("a.pdf", &build(pages, extras)).unwrap();
    assert_eq!(reading.text, "");
    assert_eq!(reading.media[0].media_type, "application/pdf");
    assert_eq!(reading.media[0].pages as usize, pages.len());
}

#[test]
fn pages_are_marked_and_read_from_the_top() {
    let first = at(50, 688, "below") + &at(50, 700, "above");
    let extras = Extras {
        shared: &at(50, 700, "in a form"),
        ..Extras::default()
    };
    assert_eq!(text(&[&first], &extras), "above\nbelow\n");
    assert_eq!(
        text(&[&first, "", "/X Do"], &extras),
        "[Page 1]\nabove\nbelow\n\n[Page 2]\n\n[Page 3]\nin a form\n"
    );
}

#[test]
fn columns_of_prose_are_read_one_after_the_other() {
    let line = |it: usize| format!("This is line {it} of a long paragraph");
    let page =
        String::from_iter((0..8).map(|it| at(50 + it / 4 * 260, 700 - it % 4 * 12, &line(it))));
    let text = text(&[page], &Extras::default());
    let lines = Vec::from_iter(text.lines().filter(|it| !it.is_empty()));
    assert_eq!(lines, Vec::from_iter((0..8).map(line)));
}

#[test]
fn a_value_stays_in_its_row_and_column() {
    let cells = [
        (55, 700, "Item"),
        (55, 670, "Rent"),
        (155, 700, "In"),
        (255, 700, "Out"),
        (255, 670, "90"),
    ];
    let page = String::from_iter(cells.map(|(x, y, text)| at(x, y, text)));
    let plain = text(&[&page], &Extras::default());
    let column = |word| plain.lines().find_map(|it| it.find(word));
    assert_eq!(column("90"), column("Out"), "{plain}");
    assert!(
        plain
            .lines()
            .any(|it| it.starts_with("Rent") && it.ends_with("90"))
    );

    let borders = "50 650 300 65 re 50 685 m 350 685 l 150 650 m 150 715 l 250 650 m 250 715 l S";
    let page = page + &at(55, 658, "for May") + borders;
    assert_eq!(
        text(&[page], &Extras::default()),
        "| Item | In | Out |\n| Rent for May |  | 90 |\n"
    );
}

#[test]
fn numbers_keep_their_digits() {
    let read = |page: String| text(&[page], &Extras::default());
    assert_eq!(read(at(50, 700, "1100").repeat(3)), "1100\n");
    assert_eq!(
        read("BT /F 10 Tf 50 700 Td (10) Tj /F 7 Tf 4 Ts (3) Tj ET".into()),
        "10^3\n"
    );
    let overlaid = read(at(50, 700, "1234") + &at(50, 700, "5264"));
    assert!(
        overlaid.contains("1234") && overlaid.contains("5264"),
        "{overlaid}"
    );
}

#[test]
fn chinese_is_read_through_each_kind_of_map() {
    let font = |name, encoding, ordering| {
        format!(
            "/{name} << /Subtype /Type0 /BaseFont /STSong-Light /Encoding /{encoding} /DescendantFonts \
             [<< /Subtype /CIDFontType0 /CIDSystemInfo << /Registry (Adobe) /Ordering ({ordering}) /Supplement 2 >> >>] >> "
        )
    };
    let fonts = font("G", "GBK-EUC-H", "GB1")
        + &font("U", "UniGB-UCS2-H", "GB1")
        + &font("T", "Identity-H /ToUnicode 3 0 R", "Identity");
    let extras = Extras {
        fonts: &fonts,
        shared: "1 begincodespacerange <0000> <FFFF> endcodespacerange \
                 2 beginbfchar <0001> <4E2D> <0002> <2F42> endbfchar",
        ..Extras::default()
    };
    let page = |font, codes| [format!("BT /{font} 10 Tf 50 700 Td <{codes}> Tj ET")];
    assert_eq!(text(&page("G", "D6D0CEC441"), &extras), "中文A\n");
    assert_eq!(text(&page("U", "4E2D6587"), &extras), "中文\n");
    assert_eq!(text(&page("T", "00010002"), &extras), "中文\n");
    assert_passed_on(&page("T", "000100020003"), &extras);
}

#[test]
fn fields_and_comments_are_text() {
    let extras = Extras {
        page: "/Annots [\
            << /Subtype /Widget /Rect [50 680 200 694] /Parent << /FT /Tx /T (City) /V <FEFF53174EAC> >> >> \
            << /Subtype /Widget /Rect [50 660 60 674] /FT /Btn /T (Paid) /AS /Yes >> \
            << /Subtype /Text /Rect [0 0 9 9] /Contents (Check this) >>]",
        ..Extras::default()
    };
    let text = text(&[at(50, 700, "Order")], &extras);
    for part in [
        "Order",
        "[City: 北京]",
        "[Paid: ☒]",
        "[comment: Check this]",
    ] {
        assert!(text.contains(part), "{text}");
    }
}

#[test]
fn a_drawn_check_box_shows_whether_it_is_ticked() {
    let boxes = "50 699 9 9 re S 100 699 9 9 re S 100 699 m 109 708 l 109 699 m 100 708 l S ";
    let page = boxes.to_owned() + &at(62, 700, "Yes") + &at(112, 700, "No");
    let text = text(&[page], &Extras::default());
    assert_eq!(
        Vec::from_iter(text.split_whitespace()),
        ["☐", "Yes", "☒", "No"]
    );
}

#[test]
fn a_pdf_whose_text_may_not_be_whole_is_passed_on() {
    let good = at(50, 700, "Terms");
    let outlines = "50 50 m ".to_owned() + &"9 9 9 9 500 700 c 9 9 9 9 50 50 c ".repeat(150) + "f";
    for page in [
        PICTURE.to_owned() + &at(300, 20, "Page 2"),
        PICTURE.to_owned()
            + "3 Tr "
            + &String::from_iter((1..60).map(|it| at(50, it * 12, "a guess at the scan"))),
        outlines + " " + &at(300, 20, "Page 2"),
        "BT /Missing 10 Tf 50 700 Td (text) Tj ET".to_owned(),
        "/Missing Do".to_owned(),
        good.clone() + "BT (never closed",
    ] {
        assert_passed_on(&[&good, &page], &Extras::default());
    }
    assert_passed_on(&[""], &Extras::default());
}

#[test]
fn of_a_long_pdf_only_the_doubtful_pages_are_passed_on_ten_at_a_time() {
    let page = |number| match number % 2 {
        0 => format!("{PICTURE}{}", at(50, 20, &format!("Figure {number}"))),
        _ => at(50, 700, &format!("Clause {number}")),
    };
    let pages = Vec::from_iter((1..=23).map(page));
    let reading = read("a.pdf", &build(&pages, &Extras::default())).unwrap();
    assert!(
        reading
            .text
            .contains("[Page 22]\n[This page is attached as a PDF.]")
    );
    assert!(reading.text.contains("Clause 23") && !reading.text.contains("Figure"));
    let [first, last] = &reading.media[..] else {
        panic!("{:?}", reading.media)
    };
    assert_eq!(
        (first.pages, last.pages, &*last.name),
        (10, 1, "a.pdf, page 22")
    );
    let copy = base64::Engine::decode(&base64::prelude::BASE64_STANDARD, &*last.data).unwrap();
    let copy = hayro_syntax::Pdf::new(copy).unwrap();
    assert_eq!(copy.pages()[0].page_stream().unwrap(), pages[21].as_bytes());

    // An excerpt would lose the comment.
    let commented = Extras {
        page: "/Annots [<< /Subtype /Text /Contents (Wrong) /Rect [1 1 9 9] >>]",
        ..Extras::default()
    };
    assert_passed_on(&pages, &commented);
}

#[test]
fn a_page_that_unpacks_only_in_part_is_passed_on() {
    let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::none());
    encoder
        .write_all((at(50, 700, "Terms") + &" ".repeat(50)).as_bytes())
        .unwrap();
    let packed = encoder.finish().unwrap();
    let extras = Extras {
        stream: "/Filter /FlateDecode",
        ..Extras::default()
    };
    assert_eq!(text(&[&packed], &extras), "Terms\n");
    assert_passed_on(&[&packed[..packed.len() - 20]], &extras);
}

#[test]
fn an_encrypted_pdf_opens_only_if_its_password_is_empty() {
    let zeros = "0".repeat(64);
    let trailer = |check: &str| {
        format!(
            "/ID [(id) (id)] /Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O <{zeros}> /U <{check}> >>"
        )
    };
    // "BT/F 9 Tf(Open)Tj ET", under the key that the empty password gives.
    let page = b"\x16\x71\x9d\xf9\x53\xac\xec\xc2\x87\xad\x22\x55\xb6\x40\x9f\x9f\x18\xcc\x77\x44";
    let open = trailer("482aab8f89c82436e0a5007e2a25aea75e0482547d28f4977dfae8ea2adae918");
    assert_eq!(
        text(
            &[page],
            &Extras {
                trailer: &open,
                ..Extras::default()
            }
        ),
        "Open\n"
    );
    let locked = build(
        &[page],
        &Extras {
            trailer: &trailer(&zeros),
            ..Extras::default()
        },
    );
    assert_refused("a.pdf", &locked, "it has a password");
}

#[test]
fn a_damaged_pdf_is_refused() {
    let whole = build(
        &[at(50, 700, "One"), at(50, 700, "Two")],
        &Extras::default(),
    );
    assert_refused("a.pdf", &whole[..whole.len() * 2 / 3], "damaged");
    let without_a_page = String::from_utf8(whole)
        .unwrap()
        .replace("7 0 R]", "9 0 R]");
    assert_refused("a.pdf", without_a_page.as_bytes(), "damaged");
    assert_refused("a.pdf", b"%PDF-1.7\n%%EOF", "damaged");
}
