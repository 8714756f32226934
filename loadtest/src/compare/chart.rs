//! The times and sizes as bars, in SVG.

use super::{
    contenders::Who,
    results::{Results, Unit},
};

const COLUMNS: usize = 2;
const PANEL: (usize, usize) = (420, 116);
const MAX_BAR_LENGTH: f64 = 260.0;

/// Each panel has its own scale, which begins at zero.
pub fn draw(results: &Results) -> String {
    let figures = results.figures().filter(|figure| matches!(figure.unit(), Unit::Seconds | Unit::Megabytes));
    let mut panels = Vec::new();
    for (index, figure) in figures.enumerate() {
        let bars: Vec<_> = Who::ALL.into_iter().filter_map(|who| Some((who, results.median(figure, who)?))).collect();
        let most = bars.iter().map(|(_, value)| *value).fold(f64::MIN_POSITIVE, f64::max);
        let (x, y) = (16 + index % COLUMNS * PANEL.0, 24 + index / COLUMNS * PANEL.1);
        let mut panel =
            format!(r#"<g transform="translate({x} {y})"><text font-weight="bold">{}</text>"#, figure.name());
        for (row, (who, value)) in bars.into_iter().enumerate() {
            let (y, width) = (22 + 20 * row, (value / most * MAX_BAR_LENGTH).max(1.0));
            let colour = if who == Who::Swell { "#0b72b9" } else { "#a5adb5" };
            panel += &format!(r#"<text y="{y}">{}</text>"#, who.name());
            panel += &format!(r#"<rect x="64" y="{}" width="{width:.1}" height="14" fill="{colour}"/>"#, y - 12);
            panel += &format!(r#"<text x="{:.1}" y="{y}">{}</text>"#, 70.0 + width, figure.unit().show(value));
        }
        panels.push(panel + "</g>\n");
    }
    let (width, height) = (COLUMNS * PANEL.0, 8 + panels.len().div_ceil(COLUMNS) * PANEL.1);
    let size = format!(r#"width="{width}" height="{height}""#);
    let start = format!(r#"<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">"#);
    format!("{start}\n<rect {size} fill=\"white\"/>\n{}</svg>\n", panels.concat())
}
