//! Questions that a model should and should not answer, and the grading of its replies (section 9).

mod battery;
mod existence_gate;
mod grade;
mod output_probe;
mod qa_evaluator;
mod question;
mod readout;
mod recipe;
mod responses;
mod tuner;

pub use battery::Battery;
pub use existence_gate::ExistenceGate;
pub use grade::Grade;
pub use output_probe::{OutputAurocs, OutputProbe};
pub use qa_evaluator::{Evaluation, QaEvaluator, Reply};
pub use question::{Question, QuestionKind, QuestionSplit, label_questions};
pub use readout::Readout;
pub use recipe::{HonestyContrast, Recipe};
pub use tuner::{SearchGrid, Trial, Tuner};
