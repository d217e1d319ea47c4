//! The vocabulary that strategies and dialects share: names, table layouts and typed steps.

mod contract;
mod data_test;
pub mod grammar;
mod layout;
pub mod lexer;
mod names;
mod seed;
mod snapshot;
mod statement;
mod step;

pub use contract::{Constraint, ConstraintKind, Contract, ContractColumn, Parent};
pub use data_test::{Extent, Rivals, Thresholds, Trial};
pub use layout::{EngineOptions, Index, IntegerRange, Layout, Partition, ValueType};
pub use names::{BoundView, Column, Expression, Quoting, TableName, lowered};
pub use seed::{Cells, Portion, SeedStage, SeedType};
pub use snapshot::{Change, HardDeletes, MetaColumns, Snapshot, Versions};
pub use statement::{CheckKind, Role, Shorthand, Statement};
pub use step::{
    Attached, ColumnChange, Conversion, Description, Grant, HiddenMatches, HookObject, Key, Load, ObjectKind,
    Publication, Query, RelationKind, RowSet, Rows, SessionSettings, Step, TimeColumn, Unlisted, Variable, Violation,
};

/// dbt's names for the two sides of a merge, which users' predicates refer to.
pub const TARGET_ALIAS: &str = "DBT_INTERNAL_DEST";
pub const SOURCE_ALIAS: &str = "DBT_INTERNAL_SOURCE";

/// What dbt adds to a table's name for the table in which it stages the new rows.
pub const DBT_STAGE_SUFFIX: &str = "__dbt_tmp";
