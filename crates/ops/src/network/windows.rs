//! The windows that slide over an image.

use burn::tensor::{IndexingUpdateOp, Int, Tensor, TensorData};
use priorwise_core::images::ImageShape;

/// Squares of `side` pixels, `stride` apart, on an image with a `margin` of zeros all round.
#[derive(Clone, Copy)]
pub(super) struct Windows {
    pub(super) image: ImageShape,
    pub(super) side: usize,
    pub(super) stride: usize,
    pub(super) margin: usize,
}

impl Windows {
    /// An image with a pixel for each window.
    pub(super) fn grid(&self, channels: usize) -> ImageShape {
        let count = |length: usize| (length + 2 * self.margin - self.side) / self.stride + 1;
        ImageShape { height: count(self.image.height), width: count(self.image.width), channels }
    }

    /// The pixels of each window in turn. Those of the margin are numbered one past the last.
    pub(super) fn pixels(&self) -> Vec<usize> {
        let (ImageShape { height, width, .. }, grid) = (self.image, self.grid(0));
        let along = |window: usize| {
            (0..self.side).map(move |tap| (window * self.stride + tap).wrapping_sub(self.margin))
        };
        let mut pixels = Vec::with_capacity(grid.pixels() * self.side * self.side);
        for (down, across) in (0..grid.height).flat_map(|y| (0..grid.width).map(move |x| (y, x))) {
            for y in along(down) {
                let number =
                    |x| if y < height && x < width { y * width + x } else { height * width };
                pixels.extend(along(across).map(number));
            }
        }
        pixels
    }

    fn indices(&self, like: &Tensor<3>) -> Tensor<1, Int> {
        let pixels: Vec<i32> = self.pixels().into_iter().map(|pixel| pixel as i32).collect();
        let count = pixels.len();
        Tensor::from_data(TensorData::new(pixels, [count]), &like.device())
    }

    /// `[images, pixels, channels]` to `[images, windows·side², channels]`.
    pub(super) fn gather(&self, images: Tensor<3>) -> Tensor<3> {
        let (indices, blank) = (self.indices(&images), images.clone().narrow(1, 0, 1).zeros_like());
        Tensor::cat(vec![images, blank], 1).select(1, indices)
    }

    /// The adjoint of [`Windows::gather`].
    pub(super) fn scatter(&self, windows: Tensor<3>) -> Tensor<3> {
        let ([images, _, channels], pixels) = (windows.dims(), self.image.pixels());
        Tensor::zeros([images, pixels + 1, channels], (&windows.device(), windows.dtype()))
            .select_assign(1, self.indices(&windows), windows, IndexingUpdateOp::Add)
            .narrow(1, 0, pixels)
    }
}
