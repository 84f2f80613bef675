//! The feed-forward sublayer: one MLP, or a mixture of experts.

use burn::tensor::{IndexingUpdateOp, Tensor};

use super::linear::Linear;
use crate::kernels::{Activation, FusedActivation, Kernels};
use crate::simd;
use crate::tensor::{create_indices, create_tensor, into_values};

#[derive(Clone)]
pub(crate) struct Mlp {
    /// If `is_gated`, the gate projection and then the up projection.
    pub input: Linear,
    pub activation: Activation,
    pub is_gated: bool,
    pub output: Linear,
}

/// Routes each token to the `top_k` experts with the highest router probability.
#[derive(Clone)]
pub(crate) struct Experts {
    pub router: Linear,
    /// An expert's weights are loaded when a token is first routed to it.
    pub experts: Vec<Mlp>,
    pub top_k: usize,
    /// Whether the routing weights of a token's experts are scaled to sum to 1.
    pub renormalise_weights: bool,
}

/// The rows that are routed to one expert.
#[derive(Clone, Default)]
struct ExpertAssignment {
    rows: Vec<usize>,
    weights: Vec<f32>,
}

impl Mlp {
    pub(super) fn forward(&self, rows: Tensor<2>, kernels: &dyn Kernels) -> Tensor<2> {
        let activation = FusedActivation { function: self.activation, is_gated: self.is_gated };
        self.output.forward(self.input.forward_with_activation(rows, activation, kernels), kernels)
    }
}

impl Experts {
    pub(super) fn forward(&self, input: Tensor<2>, kernels: &dyn Kernels) -> Tensor<2> {
        let mut sum = input.zeros_like();
        let router_logits = into_values(self.router.forward(input.clone(), kernels));
        let assignments = self.route_rows(router_logits);
        for (expert, ExpertAssignment { rows, weights }) in self.experts.iter().zip(assignments) {
            if !rows.is_empty() {
                let weights = create_tensor(weights, [rows.len(), 1], kernels.get_device());
                let rows = create_indices(rows, kernels.get_device());
                let output = expert.forward(input.clone().select(0, rows.clone()), kernels);
                sum = sum.select_assign(0, rows, output * weights, IndexingUpdateOp::Add);
            }
        }
        sum
    }

    /// One assignment for each expert, from `[rows, experts]` logits.
    fn route_rows(&self, mut router_logits: Vec<f32>) -> Vec<ExpertAssignment> {
        let mut assignments = vec![ExpertAssignment::default(); self.experts.len()];
        for (row, scores) in router_logits.chunks_exact_mut(self.experts.len()).enumerate() {
            simd::apply_softmax(scores);
            let mut selected: Vec<usize> = (0..scores.len()).collect();
            selected.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
            selected.truncate(self.top_k);
            let divisor = match self.renormalise_weights {
                true => selected.iter().map(|&expert_index| scores[expert_index]).sum(),
                false => 1.0,
            };
            for expert_index in selected {
                assignments[expert_index].rows.push(row);
                assignments[expert_index].weights.push(scores[expert_index] / divisor);
            }
        }
        assignments
    }
}
