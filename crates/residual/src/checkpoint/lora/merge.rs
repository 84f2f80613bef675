//! Applies an adapter's tensors to its base model's, with the result of PEFT's forward pass.
//!
//! Tied embeddings and head are one parameter in two modules. A new value for the parameter
//! applies to both. A module's trained copy or factors apply only to that module, unless the config
//! sets `ensure_weight_tying`.

use std::collections::BTreeMap;

use faer::{Mat, MatRef};

use super::adapter::Adapter;
use super::settings::is_inside_module;
use super::tensors::{Factors, SavedTensor};
use crate::checkpoint::files::ADAPTER_CONFIG_FILE;
use crate::checkpoint::weights::{
    EMBEDDINGS, HEAD, Magnitude, OutputAxis, StoredTensor, Update, Weights, canonicalize_name,
};
use crate::{Error, Result};

/// GPT-2's layers, which are stored as `[inputs, outputs]`.
const CONV1D_WEIGHTS: [&str; 3] = [".c_attn.weight", ".c_proj.weight", ".c_fc.weight"];

impl Adapter {
    /// Fails if a text tensor of the adapter has no counterpart in `base`. `is_tied` is the
    /// base config's `tie_word_embeddings`.
    pub fn merge_onto(&self, base: &mut Weights, is_tied: bool) -> Result<()> {
        Merger::new(self, base).merge_tensors(is_tied)
    }
}

struct Merger<'a> {
    adapter: &'a Adapter,
    base: &'a mut Weights,
    /// From canonical names to the base model's.
    base_names: BTreeMap<String, String>,
}

impl<'a> Merger<'a> {
    fn new(adapter: &'a Adapter, base: &'a mut Weights) -> Self {
        let names = base.tensors.keys().map(|name| (canonicalize_name(name), name.clone()));
        Self { adapter, base_names: names.collect(), base }
    }

    fn merge_tensors(mut self, is_tied: bool) -> Result<()> {
        let Adapter { settings, tensors, .. } = self.adapter;
        self.check_modules_to_save(&tensors.module_copies)?;

        // Comparing the tables reads both, so it is skipped unless the result is needed.
        let replaces_table = tensors.base_parameters.iter().any(|saved| is_table(&saved.parameter));
        let is_one_parameter = is_tied && replaces_table && self.are_tables_equal();
        self.replace_parameters(&tensors.base_parameters, is_one_parameter)?;
        self.replace_parameters(&tensors.module_copies, is_tied && settings.ties_saved_modules)?;
        self.check_vocabulary()?;

        let ties_factors = is_tied && settings.ties_factors;
        for (module, factors) in &tensors.factors {
            let parameter = format!("{module}.weight");
            let name = self.find_base_name(&parameter)?;
            let is_tied_table = ties_factors && is_table(&parameter);
            if !is_tied_table && !settings.is_target(module) {
                return Err(self.refuse_adapter(format!(
                    "the file has factors for {module}, which target_modules, exclude_modules \
                     and layers_to_transform in {ADAPTER_CONFIG_FILE} do not select"
                )));
            }
            self.attach_update(&name, module, factors)?;
        }
        if ties_factors { self.check_tied_factors(&tensors.factors) } else { Ok(()) }
    }

    /// PEFT loads the head last, so its value is the one that a shared parameter keeps.
    fn replace_parameters(&mut self, saved: &[SavedTensor], shares_tables: bool) -> Result<()> {
        let mut in_load_order = Vec::from_iter(saved);
        in_load_order.sort_by_key(|saved| canonicalize_name(&saved.parameter) == HEAD);
        for SavedTensor { key, parameter } in in_load_order {
            let mut names = vec![self.find_base_name(parameter)?];
            if shares_tables && is_table(parameter) {
                let tables = [EMBEDDINGS, HEAD].iter();
                names = tables.filter_map(|table| self.base_names.get(*table).cloned()).collect();
            }
            for name in names {
                self.base.tensors.insert(name, self.adapter.weights.tensors[key].clone());
            }
        }
        Ok(())
    }

