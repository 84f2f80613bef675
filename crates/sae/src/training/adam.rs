use crate::simd::vectorised;

const BETA_1: f32 = 0.9;
const BETA_2: f32 = 0.999;
/// Its square is added to each squared gradient, which also keeps the sums from going subnormal.
const EPSILON: f32 = 1e-12;

/// Adam's state for one vector. It moves only in the steps that give it a gradient.
#[derive(Clone)]
pub(super) struct Adam {
    means: Vec<f32>,
    squares: Vec<f32>,
    steps: i32,
}

impl Adam {
    pub fn new(length: usize) -> Self {
        Self { means: vec![0.0; length], squares: vec![0.0; length], steps: 0 }
    }

    pub fn update(&mut self, weights: &mut [f32], gradient: &[f32], rate: f32) {
        self.steps = self.steps.saturating_add(1);
        // Both averages start at zero, and are too small at first.
        let rate = rate * (1.0 - BETA_2.powi(self.steps)).sqrt() / (1.0 - BETA_1.powi(self.steps));
        let moments = self.means.iter_mut().zip(&mut self.squares);
        vectorised(
            #[inline(always)]
            move || {
                for ((weight, derivative), (mean, square)) in
                    weights.iter_mut().zip(gradient).zip(moments)
                {
                    *mean = BETA_1 * *mean + (1.0 - BETA_1) * derivative;
                    *square = BETA_2 * *square
                        + (1.0 - BETA_2) * (derivative * derivative + EPSILON * EPSILON);
                    *weight -= rate * *mean / square.sqrt();
                }
            },
        );
    }
}
