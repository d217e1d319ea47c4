//! One load of a seed: the types of its columns, and the query that reads its rows from their stage.

use std::sync::Arc;

use crate::diagnostic::{Diagnostic, Findings, Result, Rule};
use crate::dialects::{Engine, Transfer};
use crate::model::{Outputs, ResolvedNode, Seed};
use crate::seed::{Contents, Reading, RowReader, SeedFile};
use crate::source::Span;
use crate::sql::{Column, Query, Role, SeedStage, SeedType, Statement, ValueType};

const REBUILD_HELP: &str = "a seed keeps its table's columns and their types; run with --full-refresh to make it anew";

pub struct SeedLoad {
    dialect: Engine,
    file: SeedFile,
    row_count: usize,
    pub stage: SeedStage,
    /// The type that each column's cells call for. `None` where `column_types` states one.
    inferred: Vec<Option<SeedType>>,
    readings: Vec<Reading>,
}

impl SeedLoad {
    /// Reads the whole file, so that its faults are known before anything is written.
    pub(super) fn new(node: &ResolvedNode, seed: &Seed, findings: &mut Findings) -> Option<Self> {
        let dialect = node.dialect();
        let has_stated_type = |name: &str| seed.column_types.contains_key(name);
        let contents = findings.keep(Contents::read(&seed.file, has_stated_type))?;
        findings.0.extend(unknown_columns(seed, &contents));
        findings.0.extend(contents.warnings);

        let mut columns = Vec::new();
        let mut inferred = Vec::new();
        for (name, seed_type) in contents.columns {
            let column = seed.column(dialect, &name);
            match seed.column_types.get(&name) {
                Some(stated) => {
                    columns.push((column, dialect.stated_seed_type(&stated.name)));
                    inferred.push(None);
                }
                None => {
                    columns.push((column, dialect.seed_type(seed_type)));
                    inferred.push(Some(seed_type));
                }
            }
        }

        let mut load = Self {
            dialect,
            file: seed.file.clone(),
            row_count: contents.row_count,
            stage: SeedStage {
                table: dialect.seed_stage(&node.relation),
                columns,
            },
            inferred,
            readings: Vec::new(),
        };
        load.choose_readings();
        Some(load)
    }

    fn choose_readings(&mut self) {
        let types = self.stage.columns.iter().zip(&self.inferred);
        self.readings = types
            .map(|((_, data_type), inferred)| reading(*inferred, data_type))
            .collect();
    }

    pub(super) fn outputs(&self) -> Outputs {
        let typed = |(column, data_type): &(Column, String)| (column.clone(), ValueType::parse(data_type));
        Outputs::inferred(self.stage.columns.iter().map(typed).collect())
    }

    pub(super) fn query(&self) -> Query {
        Query {
            text: self.dialect.select_seed(&self.stage),
            seed: Some(Arc::new(self.stage.clone())),
            ..Query::default()
        }
    }

    /// Takes the names and the types of a table that the load keeps. The result is a warning for each of the table's
    /// columns that the file lacks.
    pub(super) fn fit_to(&mut self, stored: &[(Column, String)]) -> Result<Vec<Diagnostic>> {
        let header = Span::of_line(&self.file.path, 1, "");
        let misfit = |message: String| {
            let error = Diagnostic::error(Rule::SCHEMA_CHANGED, message);
            error.at(&header).help(REBUILD_HELP)
        };

        let mut left = stored.to_vec();
        for (column, inferred) in self.stage.columns.iter_mut().zip(&self.inferred) {
            let name = &column.0.0;
            let Some(position) = position_of(self.dialect, &column.0, &left) else {
                return Err(misfit(format!("the file has a column `{name}`, which the table lacks")));
            };
            let holds_dates = ValueType::parse(&left[position].1) == Some(ValueType::Date);
            if holds_dates && *inferred == Some(SeedType::Timestamp) {
                return Err(misfit(format!(
                    "`{name}` has times in the file, and holds dates in the table"
                )));
            }
            *column = left.remove(position);
        }
        self.choose_readings();

        let warning = |(column, _): (Column, String)| {
            let message = format!("the table has a column `{}` that the file lacks", column.0);
            let warning = Diagnostic::warning(Rule::DOUBTFUL_SEED, message);
            warning.at(&header).help(REBUILD_HELP)
        };
        Ok(left.into_iter().map(warning).collect())
    }

