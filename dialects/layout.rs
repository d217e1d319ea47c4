//! The view of a model's config through which an engine reads the keys that shape its tables.

use super::dialect::Engine;
use crate::data::Data;
use crate::diagnostic::{Diagnostic, Findings, Result, Rule};
use crate::sql::{Column, Expression, Index, RelationKind};

/// One model's config. A `get` that fails says where the value was written.
pub trait ModelConfig {
    fn get(&self, key: &str) -> Option<&Data>;

    /// The entries under `columns` in the model's YAML.
    fn columns(&self) -> Vec<&Data>;

    /// Reads a column, an expression, or a list of them. `key` is for the error.
    fn expressions_in(&self, key: &str, data: &Data) -> Result<Vec<Expression>>;

    /// The format of the tables in the model's database, if a connection has told it.
    fn catalog_format(&self) -> Option<&str>;
}

/// Reads keys one by one. A key with a bad value is recorded as a finding and then counts as unset, so that one
/// compilation reports them all.
pub struct LayoutKeys<'a> {
    config: &'a dyn ModelConfig,
    /// What the model builds. `None` for an ephemeral one.
    pub(super) kind: Option<RelationKind>,
    findings: &'a mut Findings,
}

/// What a relation would lack if mbc passed over a key that it does not apply.
#[derive(Clone, Copy)]
pub(super) enum Loss {
    Protection,
    /// Where or in which format a table is stored. A view has neither.
    Storage,
    /// The right of a view to read other tables.
    ViewAccess,
    Constraints,
}

impl<'a> LayoutKeys<'a> {
    pub fn new(config: &'a dyn ModelConfig, kind: Option<RelationKind>, findings: &'a mut Findings) -> Self {
        Self { config, kind, findings }
    }

    /// Refuses a key, unless it has one of the values that ask for what mbc does anyway.
    pub(super) fn refuse(&mut self, key: &str, usual_values: &[&str], loss: Loss) {
        let is_usual = |text: &str| usual_values.iter().any(|usual| usual.eq_ignore_ascii_case(text.trim()));
        if let Some(data) = self.config.get(key)
            && !data.as_str().is_some_and(is_usual)
        {
            self.refuse_value(key, data, loss);
        }
    }

    /// Refuses a key in the entry of any column.
    pub(super) fn refuse_on_columns(&mut self, key: &str, loss: Loss) {
        let config = self.config;
        for column in config.columns() {
            if let Some(data) = column_setting(column, key) {
                self.refuse_value(key, data, loss);
            }
        }
    }

    fn refuse_value(&mut self, key: &str, data: &Data, loss: Loss) {
        let consequence = match (loss, self.kind) {
            _ if data.is_falsy() => return,
            (Loss::Protection, Some(_)) => "its rows would be readable without that protection",
            (Loss::Storage, Some(RelationKind::Table)) => "the table would be stored in another format or place",
            (Loss::Constraints, Some(RelationKind::Table)) => "the table would lack its constraints",
            (Loss::ViewAccess, Some(RelationKind::View)) => "the view would not be authorized to read its tables",
            _ => return,
        };
        let message = format!("mbc does not apply `{key}`, and {consequence}");
        let help = "build this model with dbt, and leave it out here with --exclude; \
                    or remove the key, and set the same in a post-hook or outside the project";
        let error = Diagnostic::error(Rule::UNSUPPORTED_CONFIG, message);
        self.findings.push(error.at(&data.span).help(help));
    }

    /// For each column whose entry has a mapping under a key, its name and the mapping's keys and values.
    pub(super) fn column_pairs(&mut self, key: &str) -> Vec<(Column, Vec<(String, String)>)> {
        let config = self.config;
        let mut columns = Vec::new();
        for column in config.columns() {
            if let (Some(name), Some(data)) = (column.text_of("name"), column_setting(column, key))
                && !data.is_falsy()
                && let Some(pairs) = self.findings.keep(pairs(key, data))
            {
                columns.push((Column::new(name), pairs));
            }
        }
        columns
    }

    pub(super) fn read<T>(&mut self, key: &str, parse: impl FnOnce(&Data, &dyn ModelConfig) -> Result<T>) -> Option<T> {
        let data = self.config.get(key)?;
        self.findings.keep(parse(data, self.config))
    }

    pub(super) fn catalog_format(&self) -> Option<String> {
        self.config.catalog_format().map(str::to_owned)
    }

    pub(super) fn flag(&mut self, key: &str) -> Option<bool> {
        self.read(key, |data, _| data.expect_bool(key))
    }

    pub(super) fn count(&mut self, key: &str) -> Option<u32> {
        self.read(key, |data, _| data.expect_count(key))
    }

    /// Empty text counts as unset, as it does in dbt.
    pub(super) fn text(&mut self, key: &str) -> Option<String> {
        if self.config.get(key)?.is_falsy() {
            return None;
        }
        self.read(key, |data, _| Ok(data.expect_text(key)?.trim().to_owned()))
    }

    pub(super) fn expressions(&mut self, key: &str) -> Vec<Expression> {
        self.read(key, |data, config| expressions(config, key, data))
            .unwrap_or_default()
    }

    /// A mapping's keys and values, as text.
    pub(super) fn pairs(&mut self, key: &str) -> Vec<(String, String)> {
        self.read(key, |data, _| pairs(key, data)).unwrap_or_default()
    }

    /// dbt's `indexes`, which is a list of mappings with `columns`, `unique` and `type`.
    pub(super) fn indexes(&mut self, engine: Engine) -> Vec<Index> {
        let indexes = self.read("indexes", |data, config| {
            data.items().iter().map(|entry| index(engine, config, entry)).collect()
        });
        indexes.unwrap_or_default()
    }
}

/// A key of a column's entry, which may also stand under the entry's `config`.
fn column_setting<'a>(column: &'a Data, key: &str) -> Option<&'a Data> {
    column.get(key).or_else(|| column.get("config")?.get(key))
}

fn pairs(key: &str, data: &Data) -> Result<Vec<(String, String)>> {
    let entries = data.as_map().ok_or_else(|| data.expected(key, "a mapping"))?;
    let pair = |(name, value): (&String, &Data)| (name.clone(), value.to_text().unwrap_or_default());
    Ok(entries.iter().map(pair).collect())
}

/// The expressions in a value, of which one that Python takes for false has none.
pub(super) fn expressions(config: &dyn ModelConfig, key: &str, data: &Data) -> Result<Vec<Expression>> {
    if data.is_falsy() {
        return Ok(Vec::new());
    }
    config.expressions_in(key, data)
}

fn index(engine: Engine, config: &dyn ModelConfig, entry: &Data) -> Result<Index> {
    let Some(columns) = entry.get("columns").filter(|columns| !columns.is_falsy()) else {
        return Err(entry.expected("indexes", "a list of mappings such as {'columns': ['id']}"));
    };
    let columns = config.expressions_in("columns", columns)?;
    let unique = match entry.get("unique") {
        Some(flag) => flag.expect_bool("unique")?,
        None => false,
    };

    Ok(Index {
        columns,
        unique,
        method: entry.text_of("type").map(|method| engine.folded(&method)),
    })
}

/// Whether any of the keys by which a table is ordered holds a column.
pub(super) fn is_ordered_by<'a>(keys: impl IntoIterator<Item = &'a Expression>, column: &Column) -> bool {
    keys.into_iter()
        .flat_map(Expression::columns)
        .any(|key| key.is(&column.0))
}
