//! Tables and plots, as text and as one self-contained page.

mod chart;
mod images;

use std::{fmt::Write, iter};

pub use chart::{Chart, Field, Point};
use html_escape::encode_text;
pub use images::{ImageError, Images};
use serde::{Deserialize, Serialize};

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

/// Anything that a page can draw. It is plain data, so it can be stored and drawn later.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Plot {
    Chart(Chart),
    Images(Images),
}

impl From<Chart> for Plot {
    fn from(chart: Chart) -> Self {
        Self::Chart(chart)
    }
}

impl From<Images> for Plot {
    fn from(images: Images) -> Self {
        Self::Images(images)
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

    /// Adds plots, side by side as far as they fit.
    pub fn plots<'a>(&mut self, plots: impl IntoIterator<Item = &'a Plot>) {
        let draw = |plot: &Plot| match plot {
            Plot::Chart(chart) => chart.svg(),
            Plot::Images(images) => images.html(),
        };
        let drawn: String = plots.into_iter().map(draw).collect();
        if !drawn.is_empty() {
            let _ = writeln!(self.body, "<div class=\"plots\">\n{drawn}</div>");
        }
    }

    /// The whole page.
    pub fn html(&self, title: &str) -> String {
        const STYLE: &str = "body{font:15px/1.5 sans-serif;max-width:78rem;margin:2rem auto;padding:0 1rem}\
            table{border-collapse:collapse;margin:1rem 0;font-size:13px}\
            th,td{padding:.2rem .6rem;border-bottom:1px solid #ccc;text-align:right;white-space:nowrap}\
            th:first-child,td:first-child{text-align:left}\
            .plots{display:flex;flex-wrap:wrap;align-items:start;gap:.5rem;margin:1rem 0}\
            .plots svg{flex:none}.plots figure{margin:0}.plots table{margin:0}\
            .plots th,.plots td{padding:1px 2px;border:0;font-weight:normal;text-align:center}\
            .plots img{display:block;image-rendering:pixelated}";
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
        let points = [(0.0, 1.0), (1.0, 2.0)];
        let chart = Chart::new(&text, &text, &text).line(&text, points).points(&text, points);
        let images = Images::new(&text, [1, 1, 1]).columns([&text]).row(&text, [[0.5]]).unwrap();
        report.plots(&[chart.reference(&text, points).into(), images.into()]);
        let page = report.html(&text);
        assert!(page.contains("<svg") && page.contains("&lt;script&gt;") && !page.contains(&text));
    }
}