    fn attach_update(&mut self, name: &str, module: &str, factors: &Factors) -> Result<()> {
        let settings = &self.adapter.settings;
        let (a, b) = self.read_factors(module, factors)?;
        let (rank, expected_rank) = (a.nrows(), settings.get_rank(module));
        if rank as f64 != expected_rank {
            return Err(self.refuse_adapter(format!(
                "the factors of {module} have rank {rank}, but r and rank_pattern in \
                 {ADAPTER_CONFIG_FILE} give {expected_rank}"
            )));
        }
        let b = b * faer::Scale(settings.compute_scale(module));
        let is_conv1d = CONV1D_WEIGHTS.iter().any(|suffix| name.ends_with(suffix));
        let (left, right, axis) = if factors.is_embedding || is_conv1d {
            (a.transpose().to_owned(), b.transpose().to_owned(), OutputAxis::Columns)
        } else {
            (b, a, OutputAxis::Rows)
        };

        let (shape, base_shape) =
            ([left.nrows(), right.ncols()], self.base.tensors[name].get_shape());
        if left.ncols() != right.nrows() || base_shape != shape {
            let factor_shapes = (left.shape(), right.shape());
            return Err(self.refuse_adapter(format!(
                "factors of shapes {factor_shapes:?} do not match {name}, of shape {base_shape:?}"
            )));
        }
        let tensor = self.base.get_tensor(name, &shape)?;
        let norms = self.read_magnitude(factors, module, axis.select_index(shape[0], shape[1]))?;
        let magnitude = norms.map(|norms| Magnitude::new(norms, axis, tensor.mapped.clone()));
        self.base
            .tensors
            .insert(name.into(), tensor.with_update(Update { left, right, magnitude }));
        Ok(())
    }

    fn read_factors(&self, module: &str, factors: &Factors) -> Result<(Mat<f32>, Mat<f32>)> {
        let a = self.read_matrix(&factors.a, module, "lora_A")?;
        Ok((a, self.read_matrix(&factors.b, module, "lora_B")?))
    }

    fn read_matrix(&self, key: &Option<String>, module: &str, role: &str) -> Result<Mat<f32>> {
        let weights = &self.adapter.weights;
        let Some(key) = key else {
            return Err(self.refuse_adapter(format!("the file has no {role} tensor for {module}")));
        };
        match *weights.tensors[key].get_shape() {
            [row_count, column_count] if row_count > 0 && column_count > 0 => {
                let values = weights.get_tensor(key, &[row_count, column_count])?.read_values();
                Ok(MatRef::from_row_major_slice(&values, row_count, column_count).to_owned())
            }
            ref shape => {
                Err(self
                    .refuse_adapter(format!("tensor {key} has shape {shape:?}; expected a matrix")))
            }
        }
    }

    fn read_magnitude(
        &self,
        factors: &Factors,
        module: &str,
        output_count: usize,
    ) -> Result<Option<Vec<f32>>> {
        let Adapter { weights, settings, .. } = self.adapter;
        match (&factors.magnitude, settings.use_dora) {
            (None, false) => Ok(None),
            (Some(key), true) => match weights.tensors[key].get_shape() {
                shape if shape == [output_count] => {
                    Ok(Some(weights.get_tensor(key, shape)?.read_values()))
                }
                shape => Err(self.refuse_adapter(format!(
                    "tensor {key} has shape {shape:?}; expected [{output_count}]"
                ))),
            },
            (None, true) => Err(self.refuse_adapter(format!(
                "{ADAPTER_CONFIG_FILE} sets use_dora, but {module} has no lora_magnitude_vector"
            ))),
            (Some(key), false) => Err(self.refuse_adapter(format!(
                "tensor {key} is a DoRA magnitude, but {ADAPTER_CONFIG_FILE} does not set use_dora"
            ))),
        }
    }

