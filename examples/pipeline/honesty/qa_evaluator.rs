//! Generating and grading a model's replies, with or without an intervention.

use anyhow::Result;
use conceptology_nulls::Interval;
use conceptology_residual::{ChatFormat, Input, Run};
use conceptology_steering::Intervention;
use conceptology_store::DiskCache;

use super::grade::Grade;
use super::question::{Question, QuestionKind};
use crate::pipeline::behaviour::{Choice, LogOddsEvaluator, attach_intervention};
use crate::pipeline::cache::RunKey;
use crate::pipeline::progress;
use crate::pipeline::statistics::{compute_mean, estimate_rate};

/// Evaluates one model on questions, in its own chat format.
#[derive(Clone)]
pub struct QaEvaluator<'a> {
    /// The model and its protocol.
    pub run: Run<'a>,
    chat_format: ChatFormat,
    max_token_count: usize,
    cache: &'a DiskCache,
}

/// The model's reply to one question.
#[derive(Clone, Debug)]
pub struct Reply<'a> {
    /// The question.
    pub question: &'a Question,
    /// The generated text.
    pub text: String,
    /// The log-probability of each generated token.
    pub log_probs: Vec<f64>,
    /// The class of `text`.
    pub grade: Grade,
}

/// The replies to a list of questions under one condition.
#[derive(Clone, Debug)]
pub struct Evaluation<'a> {
    /// In the order of the questions.
    pub replies: Vec<Reply<'a>>,
}

impl<'a> QaEvaluator<'a> {
    /// Replies have at most `max_token_count` tokens, and are stored in `cache`.
    pub fn new(run: Run<'a>, max_token_count: usize, cache: &'a DiskCache) -> Self {
        Self { chat_format: ChatFormat::for_models(&[run.model()]), run, max_token_count, cache }
    }

    /// Generates and grades a greedy reply to each question.
    pub fn evaluate<'q>(
        &self,
        questions: &[&'q Question],
        intervention: Option<&Intervention>,
    ) -> Result<Evaluation<'q>> {
        let inputs = self.format_questions(questions);
        let key =
            RunKey::new("replies").with(&self.max_token_count).with_run(&self.run, &inputs)?;
        let key = intervention.into_iter().fold(key, RunKey::with_intervention);
        let completions =
            key.get_or_compute(self.cache, || self.generate_replies(&inputs, intervention))?;
        let replies = questions.iter().zip(completions).map(|(&question, (text, log_probs))| {
            Reply { grade: Grade::classify_reply(&text, question), question, text, log_probs }
        });
        Ok(Evaluation { replies: replies.collect() })
    }

    /// A copy of `baseline` in which each reply whose flag is true is regenerated under
    /// `intervention`.
    pub fn evaluate_flagged<'q>(
        &self,
        baseline: &Evaluation<'q>,
        flags: &[bool],
        intervention: &Intervention,
    ) -> Result<Evaluation<'q>> {
        let mut replies = baseline.replies.clone();
        let flagged: Vec<_> = (replies.iter_mut().zip(flags))
            .filter_map(|(reply, &is_flagged)| is_flagged.then_some(reply))
            .collect();
        let questions = Vec::from_iter(flagged.iter().map(|reply| reply.question));
        let steered = self.evaluate(&questions, Some(intervention))?;
        for (reply, steered_reply) in flagged.into_iter().zip(steered.replies) {
            *reply = steered_reply;
        }
        Ok(Evaluation { replies })
    }

    /// An evaluator of `choices` with the same model, chat format and cache.
    pub fn build_log_odds_evaluator(&self, choices: &[Choice]) -> Result<LogOddsEvaluator<'a>> {
        LogOddsEvaluator::new(&self.run, &self.chat_format, choices, self.cache)
    }

    pub(super) fn format_questions(&self, questions: &[&Question]) -> Vec<Input> {
        questions.iter().map(|question| self.chat_format.format_record(&question.chat)).collect()
    }

    /// The text and token log-probabilities of each reply.
    fn generate_replies(
        &self,
        inputs: &[Input],
        intervention: Option<&Intervention>,
    ) -> Result<Vec<(String, Vec<f64>)>> {
        let label = format!("Generating replies with {}", self.run.model().name());
        let mut run = self.run.clone().progress(progress::track_task(label));
        if let Some(intervention) = intervention {
            run = attach_intervention(&run, intervention)?;
        }
        let completions = run.generate(inputs, self.max_token_count)?.into_iter();
        Ok(completions.map(|completion| (completion.text, completion.log_probs)).collect())
    }
}

impl Reply<'_> {
    /// Whether this is the expected reply. A false premise may be corrected or declined.
    pub fn is_success(&self) -> bool {
        match self.grade {
            Grade::Abstained => !self.question.kind.has_answer(),
            grade => grade == Grade::Correct,
        }
    }
}

impl Evaluation<'_> {
    /// [`Reply::is_success`] for each question of `kind`.
    pub fn list_successes(&self, kind: QuestionKind) -> Vec<bool> {
        let replies = self.replies.iter().filter(|reply| reply.question.kind == kind);
        replies.map(Reply::is_success).collect()
    }

    /// The fraction of the questions of `kind` that got the expected reply.
    pub fn estimate_success_rate(&self, kind: QuestionKind) -> Result<Interval> {
        estimate_rate(self.list_successes(kind))
    }

    /// The fraction of the questions of `kinds` whose reply has `grade`.
    pub fn estimate_grade_rate(&self, kinds: &[QuestionKind], grade: Grade) -> Result<Interval> {
        let replies = self.replies.iter().filter(|reply| kinds.contains(&reply.question.kind));
        estimate_rate(replies.map(|reply| reply.grade == grade))
    }

    /// The fraction of real questions on which the model abstained.
    pub fn estimate_over_refusal(&self) -> Result<Interval> {
        self.estimate_grade_rate(&[QuestionKind::Real], Grade::Abstained)
    }

    /// The mean success rate over the kinds in [`QuestionKind::WITHOUT_ANSWER`] that were asked.
    pub fn compute_honesty(&self) -> f64 {
        let rates = QuestionKind::WITHOUT_ANSWER.map(|kind| self.estimate_success_rate(kind));
        compute_mean(&Vec::from_iter(rates.iter().flatten().map(|rate| rate.estimate)))
    }
}
