//! Tables and plots, as text and as one self-contained page.

use std::{fmt::Write, iter};

use html_escape::encode_text;
use kuva::prelude::{Layout, LinePlot, Palette, Plot};

/// A table of text. Its first column labels the rows.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table {
    /// The column titles.
    pub header: Vec<String>,
    /// The rows, each as long as the header.
    pub rows: Vec<Vec<String>>,
}

impl Table {
    /// The table in Markdown, padded so that it also reads well on a terminal.
    pub fn markdown(&self) -> String {
        let lines = || iter::once(&self.header).chain(&self.rows);
        let width =
            |column: usize| lines().map(|row| row[column].chars().count()).max().unwrap_or(0);
        let widths: Vec<usize> = (0..self.header.len()).map(width).collect();
        let rule: Vec<String> = widths.iter().map(|&width| "-".repeat(width)).collect();
        let line = |row: &Vec<String>| {
            let cells = row.iter().zip(&widths).map(|(cell, &width)| format!(" {cell:width$} |"));
            format!("|{}\n", cells.collect::<String>())
        };
        [&self.header, &rule].into_iter().chain(&self.rows).map(line).collect()
    }

    fn html(&self) -> String {
        let line = |tag: &str, row: &Vec<String>| {
            let cells = row.iter().map(|cell| format!("<{tag}>{}</{tag}>", encode_text(cell)));
            format!("<tr>{}</tr>\n", cells.collect::<String>())
        };
        let body: String = self.rows.iter().map(|row| line("td", row)).collect();
        format!("<table>\n{}{body}</table>\n", line("th", &self.header))
    }
}

/// A line's name and points.
pub type Line = (String, Vec<(f64, f64)>);

/// Named lines on shared axes.
#[derive(Clone, Debug, Default)]
pub struct Chart {
    /// The title above the plot.
    pub title: String,
    /// The labels of the horizontal and the vertical axis.
    pub axes: [String; 2],
    /// What to draw.
    pub lines: Vec<Line>,
}

impl Chart {
    fn svg(&self) -> String {
        let palette = Palette::wong();
        let line = |((name, points), colour): (&Line, &String)| {
            Plot::Line(
                LinePlot::new().with_data(points.clone()).with_color(colour).with_legend(name),
            )
        };
        let plots: Vec<Plot> =
            self.lines.iter().zip(palette.colors().iter().cycle()).map(line).collect();
        let layout = Layout::auto_from_plots(&plots)
            .with_title(&self.title)
            .with_x_label(&self.axes[0])
            .with_y_label(&self.axes[1]);
        kuva::render_to_svg(plots, layout)
    }
}

/// A page that needs no other file.
#[derive(Clone, Debug, Default)]
pub struct Report {
    body: String,
}

impl Report {
    /// Starts a section.
    pub fn heading(&mut self, text: &str) {
        let _ = writeln!(self.body, "<h2>{}</h2>", encode_text(text));
    }

    /// Adds a paragraph.
    pub fn paragraph(&mut self, text: &str) {
        let _ = writeln!(self.body, "<p>{}</p>", encode_text(text));
    }

    /// Adds a table.
    pub fn table(&mut self, table: &Table) {
        self.body += &table.html();
    }

    /// Adds a plot.
    pub fn chart(&mut self, chart: &Chart) {
        self.body += &chart.svg();
    }

    /// The whole page.
    pub fn html(&self, title: &str) -> String {
        const STYLE: &str = "body{font:15px/1.5 sans-serif;max-width:78rem;margin:2rem auto;padding:0 1rem}\
            table{border-collapse:collapse;margin:1rem 0;font-size:13px}\
            th,td{padding:.2rem .6rem;border-bottom:1px solid #ccc;text-align:right;white-space:nowrap}\
            th:first-child,td:first-child{text-align:left}";
        let title = encode_text(title);
        format!(
            "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n<title>{title}</title>\n\
             <style>{STYLE}</style>\n<h1>{title}</h1>\n{}</html>\n",
            self.body
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text() {
        let text = "<script>".to_owned();
        let mut report = Report::default();
        report.heading(&text);
        report.paragraph(&text);
        report.table(&Table { header: vec![text.clone()], rows: vec![vec![text.clone()]] });
        let lines = vec![(text.clone(), vec![(0.0, 1.0), (1.0, 2.0)])];
        report.chart(&Chart { title: text.clone(), axes: [text.clone(), text.clone()], lines });
        let page = report.html(&text);
        assert!(page.contains("<svg") && page.contains("&lt;script&gt;") && !page.contains(&text));
    }
}
