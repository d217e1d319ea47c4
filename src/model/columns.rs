//! What is known offline of a table's columns.

use super::{Reader, contract};
use crate::data::Data;
use crate::dialects::Engine;
use crate::sql::{Column, ValueType};
use crate::template::KnownColumn;

/// The columns of a query or a table, in order.
#[derive(Clone)]
pub struct Outputs {
    pub names: Vec<Column>,
    types: Vec<Option<ValueType>>,
    /// They were read from the SELECT and its upstream SELECTs, and not from a record that may be old.
    pub are_current: bool,
}

impl Outputs {
    /// Columns that were worked out from SQL alone.
    pub fn inferred(columns: Vec<(Column, Option<ValueType>)>) -> Self {
        let (names, types) = columns.into_iter().unzip();
        Self {
            names,
            types,
            are_current: true,
        }
    }

    /// Columns that rest on a record: a contract, a catalog, or a table as an earlier run left it.
    pub fn recorded(columns: Vec<(Column, Option<ValueType>)>) -> Self {
        Self {
            are_current: false,
            ..Self::inferred(columns)
        }
    }

    /// Columns as an engine reports them, each with its type's name.
    pub fn reported(columns: &[(Column, String)]) -> Self {
        Self::recorded(
            columns
                .iter()
                .map(|(name, data_type)| (name.clone(), ValueType::parse(data_type)))
                .collect(),
        )
    }

    pub fn listed(columns: Vec<KnownColumn>) -> Self {
        let typed = |known: KnownColumn| (known.name, known.data_type.as_deref().and_then(ValueType::parse));
        Self::recorded(columns.into_iter().map(typed).collect())
    }

    pub fn pairs(&self) -> Vec<(Column, Option<ValueType>)> {
        self.names.iter().cloned().zip(self.types.iter().copied()).collect()
    }

    pub fn type_of(&self, column: &Column) -> Option<ValueType> {
        let position = self.names.iter().position(|name| name.is(&column.0))?;
        self.types[position]
    }
}

/// The columns in the node's YAML, if a contract or `trust_yaml_columns` vouches that the list is complete.
pub(super) fn declared(reader: &Reader) -> Option<Vec<KnownColumn>> {
    let is_complete = contract::is_enforced(reader) || reader.project.settings.trust_yaml_columns;
    if !is_complete {
        return None;
    }

    let entries = reader.project.node(reader.id).declared_columns();
    let columns: Vec<_> = entries
        .into_iter()
        .filter_map(|entry| declared_column(reader.dialect(), entry))
        .collect();
    if columns.is_empty() { None } else { Some(columns) }
}

fn declared_column(dialect: Engine, entry: &Data) -> Option<KnownColumn> {
    let name = entry.text_of("name")?;
    // `address.city` is a field of a struct, and no column.
    if name.contains('.') {
        return None;
    }

    Some(KnownColumn {
        name: declared_name(dialect, &name, Some(entry)),
        data_type: entry.text_of("data_type"),
    })
}

/// A name in YAML, as the engine stores it. `entry` is the column's, which may ask for quotes.
pub(super) fn declared_name(dialect: Engine, name: &str, entry: Option<&Data>) -> Column {
    let quote = entry.and_then(|entry| entry.get("quote"));
    if quote.is_some_and(|flag| !flag.is_falsy()) || name.starts_with(['"', '`']) {
        Column::new(name.trim_matches(['"', '`']))
    } else {
        dialect.folded(name)
    }
}

/// The columns that dbt's `catalog.json` lists.
pub(super) fn catalogued(reader: &Reader) -> Option<Vec<KnownColumn>> {
    let listed = reader.project.catalog_columns(reader.id)?.iter();
    Some(
        listed
            .map(|column| KnownColumn {
                name: Column::new(&column.name),
                data_type: column.data_type.clone(),
            })
            .collect(),
    )
}
