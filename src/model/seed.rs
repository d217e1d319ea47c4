//! The config of a seed.

use indexmap::IndexMap;

use super::{FullRefresh, Materialization, Model, Reader};
use crate::diagnostic::{Findings, Result};
use crate::dialects::Engine;
use crate::seed::SeedFile;
use crate::source::Span;
use crate::sql::Column;
use crate::template::KnownColumn;

pub struct Seed {
    /// What it shares with a model, such as its hooks and its grants.
    pub model: Model,
    pub file: SeedFile,
    quotes_columns: bool,
    /// The types that `column_types` gives, by the names in the file's header.
    pub column_types: IndexMap<String, StatedType>,
}

pub struct StatedType {
    pub name: String,
    pub span: Span,
}

impl Seed {
    pub(super) fn read(reader: &Reader, findings: &mut Findings) -> Self {
        let facts = &reader.dialect().traits().seeds;
        let node = reader.project.node(reader.id);

        let mut model = Model::read(reader, Materialization::Seed, findings);
        model.header = None;
        model.full_refresh = FullRefresh::read(reader, findings);
        if !facts.keeps_table {
            model.full_refresh = FullRefresh::Always;
        }

        let quotes_columns = findings.keep(reader.flag("quote_columns")).flatten();
        Self {
            model,
            file: SeedFile {
                location: node.location.clone(),
                path: node.path.clone(),
                delimiter: findings.keep(delimiter(reader)).unwrap_or(b','),
            },
            quotes_columns: quotes_columns.unwrap_or(facts.quotes_columns),
            column_types: findings.keep(column_types(reader)).unwrap_or_default(),
        }
    }

    /// The column that a name in the file's header makes.
    pub fn column(&self, dialect: Engine, name: &str) -> Column {
        if self.quotes_columns {
            return Column::new(name);
        }

        // dbt then writes the name as it is, so the header may bring quotes of its own.
        let quote = dialect.traits().quote;
        let name = name.trim();
        match name.strip_prefix(quote).and_then(|rest| rest.strip_suffix(quote)) {
            Some(quoted) => Column::new(quoted),
            None => dialect.folded(name),
        }
    }

    /// The columns that the file's header names.
    pub(super) fn columns(&self, dialect: Engine) -> Option<Vec<KnownColumn>> {
        let column = |name: String| KnownColumn {
            name: self.column(dialect, &name),
            data_type: self.column_types.get(&name).map(|stated| stated.name.clone()),
        };
        Some(self.file.header().ok()?.into_iter().map(column).collect())
    }
}

fn delimiter(reader: &Reader) -> Result<u8> {
    let Some(written) = reader.config.get("delimiter") else {
        return Ok(b',');
    };
    match written.as_str().map(str::as_bytes) {
        Some(&[mark]) if !b"\"\r\n".contains(&mark) => Ok(mark),
        Some(_) | None => Err(written.expected("delimiter", "one ASCII character, such as ';' or \"\\t\"")),
    }
}

fn column_types(reader: &Reader) -> Result<IndexMap<String, StatedType>> {
    let mut types = IndexMap::new();
    let Some(written) = reader.config.truthy("column_types") else {
        return Ok(types);
    };
    let Some(entries) = written.as_map() else {
        return Err(written.expected("column_types", "a mapping from columns to their types"));
    };

    for (column, data_type) in entries {
        let Some(name) = data_type.as_str().map(str::trim).filter(|name| !name.is_empty()) else {
            return Err(data_type.expected(column, "the name of a type"));
        };
        let stated = StatedType {
            name: name.to_owned(),
            span: data_type.span.clone(),
        };
        types.insert(column.clone(), stated);
    }
    Ok(types)
}
