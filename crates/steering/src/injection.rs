//! Changing a model's stream by a vector.

use burn::tensor::{DType, Device, Tensor, TensorData};
use faer::RowRef;

use crate::error::{check_finite, check_width};
use crate::{Error, Positions, Result, Rule, SteeringVector};

/// Vectors and strengths, ready on a device. It follows [`Rule::Relative`] at every position
/// unless told otherwise. The arithmetic is in f32, and the result has the type of the input.
///
/// ```
/// use conceptology_steering::burn::tensor::{Device, Tensor};
/// use conceptology_steering::{Rule, SteeringVector, faer::row};
///
/// let device = Device::flex();
/// let injection = SteeringVector::new(row![0.0, 2.0])?.injection(0.5, &device)?;
/// let stream = Tensor::<2>::from_data([[3.0, 4.0]], &device);
/// let values = |tensor: Tensor<2>| tensor.into_data().try_to_vec::<f32>().unwrap();
/// assert_eq!(values(injection.apply(stream.clone())?), [3.0, 6.5]);
/// assert_eq!(values(injection.rule(Rule::Add).apply(stream)?), [3.0, 5.0]);
/// # Ok::<(), conceptology_steering::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Injection {
    /// A unit direction for each condition.
    units: Tensor<2>,
    /// Each condition's strength, and its vector's length.
    strengths_and_lengths: Vec<(f64, f64)>,
    /// How many consecutive texts each condition has.
    texts_each: usize,
    rule: Rule,
    positions: Positions,
    /// A readout's weights as one row, and its bias.
    gate: Option<(Tensor<2>, f64)>,
}

impl SteeringVector {
    /// Prepares this vector for injection at strength `alpha`; a negative one steers the other way.
    ///
    /// # Errors
    /// If `alpha` is not finite.
    pub fn injection(&self, alpha: f64, device: &Device) -> Result<Injection> {
        Injection::sweep(&[(self, alpha)], usize::MAX, device)
    }
}

impl Injection {
    /// Gives the first `texts_each` texts of a batch the first vector and strength, the next the
    /// second, and so on. Repeat the prompts once for each condition, and one run is a whole sweep.
    ///
    /// ```
    /// use conceptology_steering::burn::tensor::{Device, Tensor};
    /// use conceptology_steering::{Injection, SteeringVector, faer::row};
    ///
    /// let (device, vector) = (Device::flex(), SteeringVector::new(row![1.0])?);
    /// let sweep = Injection::sweep(&[(&vector, 0.0), (&vector, 1.0)], 1, &device)?;
    /// // Each row's text and step, as a hook learns them.
    /// let steered = sweep.apply_at(Tensor::ones([3, 1], &device), &[(0, 0), (1, -1), (1, 0)])?;
    /// assert_eq!(steered.into_data().try_to_vec::<f32>().unwrap(), [1.0, 2.0, 2.0]);
    /// # Ok::<(), conceptology_steering::Error>(())
    /// ```
    ///
    /// # Errors
    /// If there are no conditions, their widths differ, or a strength is not finite.
    pub fn sweep(
        conditions: &[(&SteeringVector, f64)],
        texts_each: usize,
        device: &Device,
    ) -> Result<Self> {
        let width = conditions.first().ok_or(Error::ZeroVector)?.0.width();
        let mut units = Vec::with_capacity(conditions.len() * width);
        for &(vector, alpha) in conditions {
            check_width("one vector of the sweep", width, vector.width())?;
            check_finite("the strength", [&alpha])?;
            units.extend(vector.unit().iter().map(|&value| value as f32));
        }
        Ok(Self {
            units: build_tensor(units, width, device),
            strengths_and_lengths: conditions
                .iter()
                .map(|&(vector, alpha)| (alpha, vector.length()))
                .collect(),
            texts_each: texts_each.max(1),
            rule: Rule::default(),
            positions: Positions::default(),
            gate: None,
        })
    }

    /// Sets what the vector does to a row.
    pub fn rule(self, rule: Rule) -> Self {
        Self { rule, ..self }
    }

    /// Sets which tokens are steered.
    pub fn positions(self, positions: Positions) -> Self {
        Self { positions, ..self }
    }

