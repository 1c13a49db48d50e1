//! Lines, points and contours on shared axes.

use std::sync::Arc;

use kuva::prelude::{
    ColorMap, ContourPlot, Heatmap, Layout, LegendPosition, LinePlot, Plot, ScatterPlot,
    render_to_svg,
};
use serde::{Deserialize, Serialize};

/// A horizontal and a vertical coordinate.
pub type Point = (f64, f64);

/// Colours that stay apart for the colour-blind (Wong 2011), then two more.
const COLOURS: [&str; 8] =
    ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#777777", "#332288"];

/// A probability at each point of a square grid.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Field {
    /// The grid's coordinates along either axis, ascending.
    ticks: Vec<f64>,
    /// `[vertical][horizontal]`.
    values: Vec<Vec<f64>>,
}

impl Field {
    /// The points of the grid over `ticks`, in the order that [`Field::new`] takes their values.
    pub fn grid(ticks: &[f64]) -> Vec<Point> {
        ticks.iter().flat_map(|&y| ticks.iter().map(move |&x| (x, y))).collect()
    }

    /// Takes a value for each point of [`Field::grid`]. Those missing or not finite count as 0.
    pub fn new(ticks: &[f64], values: impl IntoIterator<Item = f64>) -> Self {
        let mut values = values.into_iter().map(|value| if value.is_finite() { value } else { 0. });
        let row = |_| ticks.iter().map(|_| values.next().unwrap_or(0.0)).collect();
        Self { ticks: ticks.to_vec(), values: ticks.iter().map(row).collect() }
    }

    fn contours(&self, levels: &[f64]) -> ContourPlot {
        let (values, ticks) = (self.values.clone(), self.ticks.clone());
        ContourPlot::new().with_grid(values, ticks.clone(), ticks).with_levels(levels)
    }

