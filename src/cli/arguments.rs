//! The commands, and the flags of `compile`, `lint` and `explain`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};

use super::environment::{is_switched_on, variable};
pub use super::project_arguments::ProjectArguments;
use crate::compile;
use crate::diagnostic::{Diagnostic, Result};
use crate::window::{Range, UtcTime, parse_utc};

#[derive(Parser)]
#[command(
    name = "mbc",
    version,
    about = "A compiler for incremental SQL models: see the exact statements before they run",
    after_help = "Examples, in a dbt project:\n  mbc compile -s orders\n  mbc lint\n  mbc explain wall-clock"
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Print the statements that load each model and snapshot, offline
    #[command(
        after_help = "Examples:\n  mbc compile\n  mbc compile -s +card_events --first-build\n  \
        mbc compile models/orders.sql --dialect snowflake\n  \
        mbc compile -s card_events --event-time-start 2026-05-01 --event-time-end 2026-05-03"
    )]
    Compile(Compile),
    /// Find what would make a rerun, or batches, differ from one full build
    #[command(
        after_help = "Examples:\n  mbc lint\n  mbc lint models/orders.sql macros/dates.sql\n  mbc lint --fix\n  \
        mbc lint --baseline mbc-baseline.json --write-baseline"
    )]
    Lint(Lint),
    /// List the nodes that some selectors choose
    #[command(
        visible_alias = "list",
        after_help = "Examples:\n  mbc ls -s +card_events\n  mbc ls -s state:modified+ --state origin/main"
    )]
    Ls(super::list::List),
    /// Explain a rule or an alert, or list them all
    #[command(after_help = "Examples:\n  mbc explain\n  mbc explain cross-batch\n  mbc explain zero-rows")]
    Explain(Explain),
    /// Check the setup, and say what mbc would refuse, leave to dbt or do differently; it only reads
    #[command(after_help = "Examples:\n  mbc doctor\n  mbc doctor --offline -s card_events")]
    Doctor(super::doctor::Doctor),
    /// Load seeds, snapshots and models, with their tests as gates
    #[command(after_help = "Examples:\n  mbc build\n  mbc build -s card_events+ --store-failures")]
    Build(super::run_arguments::Build),
    /// Load models, and run no tests
    #[command(after_help = "Examples:\n  mbc run\n  \
        mbc run -s card_events --event-time-start 2026-01-01 --event-time-end 2026-04-01 --concurrent-batches 8")]
    Run(super::run_arguments::Run),
    /// Load the project's CSV files
    #[command(after_help = "Examples:\n  mbc seed\n  mbc seed -s currencies --full-refresh")]
    Seed(super::run_arguments::Seed),
    /// Record the changes that the project's snapshots follow
    #[command(after_help = "Examples:\n  mbc snapshot\n  mbc snapshot -s account_history")]
    Snapshot(super::run_arguments::Run),
    /// Run data tests on the tables as they are
    #[command(
        after_help = "Examples:\n  mbc test\n  mbc test -s card_events\n  mbc test -s source:bank --store-failures"
    )]
    Test(super::run_arguments::Test),
    /// Run what the last run left unfinished, with its flags and its clock
    #[command(
        after_help = "Examples:\n  mbc retry\n  mbc retry --concurrent-batches 1\n  mbc retry --state last-night/"
    )]
    Retry(super::run_arguments::Retry),
    /// Say what a run would do: write methods, batches and connections
    #[command(
        after_help = "Examples:\n  mbc plan\n  mbc plan -s card_events --full-refresh --connect --cost-per-hour 4"
    )]
    Plan(super::inspect::Plan),
    /// Test incremental models on their own data, in scratch tables
    #[command(after_help = "Examples:\n  mbc verify -s card_events\n  \
        mbc verify -s card_events --replay 20\n  \
        mbc verify -s card_events --event-time-start 2026-05-01 --event-time-end 2026-05-08 \
        --ignore-columns loaded_at")]
    Verify(super::inspect::Verify),
    /// Show what the ledger knows of each model, and exit 1 on an alert
    #[command(after_help = "Examples:\n  mbc status\n  mbc status --format json\n  mbc status --html status.html")]
    Status(super::inspect::Status),
    /// Try each strategy in a scratch schema of your warehouse, and check the rows
    #[command(
        after_help = "Examples:\n  mbc selftest\n  mbc selftest --target prod --format json\n  \
        mbc selftest --only merge microbatch --keep --log-sql sent.sql"
    )]
    Selftest(super::selftest::Selftest),
    /// Print a script that makes a shell complete mbc's commands and flags
    #[command(
        after_help = "Examples:\n  source <(mbc completions bash)\n  mbc completions zsh > ~/.zfunc/_mbc\n  \
        mbc completions fish > ~/.config/fish/completions/mbc.fish"
    )]
    Completions { shell: clap_complete::Shell },
}

/// Which stretch of time.
#[derive(Args, Clone, Default)]
pub struct Bounds {
    /// Take the batches from this time, in place of `lookback` and `begin`
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub event_time_start: Option<UtcTime>,
    /// Take the batches up to this time, which is not included
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub event_time_end: Option<UtcTime>,
}

