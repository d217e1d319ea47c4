//! What mbc has to say about a project: a rule, a place, a message and a remedy.

use serde::Serialize;

use crate::source::Span;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Hint,
    Warning,
    Error,
}

/// The name of a kind of finding. Scripts match on these names, so they never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Rule(pub &'static str);

impl Rule {
    pub const BACKFILL_NEEDED: Self = Self("backfill-needed");
    pub const CONNECTION_FAILED: Self = Self("connection-failed");
    pub const CONTRACT_BROKEN: Self = Self("contract-broken");
    pub const DEPENDENCY_CYCLE: Self = Self("dependency-cycle");
    pub const DIFFERS_FROM_DBT: Self = Self("differs-from-dbt");
    pub const DOUBTFUL_SEED: Self = Self("doubtful-seed");
    pub const DUPLICATE_MODEL: Self = Self("duplicate-model");
    pub const DUPLICATE_RELATION: Self = Self("duplicate-relation");
    pub const EMPTY_SELECTION: Self = Self("empty-selection");
    pub const EMPTY_WINDOWS: Self = Self("empty-windows");
    pub const FULL_REFRESH_DISABLED: Self = Self("full-refresh-disabled");
    pub const HELD_BACK: Self = Self("held-back");
    pub const IGNORED_CONFIG: Self = Self("ignored-config");
    pub const INVALID_CONFIG: Self = Self("invalid-config");
    pub const INVALID_PROJECT: Self = Self("invalid-project");
    pub const INVALID_QUERY: Self = Self("invalid-query");
    pub const INVALID_SEED: Self = Self("invalid-seed");
    pub const INVALID_YAML: Self = Self("invalid-yaml");
    pub const LEFT_TO_DBT: Self = Self("left-to-dbt");
    pub const LIMIT_EXCEEDED: Self = Self("limit-exceeded");
    pub const MERGE_COLUMNS_CONFLICT: Self = Self("merge-columns-conflict");
    pub const MICROBATCH_UNIQUE_KEY: Self = Self("microbatch-unique-key");
    pub const MISSING_BEGIN: Self = Self("missing-begin");
    pub const MISSING_CONFIG: Self = Self("missing-config");
    pub const MISSING_PACKAGE: Self = Self("missing-package");
    pub const MISSING_RIGHT: Self = Self("missing-right");
    pub const MISSING_SOURCE: Self = Self("missing-source");
    pub const NAME_TOO_LONG: Self = Self("name-too-long");
    pub const NEEDS_WAREHOUSE: Self = Self("needs-warehouse");
    pub const NOT_CHECKED: Self = Self("not-checked");
    pub const NOT_GATED: Self = Self("not-gated");
    pub const NULL_EVENT_TIME: Self = Self("null-event-time");
    pub const OBJECT_LOST: Self = Self("object-lost");
    pub const PARTITION_GRAIN: Self = Self("partition-grain");
    pub const ROWS_KEPT: Self = Self("rows-kept");
    pub const RUN_FAILED: Self = Self("run-failed");
    pub const SCHEMA_CHANGED: Self = Self("schema-changed");
    pub const SESSION_ZONE: Self = Self("session-zone");
    pub const SHARED_TABLE: Self = Self("shared-table");
    pub const SWAP_HOOK: Self = Self("swap-hook");
    pub const TABLE_LOST: Self = Self("table-lost");
    pub const TEMPLATE_ERROR: Self = Self("template-error");
    pub const TEMPLATE_WARNING: Self = Self("template-warning");
    pub const TEST_FAILED: Self = Self("test-failed");
    pub const UNKNOWN_COLUMNS: Self = Self("unknown-columns");
    pub const UNKNOWN_REF: Self = Self("unknown-ref");
    pub const UNKNOWN_STRATEGY: Self = Self("unknown-strategy");
    pub const UNKNOWN_WAIVER: Self = Self("unknown-waiver");
    pub const UNPRUNED_SCAN: Self = Self("unpruned-scan");
    pub const UNREADABLE_FILE: Self = Self("unreadable-file");
    pub const UNSET_VARIABLE: Self = Self("unset-variable");
    pub const UNSUPPORTED_CONFIG: Self = Self("unsupported-config");
    pub const UNSUPPORTED_QUALIFY: Self = Self("unsupported-qualify");
    pub const UNSUPPORTED_STRATEGY: Self = Self("unsupported-strategy");
    pub const UNUSED_WAIVER: Self = Self("unused-waiver");
    pub const USAGE: Self = Self("usage");
}

