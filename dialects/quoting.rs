//! The one way to spell a name, and the parts from which each engine spells a value.

use compact_str::CompactString;

use super::dialect::{Dialect, Engine};
use super::traits::Case;
use crate::sql::lexer::{Kind, Token, is_reserved};
use crate::sql::{Column, Expression, TableName};

/// A list is broken into lines of about this many bytes.
const LIST_WIDTH: usize = 84;

/// Text between two quotes, with each such quote inside it written twice.
pub(super) fn doubling(quote: char, text: &str) -> String {
    let mut quoted = String::with_capacity(text.len() + 2);
    quoted.push(quote);
    for piece in text.split_inclusive(quote) {
        quoted.push_str(piece);
        if piece.ends_with(quote) {
            quoted.push(quote);
        }
    }
    quoted.push(quote);
    quoted
}

/// A string literal in which a backslash escapes. Line breaks stay as they are.
pub(super) fn backslashed(text: &str) -> String {
    format!("'{}'", text.replace('\\', r"\\").replace('\'', r"\'"))
}

/// The same on one line.
pub(super) fn backslashed_line(text: &str) -> String {
    backslashed(text).replace('\n', r"\n")
}

/// Whether a name has only the characters that every engine takes without quotes.
fn is_plain(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

impl dyn Dialect {
    /// What the engine stores for a name that is written without quotes.
    pub fn folded(&self, name: &str) -> Column {
        Column(match self.traits().case {
            Case::Lower => CompactString::from(name).to_ascii_lowercase(),
            Case::Upper if name.is_ascii() => CompactString::from(name).to_ascii_uppercase(),
            Case::Upper => name.to_uppercase().into(),
            Case::Ignored => name.into(),
        })
    }

    /// Whether two names, as the engine stores them, are one column.
    pub fn is_same_column(&self, left: &Column, right: &Column) -> bool {
        left == right || (self.traits().case == Case::Ignored && left.is(&right.0))
    }

    /// A column's name, quoted only where it must be.
    pub fn column(&self, column: &Column) -> String {
        let name = &column.0;
        if !is_plain(name) || is_reserved(name) || self.folded(name) != *column {
            return self.quoted(name);
        }
        match self.traits().case {
            // The engine folds it back, and it stands out from the keywords.
            Case::Upper => column.lower_case(),
            Case::Lower | Case::Ignored => name.as_str().to_owned(),
        }
    }

    /// One part of a table's name. Where quoting is off, users write quotes and dots themselves.
    pub fn part(&self, name: &str, quoted: bool) -> String {
        if !quoted && (is_plain(name) || self.is_dotted_name(name)) {
            name.to_owned()
        } else {
            self.quoted(name)
        }
    }

    /// Whether text is one or more names, each bare or quoted, with dots between them.
    fn is_dotted_name(&self, text: &str) -> bool {
        let tokens: Vec<Token> = self.traits().syntax.tokens(text).collect();
        tokens.split(|token| token.is(".")).all(|part| match part {
            [name] => name.closed && matches!(name.kind, Kind::Word | Kind::QuotedName),
            _ => false,
        })
    }

    /// A table's schema, with its database.
    pub fn schema(&self, name: &TableName) -> Option<String> {
        let schema = self.part(name.schema.as_ref()?, name.quoting.schema);
        Some(match &name.database {
            Some(database) => format!("{}.{schema}", self.part(database, name.quoting.database)),
            None => schema,
        })
    }

    pub fn table(&self, name: &TableName) -> String {
        let identifier = self.part(&name.identifier, name.quoting.identifier);
        match self.schema(name) {
            Some(schema) => format!("{schema}.{identifier}"),
            None => identifier,
        }
    }

    /// A column under a table's alias, or bare if the alias is empty.
    fn qualified(&self, column: &Column, alias: &str) -> String {
        if alias.is_empty() {
            self.column(column)
        } else {
            format!("{alias}.{}", self.column(column))
        }
    }

    /// An expression as it would stand alone, with its columns under an alias, or bare if the alias is empty.
    pub(super) fn unbracketed(&self, expression: &Expression, alias: &str) -> String {
        let mut text = String::new();
        for (before, column) in &expression.pieces {
            text += before;
            text += &self.qualified(column, alias);
        }
        text + &expression.tail
    }

    /// An expression as an operand: in brackets, unless it is one column.
    pub fn value(&self, expression: &Expression, alias: &str) -> String {
        let text = self.unbracketed(expression, alias);
        if expression.as_column().is_some() {
            text
        } else {
            format!("({text})")
        }
    }

    /// Expressions with commas between them.
    pub(super) fn values<'a>(&self, expressions: impl IntoIterator<Item = &'a Expression>) -> String {
        let texts: Vec<String> = expressions
            .into_iter()
            .map(|expression| self.unbracketed(expression, ""))
            .collect();
        texts.join(", ")
    }

    /// Columns with commas between them, on as many lines as they need.
    pub(super) fn columns(&self, columns: &[Column], alias: &str) -> String {
        wrapped(columns.iter().map(|column| self.qualified(column, alias)))
    }
}

/// A list with commas, broken into indented lines where it is long.
pub(super) fn wrapped(items: impl IntoIterator<Item = String>) -> String {
    let mut list = String::new();
    let mut line_width = 0;
    for item in items {
        if !list.is_empty() {
            if line_width + item.len() <= LIST_WIDTH {
                list.push_str(", ");
                line_width += 2;
            } else {
                list.push_str(",\n    ");
                line_width = 0;
            }
        }
        line_width += item.len();
        list.push_str(&item);
    }
    list
}

/// Indents SQL of mbc's own. A line break inside a string or a quoted name is left alone.
pub(super) fn indented(engine: Engine, sql: &str, levels: usize) -> String {
    let line_break = format!("\n{}", "    ".repeat(levels));
    let mut text = String::new();
    let mut copied = 0;
    for token in engine.traits().syntax.tokens(sql) {
        text.push_str(&sql[copied..token.start].replace('\n', &line_break));
        text.push_str(token.text);
        copied = token.end();
    }
    text
}
