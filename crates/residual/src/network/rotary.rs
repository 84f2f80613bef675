//! Rotary position embeddings.

use std::collections::HashMap;

use burn::tensor::{Device, Tensor};

use crate::tensor::create_tensor;

#[derive(Clone, PartialEq)]
pub(crate) struct Rotary {
    /// Radians per position for each pair of dimensions. The other dimensions are not rotated.
    pub frequencies: Vec<f32>,
    /// Multiplies the rotated dimensions.
    pub scale: f32,
}

impl Rotary {
    /// One row for each of `positions`: the cosines of its angles, and then their sines.
    pub(super) fn compute_table(&self, positions: &[usize], device: &Device) -> Tensor<2> {
        let width = 2 * self.frequencies.len();
        let mut offsets_by_position = HashMap::new();
        let mut table = Vec::with_capacity(positions.len() * width);
        for &position in positions {
            let offset = *offsets_by_position.entry(position).or_insert(table.len());
            if offset < table.len() {
                table.extend_from_within(offset..offset + width);
            } else {
                let angles = self.frequencies.iter().map(|frequency| position as f32 * frequency);
                let row = angles.clone().map(f32::cos).chain(angles.map(f32::sin));
                table.extend(row.map(|value| value * self.scale));
            }
        }
        create_tensor(table, [positions.len(), width], device)
    }
}