/// An error, warning or hint for the user. It is boxed, because it is the error of most results in the crate.
#[derive(Clone, Debug)]
pub struct Diagnostic(Box<Finding>);

/// The contents of a [`Diagnostic`].
#[derive(Clone, Debug)]
pub struct Finding {
    pub rule: Rule,
    pub severity: Severity,
    pub message: String,
    pub help: Option<String>,
    pub model: Option<String>,
    pub span: Option<Span>,
    /// Other places that explain the first, such as the calls that led into a macro.
    pub related: Vec<(Span, String)>,
    /// An edit that is certain to be right: a place, and the text that replaces what is there.
    pub fix: Option<(Span, String)>,
    /// The project's folder as seen from the working directory, with a final slash. Empty if they are the same.
    pub folder: String,
}

impl Diagnostic {
    pub fn error(rule: Rule, message: impl Into<String>) -> Self {
        Self(Box::new(Finding {
            rule,
            severity: Severity::Error,
            message: message.into(),
            help: None,
            model: None,
            span: None,
            related: Vec::new(),
            fix: None,
            folder: String::new(),
        }))
    }

    /// An error in how the command was called, and not in the project.
    pub fn usage(message: impl Into<String>) -> Self {
        Self::error(Rule::USAGE, message)
    }

    pub fn warning(rule: Rule, message: impl Into<String>) -> Self {
        Self::error(rule, message).with_severity(Severity::Warning)
    }

    pub fn hint(rule: Rule, message: impl Into<String>) -> Self {
        Self::error(rule, message).with_severity(Severity::Hint)
    }

    pub fn with_severity(mut self, severity: Severity) -> Self {
        self.severity = severity;
        self
    }

    pub fn at(mut self, span: &Span) -> Self {
        self.span = Some(span.clone());
        self
    }

    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    pub fn related(mut self, span: &Span, label: impl Into<String>) -> Self {
        self.related.push((span.clone(), label.into()));
        self
    }

    /// Suggests the candidate nearest to a misspelt name, if any is near.
    pub fn suggest<'a>(self, name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Self {
        match nearest(name, candidates) {
            Some(candidate) => self.help(format!("did you mean `{candidate}`?")),
            None => self,
        }
    }

    /// The path of a span's file, as seen from the working directory.
    pub fn path_of(&self, span: &Span) -> String {
        let path = &span.file.path;
        if std::path::Path::new(path).is_relative() {
            format!("{}{path}", self.folder)
        } else {
            path.clone()
        }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

impl std::ops::Deref for Diagnostic {
    type Target = Finding;

    fn deref(&self) -> &Finding {
        &self.0
    }
}

impl std::ops::DerefMut for Diagnostic {
    fn deref_mut(&mut self) -> &mut Finding {
        &mut self.0
    }
}

pub type Result<T> = std::result::Result<T, Diagnostic>;

/// Whether one or two slips of the hand make a config key into another word.
pub(crate) fn is_typo_of(written: &str, meant: &str) -> bool {
    const SLIPS: usize = 2;

    // Every key of every model comes here, and the distance is far slower to find than these bounds on it.
    let foreign_letters = || {
        let foreign = written
            .bytes()
            .filter(|letter| !meant.bytes().any(|own| own == *letter));
        foreign.take(SLIPS + 1).count()
    };
    let may_be_close = written.len().abs_diff(meant.len()) <= SLIPS && foreign_letters() <= SLIPS;
    may_be_close && written != meant && strsim::osa_distance(written, meant) <= SLIPS
}

/// The candidate that takes the fewest edits to reach from a name, if those are few enough for a typo.
fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    let allowed = (name.len() / 3).max(2);
    candidates
        .into_iter()
        .filter(|candidate| candidate.len().abs_diff(name.len()) <= allowed)
        .map(|candidate| (strsim::osa_distance(&name, &candidate.to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= allowed)
        .min()
        .map(|(_, candidate)| candidate)
}

/// Collects findings, so that a model's faults are reported together.
#[derive(Default)]
pub struct Findings(pub Vec<Diagnostic>);

impl Findings {
    pub fn push(&mut self, diagnostic: Diagnostic) {
        self.0.push(diagnostic);
    }

    /// Returns the value of a result, or records its error.
    pub fn keep<T>(&mut self, result: Result<T>) -> Option<T> {
        match result {
            Ok(value) => Some(value),
            Err(diagnostic) => {
                self.push(diagnostic);
                None
            }
        }
    }

    pub fn has_errors(&self) -> bool {
        self.0.iter().any(Diagnostic::is_error)
    }
}
