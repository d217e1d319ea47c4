//! The facts about an engine that only a run needs, and the small statements that a run sends by itself.

use super::dialect::Dialect;
use super::errors::Sign;
use super::standard;
use crate::sql::lexer::Token;
use crate::sql::{Column, Layout, RelationKind, TableName, TimeColumn};

pub struct Live {
    pub views: ViewBinding,
    pub locking: Locking,
    /// The most batches of one table that gain from running together.
    pub writers: usize,
    /// A query in the middle of a load sees what other connections have committed since the load began.
    pub sees_later_commits: bool,
    /// A batch's statements must be sent as one script.
    pub needs_scripts: bool,
    /// A session remembers the files of each table that it has read, and misses what other sessions write.
    pub caches_files: bool,
    pub retyping: Retyping,

    /// The widest type for text.
    pub text_type: &'static str,
    /// The floating-point types of each size, in lower case, as the catalog spells them.
    pub float32_types: &'static [&'static str],
    pub float64_types: &'static [&'static str],
    pub groupable_types: Groupable,
    /// A statement that keeps the engine from compiling the query sent with it to machine code.
    pub without_jit: Option<&'static str>,
    /// Aggregates over a table `mbc_row` whose values change whenever its rows do, whatever its columns are named.
    pub fingerprint: Option<&'static str>,
    /// A query for the lower-case names of the functions whose result may change while their arguments do not.
    pub unsteady_functions: Option<&'static str>,

    /// Asks for a connection's time zone. `None` where every connection starts in UTC.
    pub session_zone: Option<SettingQuery>,

    /// The errors that may pass on another try.
    pub transient: &'static [Sign],
    /// The errors which say that the session is over.
    pub lost: &'static [Sign],
    /// How the error that an assertion raises is told from other errors of the same statement.
    pub raised: &'static [Sign],
    /// The errors with which it refuses to replace a view by one with other columns.
    pub view_misfit: &'static [Sign],
    /// The errors with which a look-up says that nothing is there.
    pub absent: &'static [Sign],
    /// Parts of the messages with which it says that this user, or this edition, may not list policies.
    pub forbidden: &'static [&'static str],
}

/// A query for one of a connection's settings.
#[derive(Clone, Copy)]
pub struct SettingQuery {
    pub sql: &'static str,
    /// The position of the value in the query's row.
    pub column: usize,
}

/// The types whose values can be grouped and sorted, by their names in lower case.
#[derive(Clone, Copy)]
pub enum Groupable {
    /// Every type whose name starts with none of these.
    AllBut(&'static [&'static str]),
    /// These, with any length or precision. Where users make types of their own, a name tells nothing of any other.
    Only(&'static [&'static str]),
}

impl Groupable {
    pub fn includes(self, data_type: &str) -> bool {
        let data_type = data_type.to_lowercase();
        match self {
            Self::AllBut(starts) => !starts.iter().any(|start| data_type.starts_with(start)),
            Self::Only(names) => {
                let first_word = data_type.split([' ', '(', '[']).next().unwrap_or_default();
                names.contains(&first_word)
            }
        }
    }
}

/// How a view is tied to the relations that it reads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ViewBinding {
    /// It looks their names up whenever it is read, so it blocks no change to them.
    ByName,
    /// It is bound to them, and mbc moves it to the new table when it replaces one.
    Movable,
    /// It is bound to them, and must be dropped before one of them can be replaced.
    Fixed,
}

/// How two runs of one model are kept apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Locking {
    /// By the engine's own locks, which end with their connection.
    Advisory,
    /// Only one process can have the database open.
    Process,
    /// By rows of `mbc_locks`, which expire.
    Leases,
}

/// How an engine changes a column's type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Retyping {
    /// In place, to any type that the values can be cast to.
    WithCast,
    /// In place, where the table's format allows the change.
    IfAllowed,
    /// Through a new column. In place it can only lengthen text.
    ByCopy,
}

impl dyn Dialect {
    /// Whether some statements may change a setting of their session, or make something that only it can see.
    /// Only those that plainly do neither are trusted: a SELECT may call any function.
    pub fn may_change_session(&self, sql: &str) -> bool {
        const ON_DATA: [&str; 12] = [
            "insert", "update", "delete", "merge", "truncate", "create", "drop", "grant", "revoke", "comment",
            "analyze", "vacuum",
        ];
        const TEMPORARY: [&str; 3] = ["temp", "temporary", "pg_temp"];

        let tokens: Vec<Token> = self.traits().syntax.code(sql).collect();
        let is_one_of = |token: &Token, words: &[&str]| words.iter().any(|word| token.is(word));
        let mut first_words = tokens.split(|token| token.is(";")).filter_map(<[Token]>::first);
        first_words.any(|word| !is_one_of(word, &ON_DATA)) || tokens.iter().any(|token| is_one_of(token, &TEMPORARY))
    }

    /// Whether a query may change a setting of its session as it runs, by the function that there is for that.
    pub fn calls_setter(&self, sql: &str) -> bool {
        const SETTER: &[u8] = b"set_config";
        sql.as_bytes()
            .windows(SETTER.len())
            .any(|word| word.eq_ignore_ascii_case(SETTER))
    }

    pub fn rollback(&self) -> &'static str {
        "ROLLBACK"
    }

    pub fn drop_if_exists(&self, name: &TableName, kind: RelationKind) -> String {
        format!("DROP {} IF EXISTS {}", standard::keyword(kind), self.table(name))
    }

    /// A query that returns a row unless the table is empty.
    pub fn any_row(&self, table: &TableName, layout: &Layout) -> String {
        let name = self.table(table);
        match (self.scan_permit(layout, ""), self.recorded_state(table)) {
            // The permit names a column, and LIMIT does not cut the bill for reading it.
            (Some(_), Some(recorded)) => recorded,
            (Some(permit), None) => format!("SELECT 1 FROM {name} WHERE {permit} LIMIT 1"),
            (None, _) => format!("SELECT 1 FROM {name} LIMIT 1"),
        }
    }

    /// A query for the number of a table's rows.
    pub fn count_all(&self, table: &TableName, layout: &Layout) -> String {
        let table = self.table(table);
        match self.scan_permit(layout, "") {
            Some(permit) => format!("SELECT count(*) FROM {table} WHERE {permit}"),
            None => format!("SELECT count(*) FROM {table}"),
        }
    }

    /// A query for the number of rows that have no event time.
    pub fn count_timeless(&self, table: &str, time: &TimeColumn) -> String {
        format!(
            "SELECT count(*) FROM {table} WHERE {} IS NULL",
            self.value(&time.value, "")
        )
    }

    /// A query whose result changes whenever a table's rows do. `None` where the engine has no way.
    pub fn fingerprint(&self, table: &TableName) -> Option<String> {
        self.recorded_state(table)
            .or_else(|| self.input_digest(&self.table(table), None))
    }

    /// A query with the columns of another, and none of its rows.
    pub fn no_rows(&self, query: &str) -> String {
        format!("{} LIMIT 0", self.all_of(query))
    }

    /// A subquery, in brackets, with the columns of a relation and none of its rows.
    pub fn emptied(&self, relation: &str) -> String {
        format!("(SELECT * FROM {relation} WHERE FALSE LIMIT 0)")
    }

    /// The column that holds another's values while its type is changed.
    pub fn stand_in(&self, column: &Column) -> Column {
        Column::new(format!("{}{}", column.0, self.folded("__mbc_new").0))
    }
}