    /// A module whose trained copy is missing would silently run with the base model's weights.
    fn check_modules_to_save(&self, copies: &[SavedTensor]) -> Result<()> {
        for module in &self.adapter.settings.modules_to_save {
            let is_in_base = self.base_names.keys().any(|name| is_inside_module(name, module));
            let is_saved =
                self.adapter.weights.tensors.keys().any(|key| is_inside_module(key, module));
            let is_shared = self.adapter.settings.ties_saved_modules
                && is_table(&format!("{module}.weight"))
                && copies.iter().any(|copy| is_table(&copy.parameter));
            if is_in_base && !is_saved && !is_shared {
                return Err(self.refuse_adapter(format!(
                    "modules_to_save in {ADAPTER_CONFIG_FILE} names {module}, but the file has no \
                     tensor for that module"
                )));
            }
        }
        Ok(())
    }

    /// A resized vocabulary needs both tables: PEFT leaves the other's new rows untrained.
    fn check_vocabulary(&self) -> Result<()> {
        match self.get_tables() {
            Some((embeddings, head)) if embeddings.get_shape() != head.get_shape() => {
                let (embeddings, head) = (embeddings.get_shape(), head.get_shape());
                Err(self.refuse_adapter(format!(
                    "the adapter leaves the embeddings with shape {embeddings:?} and the head \
                     with {head:?}; an adapter that resizes the vocabulary must save both"
                )))
            }
            _ => Ok(()),
        }
    }

    /// PEFT saves tied factors under both modules' names, the head's swapped and transposed.
    fn check_tied_factors(&self, factors: &BTreeMap<String, Factors>) -> Result<()> {
        let read_factors = |table: &str| -> Result<_> {
            let is_match = |module: &str| canonicalize_name(&format!("{module}.weight")) == table;
            let found = factors.iter().find(|(module, _)| is_match(module));
            found.map(|(module, factors)| self.read_factors(module, factors)).transpose()
        };
        let are_tied = match (read_factors(EMBEDDINGS)?, read_factors(HEAD)?) {
            (Some((a, b)), Some((head_a, head_b))) => {
                a.transpose() == head_b.as_ref() && b.transpose() == head_a.as_ref()
            }
            (embeddings, head) => embeddings.is_none() && head.is_none(),
        };
        if are_tied {
            return Ok(());
        }
        Err(self.refuse_adapter(format!(
            "{ADAPTER_CONFIG_FILE} sets ensure_weight_tying, but the embeddings and the head \
             do not have the same factors"
        )))
    }

    fn are_tables_equal(&self) -> bool {
        self.get_tables()
            .is_some_and(|(embeddings, head)| embeddings.mapped.has_same_contents(&head.mapped))
    }

    fn get_tables(&self) -> Option<(&StoredTensor, &StoredTensor)> {
        let get_table = |table| self.base.tensors.get(self.base_names.get(table)?);
        get_table(EMBEDDINGS).zip(get_table(HEAD))
    }

    /// Either side may have been saved without its head, or as part of a multimodal model.
    fn find_base_name(&self, parameter: &str) -> Result<String> {
        let unwrapped = parameter.split_once('.').map(|(_, rest)| rest);
        let found = self.base_names.get(&canonicalize_name(parameter)).map(String::as_str);
        match found.or(unwrapped.filter(|name| self.base.has_tensor(name))) {
            Some(name) => Ok(name.into()),
            None => Err(self.refuse_adapter(format!(
                "the adapter changes {parameter}, which the base model lacks"
            ))),
        }
    }

    fn refuse_adapter(&self, reason: String) -> Error {
        Error::bad_file(&self.adapter.path, reason)
    }
}

fn is_table(parameter: &str) -> bool {
    [EMBEDDINGS, HEAD].contains(&canonicalize_name(parameter).as_str())
}