    pub fn rows(&self) -> Result<RowReader<'_>> {
        RowReader::open(&self.file, &self.readings, self.row_count)
    }

    /// For a printed script: puts the rows, as INSERTs, in the place where a run would send them.
    pub(super) fn spell_out(&self, statements: Vec<Statement>) -> Result<Vec<Statement>> {
        let mut spelled = Vec::new();
        for statement in statements {
            if statement.role != Role::SeedRows {
                spelled.push(statement);
                continue;
            }
            let mut rows = self.rows()?;
            while let Some(cells) = rows.next_rows(Transfer::Inserts.portion())? {
                spelled.push(self.dialect.insert_cells(&self.stage, &cells));
            }
        }
        Ok(spelled)
    }

    /// The line that an engine's error is about: the first with a cell that the message quotes, or with text that is
    /// longer than its column allows.
    pub fn line_of(&self, message: &str) -> Option<Span> {
        let is_at_fault = |position: usize, cell: &str| {
            let (_, data_type) = &self.stage.columns[position];
            if ValueType::parse(data_type) == Some(ValueType::Text) {
                let is_too_long = length_limit(data_type).is_some_and(|limit| cell.chars().count() > limit);
                return is_too_long && message.contains("too long");
            }
            let cell = cell.trim();
            message.contains(&format!("\"{cell}\"")) || message.contains(&format!("'{cell}'"))
        };
        self.rows().ok()?.find(is_at_fault)
    }
}

/// How the cells are given to a column of some type. `inferred` is `None` where the config states the type.
fn reading(inferred: Option<SeedType>, data_type: &str) -> Reading {
    let stored = ValueType::parse(data_type);
    if stored == Some(ValueType::Text) {
        return Reading::AsWritten;
    }

    // Some catalogs call an integer `NUMBER(38,0)`.
    let is_integer = stored == Some(ValueType::Integer);
    let has_no_scale = data_type.replace(' ', "").ends_with(",0)");
    match inferred {
        None | Some(SeedType::Text(_)) if is_integer => Reading::Whole,
        None | Some(SeedType::Text(_)) => Reading::AsWritten,
        Some(SeedType::Float) if is_integer || has_no_scale => Reading::Whole,
        Some(SeedType::Integer | SeedType::BigInteger | SeedType::HugeInteger | SeedType::Float) => Reading::Number,
        Some(SeedType::Boolean) => Reading::Boolean,
        Some(SeedType::Date) => Reading::Date,
        Some(SeedType::Timestamp) if stored == Some(ValueType::Datetime) => Reading::Datetime,
        Some(SeedType::Timestamp) => Reading::Instant,
    }
}

/// The number in a type such as `varchar(20)`.
fn length_limit(data_type: &str) -> Option<usize> {
    let (_, rest) = data_type.split_once('(')?;
    rest.split_once(')')?.0.trim().parse().ok()
}

/// Finds a column among a table's. An engine may have folded its name, or cut it at the limit of length.
fn position_of(dialect: Engine, column: &Column, stored: &[(Column, String)]) -> Option<usize> {
    let limit = dialect.traits().name_limit;
    let was_cut_to = |other: &Column| {
        let rest = column.0.strip_prefix(other.0.as_str()).unwrap_or_default();
        rest.chars()
            .next()
            .is_some_and(|next| other.0.len() + next.len_utf8() > limit)
    };

    let exact = stored.iter().position(|(other, _)| other == column);
    exact.or_else(|| {
        stored
            .iter()
            .position(|(other, _)| other.is(&column.0) || was_cut_to(other))
    })
}

/// A warning for each entry of `column_types` that names none of the file's columns.
fn unknown_columns(seed: &Seed, contents: &Contents) -> Vec<Diagnostic> {
    let names = || contents.columns.iter().map(|(name, _)| name.as_str());

    let mut warnings = Vec::new();
    for (column, stated) in &seed.column_types {
        if names().all(|name| name != column) {
            let message = format!("`column_types` names `{column}`, which {} lacks", seed.file.path);
            let warning = Diagnostic::warning(Rule::IGNORED_CONFIG, message).at(&stated.span);
            warnings.push(
                warning
                    .help("spell it as the file's header does")
                    .suggest(column, names()),
            );
        }
    }
    warnings
}