    /// A square around each point, from white at 0 to `colour` at 1. The ticks must be even.
    fn tiles(&self, colour: [f64; 3]) -> Option<Heatmap> {
        let (first, last) = (self.ticks.first()?, self.ticks.last()?);
        let half = (last - first) / (2 * self.ticks.len() - 2).max(1) as f64;
        let values = || self.values.iter().flatten().copied();
        let (least, most) = (values().reduce(f64::min)?, values().reduce(f64::max)?);
        // A heat map stretches its values to fill the scale, and this undoes that.
        let paint = move |stretched: f64| {
            let share = (least + stretched * (most - least)).clamp(0.0, 1.0);
            let [red, green, blue] =
                colour.map(|full| (255.0 + share * (full - 255.0)).round() as u8);
            format!("#{red:02x}{green:02x}{blue:02x}")
        };
        let tiles = Heatmap::new().with_data(self.values.clone()).with_cell_size(1.0);
        let (low, high) = (first - half, last + half);
        let tiles = tiles.with_x_range(low, high).with_y_range(low, high);
        Some(tiles.with_color_map(ColorMap::Custom(Arc::new(paint))))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Mark {
    Line(String, Vec<Point>),
    Reference(String, Vec<Point>),
    Points(String, Vec<Point>),
    Sample(Vec<Point>),
    Boundary(Field),
    Shading(Field),
    Tiles(Field, [f64; 3]),
    /// Each point has its distance to the edges.
    Band(String, Vec<(Point, f64)>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Axis {
    label: String,
    log: bool,
    range: Option<(f64, f64)>,
}

/// A plot with two axes, drawn in the order in which it was built.
///
/// Marks with an empty name stay out of the legend. Points that the axes cannot show are left out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Chart {
    title: String,
    x: Axis,
    y: Axis,
    small: bool,
    #[serde(default)]
    equal_scales: bool,
    marks: Vec<Mark>,
}

/// JSON has no infinities, and a page has no place for them.
fn finite(points: impl IntoIterator<Item = Point>) -> Vec<Point> {
    points.into_iter().filter(|(x, y)| x.is_finite() && y.is_finite()).collect()
}

impl Chart {
    /// An empty chart, with the labels of its horizontal and its vertical axis.
    pub fn new(title: impl Into<String>, x: &str, y: &str) -> Self {
        let [x, y] = [x, y].map(|label| Axis { label: label.into(), log: false, range: None });
        Self { title: title.into(), x, y, small: false, equal_scales: false, marks: Vec::new() }
    }

    /// An empty reliability diagram. Add a [`Chart::line`] of (confidence, accuracy) for each model.
    pub fn reliability(title: impl Into<String>) -> Self {
        let chart = Self::new(title, "confidence", "accuracy").x_range(0.0, 1.0).y_range(0.0, 1.0);
        chart.reference("calibrated", [(0.0, 0.0), (1.0, 1.0)])
    }

    fn with(mut self, marks: impl IntoIterator<Item = Mark>) -> Self {
        self.marks.extend(marks);
        self
    }

    /// Adds a line in the next colour.
    #[must_use]
    pub fn line(self, name: &str, points: impl IntoIterator<Item = Point>) -> Self {
        self.with([Mark::Line(name.into(), finite(points))])
    }

    /// Adds a line in the next colour through each (x, y, spread), in a pale band of y ± spread.
    #[must_use]
    pub fn band(self, name: &str, points: impl IntoIterator<Item = (f64, f64, f64)>) -> Self {
        let points = points.into_iter().filter(|(x, y, spread)| (x + y + spread).is_finite());
        self.with([Mark::Band(name.into(), points.map(|(x, y, by)| ((x, y), by)).collect())])
    }

    /// Adds a black dashed line, such as the truth.
    #[must_use]
    pub fn reference(self, name: &str, points: impl IntoIterator<Item = Point>) -> Self {
        self.with([Mark::Reference(name.into(), finite(points))])
    }

    /// Adds dots in the next colour.
    #[must_use]
    pub fn points(self, name: &str, points: impl IntoIterator<Item = Point>) -> Self {
        self.with([Mark::Points(name.into(), finite(points))])
    }

    /// Adds thin lines without names, such as sampled functions.
    #[must_use]
    pub fn samples(self, lines: impl IntoIterator<Item = Vec<Point>>) -> Self {
        self.with(lines.into_iter().map(|line| Mark::Sample(finite(line))))
    }

    /// Adds a thin line where each of `fields` crosses one half, such as sampled classifiers.
    #[must_use]
    pub fn boundaries(self, fields: impl IntoIterator<Item = Field>) -> Self {
        self.with(fields.into_iter().map(Mark::Boundary))
    }

    /// Shades the plane by `field` in steps of a tenth, darkest at its highest value.
    #[must_use]
    pub fn shading(self, field: Field) -> Self {
        self.with([Mark::Shading(field)])
    }

    /// Fills a square around each point of an even `field`, from white at 0 to orange at 1.
    #[must_use]
    pub fn tiles(self, field: Field) -> Self {
        self.with([Mark::Tiles(field, [245.0, 150.0, 40.0])])
    }

    /// [`Chart::tiles`] in grey.
    #[must_use]
    pub fn walls(self, field: Field) -> Self {
        self.with([Mark::Tiles(field, [170.0; 3])])
    }

    /// Makes a unit as long on one axis as on the other, as on a map.
    #[must_use]
    pub fn equal_scales(mut self) -> Self {
        self.equal_scales = true;
        self
    }

    /// Makes the horizontal axis logarithmic.
    #[must_use]
    pub fn log_x(mut self) -> Self {
        self.x.log = true;
        self
    }

    /// Makes the vertical axis logarithmic.
    #[must_use]
    pub fn log_y(mut self) -> Self {
        self.y.log = true;
        self
    }

    /// Fixes the ends of the horizontal axis.
    #[must_use]
    pub fn x_range(mut self, low: f64, high: f64) -> Self {
        self.x.range = Some((low, high));
        self
    }

    /// Fixes the ends of the vertical axis.
    #[must_use]
    pub fn y_range(mut self, low: f64, high: f64) -> Self {
        self.y.range = Some((low, high));
        self
    }

    /// Makes it small enough for four to stand side by side.
    #[must_use]
    pub fn small(mut self) -> Self {
        self.small = true;
        self
    }

    fn plots(&self) -> Vec<Plot> {
        const THIN: &str = "#56b4e9";
        let mut colours = COLOURS.into_iter().cycle();
        let mut colour = || colours.next().unwrap_or_default();
        let shown = |points: &[Point]| {
            let fits = |&(x, y): &Point| (!self.x.log || x > 0.0) && (!self.y.log || y > 0.0);
            Some(points.iter().copied().filter(fits).collect::<Vec<_>>()).filter(|p| !p.is_empty())
        };
        let legend = |name: &String| Some(name.clone()).filter(|name| !name.is_empty());
        let line = |name: &String, points: &[Point]| {
            Some(LinePlot {
                legend_label: legend(name),
                ..LinePlot::new().with_data(shown(points)?)
            })
        };
        let draw = |mark: &Mark| {
            Some(match mark {
                Mark::Line(name, points) => Plot::Line(line(name, points)?.with_color(colour())),
                Mark::Reference(name, points) => Plot::Line(
                    line(name, points)?.with_color("black").with_stroke_width(1.5).with_dashed(),
                ),
                Mark::Sample(points) => Plot::Line(
                    line(&String::new(), points)?.with_color(THIN).with_stroke_width(0.7),
                ),
                Mark::Points(name, points) => {
                    let dots = ScatterPlot::new().with_data(shown(points)?).with_color(colour());
                    Plot::Scatter(ScatterPlot { legend_label: legend(name), ..dots.with_size(4.0) })
                }
                Mark::Band(name, points) => {
                    let points =
                        points.iter().filter(|&&((x, y), by)| shown(&[(x, y - by)]).is_some());
                    let (middles, spreads): (Vec<Point>, Vec<f64>) = points.copied().unzip();
                    let edge = |side: f64| {
                        middles.iter().zip(&spreads).map(move |(at, by)| at.1 + side * by)
                    };
                    let line = line(name, &middles)?.with_color(colour());
                    Plot::Line(line.with_band(edge(-1.0), edge(1.0)))
                }
                Mark::Tiles(field, colour) => Plot::Heatmap(field.tiles(*colour)?),
                Mark::Boundary(field) => {
                    Plot::Contour(field.contours(&[0.5]).with_line_color(THIN).with_line_width(0.9))
                }
                Mark::Shading(field) => {
                    let tenths: Vec<f64> = (1..10).map(|tenth| f64::from(tenth) / 10.0).collect();
                    let bands = field.contours(&tenths).with_filled().with_line_width(0.0);
                    Plot::Contour(bands.with_colormap(ColorMap::Oranges))
                }
            })
        };
        self.marks.iter().filter_map(draw).collect()
    }

    /// The chart as an SVG image, or nothing if it has nothing to show.
    pub fn svg(&self) -> String {
        let plots = self.plots();
        if plots.is_empty() {
            return String::new();
        }
        let mut layout = Layout::auto_from_plots(&plots)
            .with_title(&self.title)
            .with_x_label(&self.x.label)
            .with_y_label(&self.y.label);
        (layout.log_x, layout.log_y, layout.show_colorbar) = (self.x.log, self.y.log, false);
        layout.equal_aspect = self.equal_scales;
        (layout.x_axis_min, layout.x_axis_max) = self.x.range.unzip();
        (layout.y_axis_min, layout.y_axis_max) = self.y.range.unzip();
        let (width, height, scale) =
            if self.small { (295., 260., 0.7) } else { (430., 360., 0.85) };
        let legend = if layout.show_legend { layout.legend_width * scale } else { 0.0 };
        let layout = layout.with_legend_position(LegendPosition::OutsideRightTop);
        render_to_svg(
            plots,
            layout.with_scale(scale).with_width(width + legend).with_height(height),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn points_that_cannot_be_shown_are_left_out_and_the_rest_survive_json() {
        let chart = |points: &[Point]| Chart::new("", "", "").log_y().line("a", points.to_vec());
        let awkward = chart(&[(0.0, 1.0), (1.0, f64::NAN), (2.0, -1.0), (3.0, 10.0)]);
        let stored = serde_json::to_string(&awkward).unwrap();
        assert_eq!(serde_json::from_str::<Chart>(&stored).unwrap(), awkward);
        let [Plot::Line(line)] = &awkward.plots()[..] else { panic!("expected one line") };
        assert_eq!(line.data.iter().map(|point| point.x).collect::<Vec<_>>(), [0.0, 3.0]);
        assert!(!awkward.svg().contains("NaN"));
        assert_eq!(chart(&[(0.0, 0.0)]).svg(), "");
    }

    #[test]
    fn tiles_keep_their_scale_and_a_band_spans_its_spread() {
        let tiles =
            |values: [f64; 4]| Chart::new("", "", "").walls(Field::new(&[0.0, 1.0], values));
        let (full, half) = (tiles([0.0, 0.0, 0.0, 1.0]).svg(), tiles([0.0, 0.0, 0.0, 0.5]).svg());
        assert!(full.contains("#aaaaaa") && !half.contains("#aaaaaa") && half.contains("#d5d5d5"));
        let band = Chart::new("", "", "").band("", [(0.0, 1.0, 0.5), (1.0, f64::NAN, 0.5)]);
        let [Plot::Line(line)] = &band.plots()[..] else { panic!("expected one line") };
        let band = line.band.as_ref().unwrap();
        assert_eq!((&band.y_lower[..], &band.y_upper[..]), (&[0.5][..], &[1.5][..]));
    }

    #[test]
    fn a_field_takes_its_values_in_the_order_of_its_grid() {
        let ticks = [0.0, 1.0];
        let field = Field::new(&ticks, Field::grid(&ticks).iter().map(|(x, y)| x + 2.0 * y));
        assert_eq!(field.values, [[0.0, 1.0], [2.0, 3.0]]);
        let paths = |chart: Chart| chart.svg().matches("<path").count();
        let one = Chart::new("", "", "").boundaries([field.clone()]);
        assert_eq!(paths(one.clone().boundaries([field])), paths(one) + 1);
    }
}
