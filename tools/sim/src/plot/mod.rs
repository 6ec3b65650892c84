//! Line plots over time, as SVG that needs no script, style sheet or font file.

mod axis;
mod draw;

use std::ops::Range;

/// Colours that stay apart for readers with the common kinds of colour blindness.
pub const BLUE: &str = "#0b63ce";
pub const ORANGE: &str = "#e69f00";
pub const GREEN: &str = "#009e73";
pub const RED: &str = "#d1493b";
pub const PURPLE: &str = "#a86bc4";
pub const GREY: &str = "#8a94a0";

const WIDTH: usize = 560;
const HEIGHT: usize = 250;

#[derive(Clone, Debug, Default)]
pub struct Plot {
    /// Says what the vertical axis measures, with its unit.
    pub title: String,
    pub lines: Vec<Line>,
    /// Seconds to shade.
    pub shaded: Option<Range<f64>>,
    /// The axis ends near this value, and higher ones run off the top.
    pub ceiling: Option<f64>,
}

#[derive(Clone, Debug)]
pub struct Line {
    pub label: String,
    pub colour: &'static str,
    pub stroke: Stroke,
    /// Seconds and value. A value that is not finite leaves a gap.
    pub points: Vec<(f64, f64)>,
}

#[derive(Clone, Copy, Debug)]
pub enum Stroke {
    Plain,
    Bold,
    Dashed,
}

impl Plot {
    pub fn new(title: impl Into<String>, lines: impl IntoIterator<Item = Line>) -> Self {
        Self {
            title: title.into(),
            lines: lines.into_iter().collect(),
            ..Self::default()
        }
    }
}

impl Line {
    pub fn new(
        label: impl Into<String>,
        colour: &'static str,
        points: impl IntoIterator<Item = (f64, f64)>,
    ) -> Self {
        Self {
            label: label.into(),
            colour,
            stroke: Stroke::Plain,
            points: points.into_iter().collect(),
        }
    }

    pub fn with_stroke(self, stroke: Stroke) -> Self {
        Self { stroke, ..self }
    }
}

/// One image with the plots in a grid. It works as a file and inside an HTML page.
pub fn svg(plots: &[Plot], columns: usize) -> String {
    let columns = columns.max(1);
    let (width, height) = (WIDTH * columns, HEIGHT * plots.len().div_ceil(columns));
    let titles: Vec<_> = plots.iter().map(|plot| escape(&plot.title)).collect();
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' \
         viewBox='0 0 {width} {height}' role='img' aria-label='{}' \
         font-family='system-ui,sans-serif' font-size='11' fill='#57606a'>\n\
         <rect width='100%' height='100%' fill='#fff'/>\n",
        titles.join("; ")
    );
    for (index, plot) in plots.iter().enumerate() {
        let (x, y) = (index % columns * WIDTH, index / columns * HEIGHT);
        svg += &format!(
            "<g transform='translate({x} {y})'>\n{}</g>\n",
            draw::plot(plot)
        );
    }
    svg + "</svg>\n"
}

/// Keeps text from being read as SVG or HTML markup.
pub fn escape(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
        .replace('\'', "&#39;")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn titles_and_labels_stay_text() {
        let line = Line::new("<script>", BLUE, [(0.0, 1.0)]);
        let image = svg(&[Plot::new("'><script>", [line])], 1);
        assert!(!image.contains("<script>"));
        assert!(image.contains("&lt;script&gt;"));
    }

    #[test]
    fn a_missing_value_breaks_the_line() {
        let points = [(0.0, 1.0), (1.0, 2.0), (2.0, f64::NAN), (3.0, 1.0)];
        let image = svg(&[Plot::new("", [Line::new("", BLUE, points)])], 1);
        assert_eq!(image.matches("h0").count(), 2, "{image}");
        assert!(!image.contains("NaN"));
    }

    #[test]
    fn an_empty_plot_still_has_axes() {
        let image = svg(&[Plot::default()], 1);
        assert!(image.contains(">0 s<") && !image.contains("NaN"), "{image}");
    }
}
