//! Draws each measurement's margin over its target, on a log scale.

use crate::table::{Line, number};

const WIDTH: usize = 860;
const TOP: usize = 56;
const PITCH: usize = 22;
/// The x coordinates at which the labels end, and at which the scale starts and ends.
const LABELS: f64 = 450.0;
const LEFT: f64 = 470.0;
const RIGHT: f64 = 805.0;

/// The image has its own background, since it can't know the colour of the page around it.
pub(crate) fn svg<'a>(lines: impl Iterator<Item = &'a Line>) -> String {
    let bars: Vec<_> = lines
        .filter_map(|line| Some((line, line.margin()?)))
        .collect();
    // A margin of zero has no logarithm.
    let power_of = |margin: f64| margin.log2().clamp(-6.0, 10.0);
    let powers = bars.iter().map(|(_, margin)| power_of(*margin));
    let least = powers.clone().fold(-1.0, f64::min).floor();
    let most = powers.fold(1.0, f64::max).ceil();
    let x = |power: f64| (LEFT + (RIGHT - LEFT) * (power - least) / (most - least)).round();
    let bottom = TOP + PITCH * bars.len();
    let height = bottom + 32;

    let mut parts = vec![
        format!(
            r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" font-family="sans-serif" font-size="12" fill="#1f2328">"##
        ),
        format!(r##"<rect width="{WIDTH}" height="{height}" rx="8" fill="#f6f8fa"/>"##),
        r#"<text x="16" y="26" font-size="14" font-weight="bold">How many times better than its target each measurement is</text>"#.to_owned(),
        text(x(0.0), TOP - 8, "middle", "target"),
    ];
    let stride = ((most - least) / 7.0).ceil() as i32;
    for power in (least as i32..=most as i32).filter(|power| power % stride == 0) {
        let (at, times) = (x(power.into()), 1u64 << power.abs());
        let colour = if power == 0 { "#1f2328" } else { "#d1d9e0" };
        let over = if power < 0 { "1/" } else { "" };
        parts.extend([
            format!(r#"<path d="M{at} {TOP}V{bottom}" stroke="{colour}"/>"#),
            text(at, bottom + 18, "middle", &format!("{over}{times}×")),
        ]);
    }
    for (index, (line, margin)) in bars.iter().enumerate() {
        let (y, end) = (TOP + PITCH * index + 4, x(power_of(*margin)));
        let (start, length) = (end.min(x(0.0)), (end - x(0.0)).abs().max(1.0));
        let (colour, verdict) = match line.is_met() {
            Some(true) => ("#0969da", ""),
            _ => ("#d1570f", ", missed"),
        };
        let label = match &line.reference {
            Some((name, _)) => format!("{} vs. {name}", line.work),
            None => line.work.clone(),
        };
        let value = format!("{}×{verdict}", number(*margin));
        parts.extend([
            text(LABELS, y + 11, "end", &label),
            format!(r#"<rect x="{start}" y="{y}" width="{length}" height="14" fill="{colour}"/>"#),
            text(start + length + 5.0, y + 11, "start", &value),
        ]);
    }
    parts.join("\n") + "\n</svg>\n"
}

fn text(x: f64, y: usize, anchor: &str, words: &str) -> String {
    let words = words.replace('`', "").replace('&', "&amp;");
    let words = words.replace('<', "&lt;");
    format!(r#"<text x="{x}" y="{y}" text-anchor="{anchor}">{words}</text>"#)
}
