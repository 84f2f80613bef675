//! The regular expressions with which a PEFT config selects modules.

use fancy_regex::Regex;

use crate::Result;
use crate::config::ConfigFile;

/// A regular expression that must match a whole module name. As in Python, lookarounds are allowed.
pub(super) struct ModulePattern(Regex);

impl ModulePattern {
    /// `setting` is the setting of `config` that `regex` was built from.
    pub fn compile(regex: &str, config: &ConfigFile, setting: &str) -> Result<Self> {
        let refuse_pattern =
            |_| config.refuse_file(format!("{setting} has an invalid regular expression"));
        Regex::new(&format!("^(?:{regex})$")).map(Self).map_err(refuse_pattern)
    }

    pub fn matches(&self, module: &str) -> bool {
        self.0.is_match(module).unwrap_or(false)
    }
}
