/// What an SAE's files, or the directories that they lie in, say about its training.
///
/// ```
/// let sae = conceptology_sae::Sae::load("tests/fixtures/saelens/old_standard")?;
/// assert_eq!(sae.origin().hook.as_deref(), Some("blocks.8.hook_resid_pre"));
/// assert_eq!(sae.origin().block(), Some(7));
/// # Ok::<(), conceptology_sae::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Origin {
    /// The model, as the file names it. TransformerLens's names are not always hub ids.
    pub model: Option<String>,
    /// The hook point that the SAE reads, by its name in TransformerLens or transformers.
    pub hook: Option<String>,
    /// The tokens that it was trained on, counted again in each epoch.
    pub training_tokens: Option<u64>,
}

impl Origin {
    /// The block whose output it reads, counted from 0. `None` if the hook is unknown or is
    /// anything else, such as an MLP's output or the embeddings.
    pub fn block(&self) -> Option<usize> {
        let parts: Vec<&str> = self.hook.as_deref()?.split('.').collect();
        match parts[..] {
            ["blocks", block, "hook_resid_pre" | "hook_in"] => {
                block.parse::<usize>().ok()?.checked_sub(1)
            }
            ["blocks", block, "hook_resid_post" | "hook_out"]
            | [.., "layers" | "h", block]
            | [.., "layers" | "h", block, "output"] => block.parse().ok(),
            _ => None,
        }
    }

    pub(crate) fn format_block_hook(block: usize) -> String {
        format!("blocks.{block}.hook_resid_post")
    }
}
