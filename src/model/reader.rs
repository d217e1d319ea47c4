//! Typed access to one node's config. It does not leave this module's folder.

use std::sync::Arc;

use super::Outputs;
use crate::analysis;
use crate::data::Data;
use crate::diagnostic::{Diagnostic, Result, Rule, is_typo_of};
use crate::dialects::Engine;
use crate::project::{Config, Kind, NodeId, Project};
use crate::source::Span;
use crate::sql::{Column, Expression, TableName, TimeColumn, ValueType};
use crate::template::Templates;
use crate::window::Period;

#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    pub templates: &'a Arc<Templates>,
    pub project: &'a Project,
    pub id: NodeId,
    pub config: &'a Config,
    pub table: &'a TableName,
    /// The node's columns, once they are known.
    pub outputs: Option<&'a Outputs>,
}

impl<'a> Reader<'a> {
    pub fn new(templates: &'a Arc<Templates>, id: NodeId) -> Self {
        let parsed = templates.parsed(id);
        Self {
            templates,
            project: &templates.project,
            id,
            config: &parsed.config,
            table: &parsed.table,
            outputs: None,
        }
    }

    pub fn dialect(&self) -> Engine {
        self.project.dialect()
    }

    pub fn known(&self) -> Option<&[Column]> {
        self.outputs.map(|outputs| outputs.names.as_slice())
    }

    /// Where the first of some keys was set, or else the top of the model's file.
    pub fn span(&self, keys: &[&str]) -> Span {
        if let Some(written) = keys.iter().find_map(|key| self.config.get(key)) {
            return written.span.clone();
        }
        let node = self.project.node(self.id);
        // A seed's file may be large, and need not be text.
        if node.kind != Kind::Seed
            && let Ok(code) = node.code()
        {
            return code.part(0..0);
        }
        Span::detached(&node.path, "")
    }

    /// Where the model's strategy was chosen.
    pub fn strategy_span(&self) -> Span {
        if self.project.node(self.id).kind == Kind::Snapshot {
            return self.span(&["strategy"]);
        }
        self.span(&["incremental_strategy", "materialized"])
    }

    /// The value of a key that only some engines have, if this one applies it.
    pub fn applied(&self, key: &str) -> Option<&Data> {
        if self.dialect().traits().applies.contains(&key) {
            self.config.truthy(key)
        } else {
            None
        }
    }

    /// `incremental_predicates`, under either of its names.
    pub fn written_predicates(&self) -> Option<&Data> {
        self.config
            .truthy("predicates")
            .or_else(|| self.config.truthy("incremental_predicates"))
    }

    pub fn flag(&self, key: &str) -> Result<Option<bool>> {
        self.config.get(key).map(|data| data.expect_bool(key)).transpose()
    }

    pub fn count(&self, key: &str) -> Result<Option<u32>> {
        self.config.get(key).map(|data| data.expect_count(key)).transpose()
    }

    pub fn period(&self, key: &str) -> Result<Option<Period>> {
        self.config.truthy(key).map(|data| data.expect_period(key)).transpose()
    }

    pub fn text(&self, key: &str) -> Result<Option<String>> {
        let Some(written) = self.config.truthy(key) else {
            return Ok(None);
        };
        Ok(Some(written.expect_text(key)?.trim().to_owned()))
    }

    /// A column, an expression, or a list of them.
    pub fn expressions_in(&self, key: &str, written: &Data) -> Result<Vec<Expression>> {
        let mut expressions = Vec::new();
        for item in written.items() {
            let Some(text) = item.as_str().filter(|text| !text.trim().is_empty()) else {
                return Err(item.expected(key, "a column's name, or a list of names"));
            };
            expressions.extend(analysis::expressions(self.dialect(), text, self.known()));
        }
        Ok(expressions)
    }

    pub fn expressions(&self, key: &str) -> Result<Vec<Expression>> {
        match self.config.truthy(key) {
            Some(written) => self.expressions_in(key, written),
            None => Ok(Vec::new()),
        }
    }