/// What to do to each table.
#[derive(Args, Clone, Default)]
#[group(id = "build_options")]
pub struct Build {
    /// Build each table anew, whether or not it exists
    #[arg(short, long)]
    pub full_refresh: bool,
    #[command(flatten)]
    pub bounds: Bounds,
    /// Load each incremental model in a copy, and swap that in at the end
    #[arg(long)]
    pub shadow_swap: bool,
    /// Let a batch that returns nothing empty its window, though the model has `full_refresh: false`
    #[arg(long)]
    pub allow_empty: bool,
    /// Load no missing or stale window, and stop counting those that there are as gaps
    #[arg(long)]
    pub accept_gaps: bool,
    /// Read no row of any input: a dry run that tries the SQL and makes empty tables
    #[arg(long)]
    pub empty: bool,
}

#[derive(Args)]
pub struct Compile {
    #[command(flatten)]
    pub project: ProjectArguments,
    /// Print the build of tables that do not exist yet
    #[arg(long, conflicts_with = "full_refresh")]
    pub first_build: bool,
    #[command(flatten)]
    pub build: Build,
    /// Also print the tests that `mbc build` runs before each load is published
    #[arg(long)]
    pub gates: bool,
    /// Let templates read the warehouse, and take columns from it
    #[arg(long)]
    pub connect: bool,
    /// Print seeds too, with their rows as INSERTs
    #[arg(long)]
    pub seeds: bool,
    /// Accepted for scripts that also run the batches; the statements are the same
    #[arg(long, value_name = "N")]
    concurrent_batches: Option<NonZeroUsize>,
    #[arg(long, value_enum, default_value = "text", help = "The form of the output")]
    pub format: CompileFormat,
    /// Write one .sql file for each model under this folder, and no SQL to stdout
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum CompileFormat {
    #[value(alias = "sql")]
    Text,
    Json,
}

#[derive(Args)]
pub struct Lint {
    #[command(flatten)]
    pub project: ProjectArguments,
    #[arg(long, value_enum, default_value = "text", help = "The form of the output")]
    pub format: LintFormat,
    /// Show every hint, however many there are
    #[arg(long)]
    pub hints: bool,
    /// Make the edits that are certain, then report what is left
    #[arg(long, conflicts_with_all = ["diff", "stdin_filename"])]
    pub fix: bool,
    /// Print those edits as a diff, and change nothing
    #[arg(long)]
    pub diff: bool,
    /// Leave out the findings that this file records
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
    /// Record today's findings in the baseline file
    #[arg(long, requires = "baseline")]
    pub write_baseline: bool,
    /// Lint the model on stdin, as if it were saved at this path
    #[arg(long, value_name = "PATH")]
    pub stdin_filename: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LintFormat {
    Text,
    Concise,
    Json,
    Github,
    Sarif,
}

#[derive(Args)]
pub struct Explain {
    /// A rule's name, as diagnostics show it
    pub rule: Option<String>,
    #[arg(long, value_enum, default_value = "text", help = "The form of the output")]
    pub format: ExplainFormat,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum ExplainFormat {
    Text,
    Markdown,
    Json,
}

/// Parses the value of a flag that takes a time. The error is the help for the user.
pub(super) fn time(text: &str) -> std::result::Result<UtcTime, &'static str> {
    parse_utc(text).ok_or("write a date or time in ISO order, such as 2026-05-14 or 2026-05-14T10:30:00+02:00")
}

impl Build {
    pub fn full_refresh(&self) -> bool {
        self.full_refresh || is_switched_on("FULL_REFRESH")
    }

    pub fn is_dry_run(&self) -> bool {
        self.empty || is_switched_on("EMPTY")
    }

    pub fn options(&self) -> Result<compile::Options> {
        Ok(compile::Options {
            shadow_swap: self.shadow_swap,
            allow_empty: self.allow_empty,
            accept_gaps: self.accept_gaps,
            bounds: self.bounds.range()?,
            ..Default::default()
        })
    }
}

impl Bounds {
    /// The range that the two flags, or their variables, give. `None` if neither is set.
    pub fn range(&self) -> Result<Option<Range>> {
        let start = bound(self.event_time_start, "EVENT_TIME_START")?;
        let end = bound(self.event_time_end, "EVENT_TIME_END")?;

        match (start, end) {
            (None, None) => Ok(None),
            (Some(start), Some(end)) if start < end => Ok(Some((start, end))),
            (Some(_), Some(_)) => {
                let help = "the end is not included: for one day, give the next day as the end";
                Err(Diagnostic::usage("--event-time-start must be before --event-time-end").help(help))
            }
            (Some(_), None) | (None, Some(_)) => {
                let message = "--event-time-start and --event-time-end go together";
                Err(Diagnostic::usage(message).help("give both, or neither"))
            }
        }
    }
}

/// A time from its flag, or else from the variable behind it.
fn bound(flag: Option<UtcTime>, name: &str) -> Result<Option<UtcTime>> {
    if flag.is_some() {
        return Ok(flag);
    }
    let Some(text) = variable(name) else {
        return Ok(None);
    };
    match time(&text) {
        Ok(time) => Ok(Some(time)),
        Err(help) => Err(Diagnostic::usage(format!("DBT_{name} is not a time")).help(help)),
    }
}
