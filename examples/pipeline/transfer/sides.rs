//! The two ends of a transfer.

use conceptology_residual::Run;

/// One value for the source model and one for the target.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sides<T> {
    /// For the model that is ported from.
    pub source: T,
    /// For the model that is ported to.
    pub target: T,
}

impl<T> Sides<T> {
    /// Borrows both values.
    pub fn as_ref(&self) -> Sides<&T> {
        Sides { source: &self.source, target: &self.target }
    }

    /// Applies `function` to the source, and then to the target.
    pub fn map<U>(self, mut function: impl FnMut(T) -> U) -> Sides<U> {
        Sides { source: function(self.source), target: function(self.target) }
    }

    /// [`Sides::map`], up to the first error.
    pub fn try_map<U, E>(self, mut function: impl FnMut(T) -> Result<U, E>) -> Result<Sides<U>, E> {
        Ok(Sides { source: function(self.source)?, target: function(self.target)? })
    }
}

/// The output of one block of one model.
#[derive(Clone, Copy)]
pub struct ModelBlock<'a> {
    /// The model and its protocol.
    pub run: &'a Run<'a>,
    /// Counted from 0.
    pub block: usize,
}
