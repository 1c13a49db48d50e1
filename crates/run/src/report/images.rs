//! Labelled grids of small images.

use base64::{Engine, prelude::BASE64_STANDARD};
use html_escape::{encode_double_quoted_attribute, encode_text};
use image::{ExtendedColorType, ImageEncoder, codecs::png::PngEncoder};
use serde::{Deserialize, Serialize};

/// The height of each image on the page, in CSS pixels.
const HEIGHT: usize = 56;

/// Why an image cannot be shown.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum ImageError {
    #[error("an image has 1 or 3 channels, not {0}")]
    Channels(usize),
    #[error("{values} values do not fill an image of {shape:?}")]
    Values { values: usize, shape: [usize; 3] },
    #[error(transparent)]
    Encoding(#[from] image::ImageError),
}

/// Rows of grey or colour images of one size.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Images {
    title: String,
    shape: [usize; 3],
    columns: Vec<String>,
    /// Each row's label, and its PNG files in base 64.
    rows: Vec<(String, Vec<String>)>,
}

impl Images {
    /// An empty grid for images of `[height, width, channels]`.
    pub fn new(title: impl Into<String>, shape: [usize; 3]) -> Self {
        Self { title: title.into(), shape, columns: Vec::new(), rows: Vec::new() }
    }

    /// Labels the columns.
    #[must_use]
    pub fn columns(self, labels: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { columns: labels.into_iter().map(Into::into).collect(), ..self }
    }

    /// Adds a row. Each image is row-major, with 0 for black and 1 for white.
    pub fn row(
        mut self,
        label: &str,
        images: impl IntoIterator<Item = impl AsRef<[f64]>>,
    ) -> Result<Self, ImageError> {
        let encode = |image: &[f64]| Ok(BASE64_STANDARD.encode(png(image, self.shape)?));
        let files: Result<_, ImageError> = images.into_iter().map(|i| encode(i.as_ref())).collect();
        self.rows.push((label.into(), files?));
        Ok(self)
    }

    pub(super) fn html(&self) -> String {
        let heading = |label: &String| format!("<th>{}</th>", encode_text(label));
        let image = |file: &String| {
            let file = encode_double_quoted_attribute(file);
            format!(r#"<td><img alt="" height="{HEIGHT}" src="data:image/png;base64,{file}"></td>"#)
        };
        let row = |(label, files): &(String, Vec<String>)| {
            format!("<tr>{}{}</tr>\n", heading(label), files.iter().map(image).collect::<String>())
        };
        format!(
            "<figure><figcaption>{}</figcaption><table>\n<tr><th></th>{}</tr>\n{}</table></figure>\n",
            encode_text(&self.title),
            self.columns.iter().map(heading).collect::<String>(),
            self.rows.iter().map(row).collect::<String>(),
        )
    }
}

fn png(values: &[f64], shape: [usize; 3]) -> Result<Vec<u8>, ImageError> {
    let [height, width, channels] = shape;
    let colours = match channels {
        1 => ExtendedColorType::L8,
        3 => ExtendedColorType::Rgb8,
        _ => return Err(ImageError::Channels(channels)),
    };
    if height.saturating_mul(width).saturating_mul(channels) != values.len() {
        return Err(ImageError::Values { values: values.len(), shape });
    }
    // The cast saturates, which clips to black and white.
    let bytes: Vec<u8> = values.iter().map(|value| (value * 255.0).round() as u8).collect();
    let mut file = Vec::new();
    PngEncoder::new(&mut file).write_image(&bytes, width as u32, height as u32, colours)?;
    Ok(file)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pixels_come_back_from_the_png_and_wrong_shapes_are_refused() {
        let file = png(&[0.0, 0.2, 1.0, -1.0, 2.0, 0.6], [1, 2, 3]).unwrap();
        let decoded = image::load_from_memory(&file).unwrap().into_rgb8();
        assert_eq!(decoded.dimensions(), (2, 1));
        assert_eq!(decoded.into_raw(), [0, 51, 255, 0, 255, 153]);
        assert!(matches!(png(&[0.0; 3], [2, 2, 1]), Err(ImageError::Values { values: 3, .. })));
        assert!(matches!(png(&[0.0; 2], [1, 1, 2]), Err(ImageError::Channels(2))));
        assert!(matches!(png(&[], [0, 0, 1]), Err(ImageError::Encoding(_))));
    }
}