    /// Steers only rows `h` for which the readout `weights · h + bias` is above 0. To gate whole
    /// texts by a readout of their prompts, give the others a strength of 0 in a sweep.
    ///
    /// # Errors
    /// If the readout is of another width, or is not finite.
    pub fn gated(self, weights: RowRef<'_, f64>, bias: f64) -> Result<Self> {
        check_width("the readout", self.width(), weights.ncols())?;
        check_finite("the readout", weights.iter().chain([&bias]))?;
        let weights = build_tensor(
            weights.iter().map(|&value| value as f32).collect(),
            self.width(),
            &self.units.device(),
        );
        Ok(Self { gate: Some((weights, bias)), ..self })
    }

    /// Steers every position of `stream`, whose last dimension is the model's width.
    ///
    /// # Errors
    /// If the width differs; or if this is a sweep or is for some positions, which need
    /// [`Injection::apply_at`].
    pub fn apply<const D: usize>(&self, stream: Tensor<D>) -> Result<Tensor<D>> {
        if self.strengths_and_lengths.len() > 1 || self.positions != Positions::All {
            return Err(Error::Tokens {
                reason: "a sweep or a choice of positions needs apply_at".into(),
            });
        }
        let shape = stream.dims();
        check_width("the steering vector", shape[D - 1], self.width())?;
        let rows = shape.iter().product::<usize>() / self.width();
        Ok(self.apply_at(stream.reshape([rows, self.width()]), &vec![(0, 0); rows])?.reshape(shape))
    }

    /// Steers `[tokens, width]`. Each of `tokens` converts to its row's text and step; the step of
    /// a prompt's last token is 0. conceptology-residual's `TokenPosition` is such a type.
    ///
    /// # Errors
    /// If the width or the number of tokens differs, or a text is beyond the sweep.
    pub fn apply_at(
        &self,
        stream: Tensor<2>,
        tokens: &[impl Copy + Into<(usize, isize)>],
    ) -> Result<Tensor<2>> {
        let ([rows, width], device, dtype) = (stream.dims(), stream.device(), stream.dtype());
        check_width("the steering vector", width, self.width())?;
        if tokens.len() != rows {
            return Err(Error::Tokens {
                reason: format!("`tokens` has {} entries for {rows} rows", tokens.len()),
            });
        }
        if rows == 0 {
            return Ok(stream);
        }
        let (mut conditions, mut strengths) = (Vec::new(), Vec::new());
        for (text, step) in tokens.iter().map(|&token| token.into()) {
            let beyond = || Error::Tokens {
                reason: format!(
                    "text {text} is beyond the sweep's {} conditions",
                    self.strengths_and_lengths.len()
                ),
            };
            let (alpha, length) =
                *self.strengths_and_lengths.get(text / self.texts_each).ok_or_else(beyond)?;
            let strength = if self.rule == Rule::Add { alpha * length } else { alpha };
            conditions.push((text / self.texts_each) as i64);
            strengths.push(if self.positions.includes(step) { strength as f32 } else { 0.0 });
        }
        let units = self.units.clone().to_device(&device).select(
            0,
            Tensor::<1, burn::tensor::Int>::from_data(TensorData::new(conditions, [rows]), &device),
        );
        let (h, mut strengths) = (stream.cast(DType::F32), build_tensor(strengths, 1, &device));
        if let Some((weights, bias)) = &self.gate {
            let readout = (h.clone() * weights.clone().to_device(&device)).sum_dim(1) + *bias;
            strengths = strengths.mask_fill(readout.lower_equal_elem(0.0), 0.0);
        }
        let norms = |rows: &Tensor<2>| rows.clone().square().sum_dim(1).sqrt();
        let steered = match self.rule {
            Rule::Relative => units * (norms(&h) * strengths) + h,
            Rule::Add => units * strengths + h,
            Rule::Ablate => h.clone() - units.clone() * ((units * h).sum_dim(1) * strengths),
            Rule::KeepNorm => {
                let before = norms(&h);
                // Only the direction is kept, so shrink it first: its squared norm could overflow.
                let shrinkage = (strengths.clone().abs() + 1.0).recip();
                let moved =
                    units * (before.clone() * (strengths * shrinkage.clone())) + h * shrinkage;
                moved.clone()
                    * (before / norms(&moved).clamp_min(f32::MIN_POSITIVE)).clamp_max(f32::MAX)
            }
        };
        Ok(steered.cast(dtype))
    }

    fn width(&self) -> usize {
        self.units.dims()[1]
    }
}

fn build_tensor(values: Vec<f32>, width: usize, device: &Device) -> Tensor<2> {
    let rows = values.len() / width;
    Tensor::from_data(TensorData::new(values, [rows, width]), (device, DType::F32))
}
