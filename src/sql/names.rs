//! Names of tables and columns, held unquoted. A dialect spells them.

use compact_str::CompactString;

/// Whether each part of a table's name is quoted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quoting {
    pub database: bool,
    pub schema: bool,
    pub identifier: bool,
}

impl Quoting {
    pub const fn all(quoted: bool) -> Self {
        Self {
            database: quoted,
            schema: quoted,
            identifier: quoted,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableName {
    pub database: Option<String>,
    pub schema: Option<String>,
    pub identifier: String,
    pub quoting: Quoting,
}

impl TableName {
    /// A name in the same schema, cut to a length limit without colliding with another's.
    pub fn with_suffix(&self, suffix: &str, limit: usize) -> Self {
        let stem = self.identifier.trim_matches(['"', '`']);
        let mut identifier = format!("{stem}{suffix}");
        if identifier.len() > limit {
            // A digest of the whole name takes the place of its end.
            let digest = format!("{:x}", md5::compute(stem));
            let ending = format!("_{}{suffix}", &digest[..8]);
            let mut kept = stem.to_owned();
            while !kept.is_empty() && kept.len() + ending.len() > limit {
                kept.pop();
            }
            identifier = kept + &ending;
        }
        Self {
            identifier,
            ..self.clone()
        }
    }

    /// Whether mbc made this table for its own use.
    pub fn is_scratch(&self) -> bool {
        self.identifier.contains("__mbc_")
    }

    /// Whether this is a scratch table that is never published, as a shadow is.
    pub fn is_disposable(&self) -> bool {
        self.is_scratch() && !self.identifier.ends_with("__mbc_shadow")
    }

    /// The name as schema and table, for an engine whose statements cannot leave their database.
    pub fn without_database(&self) -> Self {
        Self {
            database: None,
            ..self.clone()
        }
    }

    pub fn unqualified(&self) -> Self {
        Self {
            database: None,
            schema: None,
            ..self.clone()
        }
    }
}

/// A column's name as the engine stores it, after any folding of case. Analysis copies names all the time, so a short
/// one is kept in place and not on the heap.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Column(pub CompactString);

/// A name in lower case, which needs no allocation if it is short.
pub fn lowered(name: &str) -> CompactString {
    if name.is_ascii() {
        CompactString::new(name).to_ascii_lowercase()
    } else {
        name.to_lowercase().into()
    }
}

impl Column {
    pub fn new(name: impl AsRef<str>) -> Self {
        Self(CompactString::new(name))
    }

    /// The name by which lint knows it, whatever the engine's rule for case.
    pub fn lower_case(&self) -> String {
        lowered(&self.0).into()
    }

    /// Whether it has a name, in any case.
    pub fn is(&self, name: &str) -> bool {
        self.0.eq_ignore_ascii_case(name)
    }
}

/// A view that the engine has tied to a table, so that the table cannot be dropped, nor a column that the view reads
/// be dropped or given another type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BoundView {
    /// As the catalog stores it, like `name`.
    pub schema: String,
    pub name: String,
    /// The table's columns that the view depends on. `SELECT count(*)` depends on none.
    pub columns_read: Vec<Column>,
}

/// A user's SQL expression over one table's columns, which can be spelled against any alias.
#[derive(Clone, Debug, PartialEq)]
pub struct Expression {
    /// Each column, after the text that precedes it.
    pub pieces: Vec<(String, Column)>,
    /// The text after the last column.
    pub tail: String,
}

impl Expression {
    /// The column, if the expression is nothing more.
    pub fn as_column(&self) -> Option<&Column> {
        match self.pieces.as_slice() {
            [(before, column)] if before.is_empty() && self.tail.is_empty() => Some(column),
            _ => None,
        }
    }

    pub fn columns(&self) -> impl Iterator<Item = &Column> {
        self.pieces.iter().map(|(_, column)| column)
    }

    /// Whether the text around the columns holds a word.
    pub fn mentions(&self, word: &str) -> bool {
        self.pieces
            .iter()
            .map(|(text, _)| text)
            .chain([&self.tail])
            .any(|text| text.contains(word))
    }
}

impl From<Column> for Expression {
    fn from(column: Column) -> Self {
        Self {
            pieces: vec![(String::new(), column)],
            tail: String::new(),
        }
    }
}