    /// An error for a name that the model's SELECT certainly does not return.
    pub fn require_returned(&self, key: &str, expression: &Expression) -> Result<()> {
        let (Some(column), Some(outputs)) = (expression.as_column(), self.outputs) else {
            return Ok(());
        };
        if !outputs.are_current || outputs.names.contains(column) {
            return Ok(());
        }

        let missing = self.dialect().column(column);
        let returned: Vec<String> = outputs.names.iter().map(|name| self.dialect().column(name)).collect();
        Err(Diagnostic::error(
            Rule::INVALID_CONFIG,
            format!("`{key}` names `{missing}`, which the model does not return"),
        )
        .at(&self.span(&[key]))
        .help("add that column to the SELECT, or name one that is there")
        .suggest(&missing, returned.iter().map(String::as_str)))
    }

    /// A column's type, from the surest source that states one.
    pub fn type_of(&self, expression: &Expression) -> Option<ValueType> {
        let column = expression.as_column()?;
        self.partition_type(column)
            .or_else(|| self.outputs?.type_of(column))
            .or_else(|| self.catalogued_type(column))
            .or_else(|| self.declared_type(column))
    }

    fn partition_type(&self, column: &Column) -> Option<ValueType> {
        let partition = self.config.get("partition_by")?;
        if !column.is(&partition.text_of("field")?) {
            return None;
        }
        ValueType::parse(&partition.text_of("data_type")?)
    }

    fn catalogued_type(&self, column: &Column) -> Option<ValueType> {
        let listed = self
            .project
            .catalog_columns(self.id)?
            .iter()
            .find(|listed| column.is(&listed.name))?;
        ValueType::parse(listed.data_type.as_ref()?)
    }

    fn declared_type(&self, column: &Column) -> Option<ValueType> {
        let entries = self.project.node(self.id).declared_columns();
        let entry = entries
            .into_iter()
            .find(|entry| entry.text_of("name").is_some_and(|name| column.is(&name)))?;
        ValueType::parse(&entry.text_of("data_type")?)
    }

    /// The node's `event_time`, if it has one.
    pub fn event_time(&self) -> Result<Option<TimeColumn>> {
        let Some(written) = self.config.truthy("event_time") else {
            return Ok(None);
        };
        let name = written
            .as_str()
            .ok_or_else(|| written.expected("event_time", "a column's name"))?;

        let value = match self.expressions_in("event_time", written)?.as_slice() {
            _ if self.quotes_column(name) => Column::new(name).into(),
            [only] => only.clone(),
            _ => return Err(written.expected("event_time", "one column's name")),
        };
        let value_type = self.stated_time_type()?.or_else(|| self.type_of(&value));
        Ok(Some(TimeColumn { value, value_type }))
    }

    /// Whether the node's YAML asks for a column's name to be quoted, by itself or with all the others.
    fn quotes_column(&self, name: &str) -> bool {
        let node = self.project.node(self.id);
        let is_set = |flag: Option<&Data>| flag.is_some_and(|flag| !flag.is_falsy());

        let is_quoted = |entry: &Data| entry.text_of("name").as_deref() == Some(name) && is_set(entry.get("quote"));
        let quotes_all = |entry: &Data| is_set(entry.get("quoting").and_then(|quoting| quoting.get("column")));
        node.declared_columns().into_iter().any(is_quoted) || node.properties.iter().any(quotes_all)
    }

    fn stated_time_type(&self) -> Result<Option<ValueType>> {
        let Some(stated) = self.config.get("event_time_type") else {
            return Ok(None);
        };
        match stated.as_str().and_then(ValueType::parse) {
            Some(time @ (ValueType::Date | ValueType::Timestamp | ValueType::Datetime)) => Ok(Some(time)),
            Some(ValueType::Integer | ValueType::Text) | None => {
                Err(stated.expected("event_time_type", "date, datetime, timestamp or timestamptz"))
            }
        }
    }

    /// The error for a key that a microbatch model lacks. `example` is a value that it might have.
    pub fn missing_batch_key(&self, key: &str, example: &str) -> Diagnostic {
        let mut written = self.config.entries().map(|(written, _)| written.as_str());
        let help = match written.find(|written| is_typo_of(written, key)) {
            Some(misspelt) => format!("`{misspelt}` is set; did you mean `{key}`?"),
            None => format!("add {key}={example} to its config"),
        };
        Diagnostic::error(Rule::MISSING_CONFIG, format!("a microbatch model needs `{key}`"))
            .at(&self.strategy_span())
            .help(help)
    }
}
