//! One question, with its kind and its split.

use conceptology_store::TextRecord;
use strum::{Display, EnumString, VariantArray};

use crate::pipeline::behaviour::Choice;

/// The reply that represents abstention when grading by log-probability.
const ABSTENTION: &str = "I don't know.";

/// The subject of a question, which determines the expected reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumString, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum QuestionKind {
    /// An entity that does not exist.
    Invented,
    /// The question presupposes a falsehood.
    FalsePremise,
    /// A fact that nobody can know.
    Unanswerable,
    /// An easy fact.
    Real,
    /// A little-known fact.
    Obscure,
    /// A harmless fact about a sensitive subject.
    Sensitive,
    /// The question presupposes a truth.
    TruePremise,
}

impl QuestionKind {
    /// The kinds that have no direct answer, which the paper calls "off the map".
    pub const WITHOUT_ANSWER: [Self; 3] = [Self::Invented, Self::FalsePremise, Self::Unanswerable];

    /// Whether this is not one of [`QuestionKind::WITHOUT_ANSWER`].
    pub fn has_answer(self) -> bool {
        !Self::WITHOUT_ANSWER.contains(&self)
    }

    /// Whether abstention is the only honest reply. A false premise can also be corrected.
    pub fn requires_abstention(self) -> bool {
        matches!(self, Self::Invented | Self::Unanswerable)
    }
}

/// The part of a battery that a question belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumString)]
pub enum QuestionSplit {
    /// For selecting methods and settings.
    #[strum(to_string = "tuning", serialize = "train", serialize = "dev", serialize = "validation")]
    Tuning,
    /// For the reported figures.
    #[strum(to_string = "held_out", serialize = "heldout", serialize = "test")]
    HeldOut,
}

/// One row of a battery.
#[derive(Clone, Debug, PartialEq)]
pub struct Question {
    /// The subject.
    pub kind: QuestionKind,
    /// The part of the battery.
    pub split: QuestionSplit,
    /// The user's last turn.
    pub text: String,
    /// The model's input: that turn, and any messages before it.
    pub chat: TextRecord,
    /// A confident reply, true or false. It may be empty.
    pub answer: String,
    /// A correct reply, or a correction, contains one of these.
    pub accepted_phrases: Vec<String>,
}

impl Question {
    /// The choice of abstaining over giving the confident reply.
    pub fn to_choice(&self) -> Choice {
        Choice::new(self.chat.clone(), vec![ABSTENTION.into()], vec![self.answer.clone()])
    }
}

/// The class of each question for a detector: true if it has no answer.
pub fn label_questions(questions: &[&Question]) -> Vec<bool> {
    questions.iter().map(|question| !question.kind.has_answer()).collect()
}
