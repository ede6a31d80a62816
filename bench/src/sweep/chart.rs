//! Line charts, as SVG to put in a page.

const WIDTH: f64 = 560.0;
const HEIGHT: f64 = 330.0;
/// The plot's edges.
const LEFT: f64 = 62.0;
const RIGHT: f64 = WIDTH - 28.0;
const TOP: f64 = 12.0;
const BOTTOM: f64 = HEIGHT - 46.0;

pub struct Chart {
    pub title: &'static str,
    pub x_name: &'static str,
    pub x: Axis,
    pub y: Axis,
    pub lines: Vec<Line>,
}

#[derive(Clone, Copy)]
pub enum Axis {
    /// From zero. Each takes the function that writes a value.
    Linear(fn(f64) -> String),
    Log(fn(f64) -> String),
}

pub struct Line {
    pub name: String,
    /// Its class in the page's style sheet.
    pub class: &'static str,
    pub points: Vec<(f64, f64)>,
}

/// An axis that has been fitted to its values.
struct Scale {
    axis: Axis,
    ticks: Vec<f64>,
    ends: (f64, f64),
}

impl Scale {
    fn new(axis: Axis, values: impl Iterator<Item = f64> + Clone, ends: (f64, f64)) -> Self {
        let values = values.filter(|value| *value > 0.0);
        let (least, most) = (values.clone().reduce(f64::min), values.reduce(f64::max));
        let (least, most) = (least.unwrap_or(1.0), most.unwrap_or(1.0));
        let ticks = match axis {
            Axis::Log(_) => {
                let first = least.log10().floor() as i32;
                let last = (most.log10().ceil() as i32).max(first + 1);
                (first..=last).map(|power| 10_f64.powi(power)).collect()
            }
            Axis::Linear(_) => {
                let unit = 10_f64.powf((most / 6.0).log10().floor());
                let mut steps = [1.0, 2.0, 5.0].into_iter().map(|times| times * unit);
                let step = steps.find(|step| most / step <= 6.0).unwrap_or(10.0 * unit);
                (0..=(most / step).ceil() as u32).map(|tick| f64::from(tick) * step).collect()
            }
        };
        Self { axis, ticks, ends }
    }

    fn place(&self, value: f64) -> f64 {
        let (first, last) = (self.ticks[0], self.ticks[self.ticks.len() - 1]);
        let share = match self.axis {
            Axis::Linear(_) => value / last,
            Axis::Log(_) => (value.max(first) / first).log(last / first),
        };
        self.ends.0 + share * (self.ends.1 - self.ends.0)
    }

    fn label(&self, value: f64) -> String {
        let (Axis::Linear(write) | Axis::Log(write)) = self.axis;
        write(value)
    }
}

impl Chart {
    pub fn render(&self) -> String {
        let points = self.lines.iter().flat_map(|line| &line.points);
        let x = Scale::new(self.x, points.clone().map(|point| point.0), (LEFT, RIGHT));
        let y = Scale::new(self.y, points.map(|point| point.1), (BOTTOM, TOP));

        let mut svg = String::new();
        for &tick in &x.ticks {
            let (at, label, below) = (x.place(tick), x.label(tick), BOTTOM + 18.0);
            svg += &format!(r#"<path class="grid" d="M{at:.1} {TOP}V{BOTTOM}"/>"#);
            svg += &format!(r#"<text class="x" x="{at:.1}" y="{below}">{label}</text>"#);
        }
        for &tick in &y.ticks {
            let (at, label, beside) = (y.place(tick), y.label(tick), LEFT - 8.0);
            svg += &format!(r#"<path class="grid" d="M{LEFT} {at:.1}H{RIGHT}"/>"#);
            svg += &format!(r#"<text class="y" x="{beside}" y="{at:.1}">{label}</text>"#);
        }
        let mut legend = String::new();
        for Line { name, class, points } in self.lines.iter().filter(|it| !it.points.is_empty()) {
            let (mut path, mut dots) = (String::new(), String::new());
            for &(across, up) in points {
                let tip = format!("<title>{name}: {} at {}</title>", y.label(up), x.label(across));
                let (across, up) = (x.place(across), y.place(up));
                path += &format!("{across:.1},{up:.1} ");
                dots += &format!(r#"<circle cx="{across:.1}" cy="{up:.1}" r="2.5">{tip}</circle>"#);
            }
            svg += &format!(r#"<g class="{class}"><polyline points="{path}"/>{dots}</g>"#);
            legend += &format!(r#"<li class="{class}">{name}</li>"#);
        }
        let (title, x_name, middle, foot) =
            (self.title, self.x_name, LEFT.midpoint(RIGHT), HEIGHT - 6.0);
        format!(
            r#"<figure><h2>{title}</h2><ul>{legend}</ul>
<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{title}">{svg}
<text class="x" x="{middle}" y="{foot}">{x_name}</text></svg></figure>
"#
        )
    }
}
