//! Chat templates, rendered as transformers renders them.

use minijinja::Environment;
use minijinja::value::Serde;
use serde_json::{Map, Value, json};

use super::jinja;
use super::message::normalize_message;
use super::sources::TemplateSources;

/// The chat templates of a checkpoint. Each is compiled, or is the error that prevents its use.
pub(super) struct ChatTemplates {
    default: Option<Result<Template, String>>,
    tool_use: Option<Result<Template, String>>,
}

pub(super) struct Template {
    environment: Environment<'static>,
    /// Such as `bos_token`.
    token_variables: Map<String, Value>,
    /// Whether the source mentions reasoning, so that it strips past reasoning on purpose.
    pub handles_reasoning: bool,
}

impl ChatTemplates {
    pub fn compile(sources: TemplateSources, token_variables: Map<String, Value>) -> Self {
        let compile_source = |source: Result<String, String>| {
            let source = source?;
            Ok(Template {
                environment: jinja::compile_template(&source).map_err(describe_error)?,
                token_variables: token_variables.clone(),
                handles_reasoning: source.contains("think") || source.contains("reasoning"),
            })
        };
        Self {
            default: sources.default.map(compile_source),
            tool_use: sources.tool_use.map(compile_source),
        }
    }

    pub fn has_default(&self) -> bool {
        self.default.is_some()
    }

    /// The template for a chat with the template options `options`.
    pub fn select_template(&self, options: &Map<String, Value>) -> Result<&Template, String> {
        let has_tools = options.get("tools").is_some_and(|tools| !tools.is_null());
        let selected = self.tool_use.as_ref().filter(|_| has_tools).or(self.default.as_ref());
        selected
            .ok_or("the model has no chat template; pass plain text")?
            .as_ref()
            .map_err(String::clone)
    }

    /// The output of the default template for a few plain turns, or `None` if it fails.
    pub fn render_sample(&self) -> Option<String> {
        let template = self.select_template(&Map::new()).ok()?;
        let render_roles = |roles: &[&str]| {
            let messages: Value =
                roles.iter().map(|role| json!({"role": role, "content": "a"})).collect();
            template.render(&json!({"messages": messages, "add_generation_prompt": false})).ok()
        };
        // Some templates reject a system turn.
        let roles = ["system", "user", "assistant", "user"];
        render_roles(&roles).or_else(|| render_roles(&roles[1..]))
    }
}

impl Template {
    /// `variables` is an object that has `messages`.
    pub fn render(&self, variables: &Value) -> Result<String, String> {
        let mut context = self.token_variables.clone();
        context.extend([("tools".into(), Value::Null), ("documents".into(), Value::Null)]);
        context.extend(variables.as_object().cloned().unwrap_or_default());
        let messages = context.get_mut("messages").and_then(Value::as_array_mut);
        messages.into_iter().flatten().for_each(normalize_message);
        let template = self.environment.get_template(jinja::TEMPLATE_NAME);
        let rendered = template.and_then(|template| template.render(Serde(&context)));
        rendered.map_err(|error| format!("the chat template failed: {}", describe_error(error)))
    }
}

fn describe_error(error: minijinja::Error) -> String {
    error.to_string().replace(['\n', '\r'], " ")
}
