//! Renders generated replies as JSON Lines.

use conceptology_residual::Finish;
use serde_json::json;

use crate::pipeline::generation::Reply;

/// Returns one line of JSON for each reply. `include_ids` adds the token ids and log-probabilities.
pub fn render_replies(replies: &[Reply<'_>], include_ids: bool) -> String {
    let render_reply = |Reply { prompt, prompt_ids, completion }: &Reply<'_>| {
        let finish = match completion.finish {
            Finish::Length => "length",
            Finish::Context => "context",
            _ => "stop",
        };
        let mut line = json!({"prompt": prompt, "text": completion.text, "finish": finish});
        if include_ids {
            line["prompt_ids"] = json!(prompt_ids);
            line["ids"] = json!(completion.ids);
            line["log_probs"] = json!(completion.log_probs);
        }
        format!("{line}\n")
    };
    replies.iter().map(render_reply).collect()
}
