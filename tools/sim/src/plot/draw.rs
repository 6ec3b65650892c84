//! The SVG elements of one plot.

use super::axis::Axis;
use super::{HEIGHT, Line, Plot, Stroke, WIDTH, escape};

const LEFT: f64 = 46.0;
const RIGHT: f64 = WIDTH as f64 - 20.0;
const TOP: f64 = 54.0;
const BOTTOM: f64 = HEIGHT as f64 - 30.0;
/// SVG cannot lay text out, so the legend is spaced by this estimate.
const LETTER_WIDTH: f64 = 6.2;

pub fn plot(plot: &Plot) -> String {
    let frame = Frame::around(plot);
    let mut svg = format!(
        "<text x='{LEFT}' y='20' font-size='13' font-weight='600' fill='#1f2328'>{}</text>\n",
        escape(&plot.title)
    );
    if let Some(shaded) = &plot.shaded {
        let (from, to) = (frame.x(shaded.start), frame.x(shaded.end));
        svg +=
            &format!("<path d='M{from:.1} {TOP}H{to:.1}V{BOTTOM}H{from:.1}z' fill='#f2f5f9'/>\n");
    }
    svg += &frame.grid();
    svg += &legend(&plot.lines);
    // A nested image clips what runs off the top.
    let top = TOP - 4.0;
    svg += &format!(
        "<svg y='{top}' width='{WIDTH}' height='{HEIGHT}' viewBox='0 {top} {WIDTH} {HEIGHT}'>\n"
    );
    for line in &plot.lines {
        svg += &path(line, &frame.trace(line));
    }
    svg + "</svg>\n"
}

struct Frame {
    time: Axis,
    value: Axis,
}

impl Frame {
    fn around(plot: &Plot) -> Self {
        let points = || plot.lines.iter().flat_map(|line| &line.points);
        let latest = points().map(|point| point.0).fold(0.0, f64::max);
        let values = points().map(|point| point.1).filter(|y| y.is_finite());
        let highest = values.fold(0.0, f64::max);
        let shown = highest.min(plot.ceiling.unwrap_or(highest));
        Self {
            time: Axis::up_to(latest, 9.0),
            value: Axis::up_to(shown, 6.0).rounded(),
        }
    }

    fn x(&self, seconds: f64) -> f64 {
        LEFT + (RIGHT - LEFT) * (seconds / self.time.end).min(1.0)
    }

    fn y(&self, value: f64) -> f64 {
        BOTTOM - (BOTTOM - TOP) * (value / self.value.end).clamp(0.0, 100.0)
    }

    fn grid(&self) -> String {
        let rows = self.value.ticks().map(|(value, label)| {
            let y = self.y(value);
            format!(
                "<path d='M{LEFT} {y:.1}H{RIGHT}' stroke='#dde2e8'/>\
                 <text x='{}' y='{:.1}' text-anchor='end'>{label}</text>\n",
                LEFT - 7.0,
                y + 4.0
            )
        });
        let times = self.time.ticks().map(|(seconds, label)| {
            let (x, y) = (self.x(seconds), BOTTOM + 17.0);
            format!("<text x='{x:.1}' y='{y}' text-anchor='middle'>{label} s</text>\n")
        });
        rows.chain(times).collect()
    }

    fn trace(&self, line: &Line) -> String {
        let mut trace = String::new();
        for stretch in line.points.split(|point| !point.1.is_finite()) {
            for (index, &(seconds, value)) in stretch.iter().enumerate() {
                let (x, y) = (self.x(seconds), self.y(value));
                trace += &match index {
                    // The empty segment draws a lone point as a dot.
                    0 => format!("M{x:.1} {y:.1}h0"),
                    _ => format!("L{x:.1} {y:.1}"),
                };
            }
        }
        trace
    }
}

fn legend(lines: &[Line]) -> String {
    let mut svg = String::new();
    let mut x = LEFT;
    for line in lines {
        svg += &path(line, &format!("M{x:.1} 35h14"));
        let label = escape(&line.label);
        svg += &format!("<text x='{:.1}' y='39'>{label}</text>\n", x + 19.0);
        x += 29.0 + LETTER_WIDTH * line.label.chars().count() as f64;
    }
    svg
}

fn path(line: &Line, trace: &str) -> String {
    let stroke = match line.stroke {
        Stroke::Plain => "stroke-width='1.5'",
        Stroke::Bold => "stroke-width='2.5'",
        Stroke::Dashed => "stroke-width='1.2' stroke-dasharray='3 4'",
    };
    format!(
        "<path d='{trace}' fill='none' stroke='{}' {stroke} stroke-linejoin='round' \
         stroke-linecap='round'/>\n",
        line.colour
    )
}
