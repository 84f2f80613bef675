//! Activation functions.

#[derive(Clone, Copy)]
pub(crate) enum Activation {
    Silu,
    Gelu,
    /// GELU's tanh approximation, computed as `x * sigmoid(x * (LINEAR + CUBIC * x²))`.
    GeluTanh,
    Relu,
}

/// `2 * sqrt(2 / pi)`.
pub(super) const GELU_TANH_LINEAR: f32 = 1.595_769_2;
pub(super) const GELU_TANH_CUBIC: f32 = GELU_TANH_LINEAR * 0.044_715;

/// An activation of a linear layer's output, which a backend may fuse with the matmul.
#[derive(Clone, Copy)]
pub(crate) struct FusedActivation {
    pub function: Activation,
    /// Whether each input row is `[gate, up]`, and the output is `function(gate) * up`.
    pub is_gated: bool,
}

impl FusedActivation {
    pub(super) fn get_output_width(self, input_width: usize) -> usize {
        if self.is_gated { input_width / 2 } else { input_width }
    }
}

impl From<Activation> for FusedActivation {
    fn from(function: Activation) -> Self {
        Self { function, is_gated: false }
    }
}
