//! What must change in a table, and which views must give way, for a query's columns to fit it.

use super::Plan;
use crate::dialects::{Detour, Engine, Retyping, ViewBinding};
use crate::model::{Materialization, Mode, OnSchemaChange, Strategy};
use crate::sql::{Column, ColumnChange, Conversion, Expression, TableName, ValueType};

/// Columns in order, each with its type as the engine names it.
type Columns = Vec<(Column, String)>;

/// What the engine says of a relation and of the query that is about to be written to it.
#[derive(Default)]
pub struct Shape {
    pub stored: Columns,
    pub queried: Columns,
    /// The columns of an enforced contract. The table takes their types, and not the query's.
    pub declared: Option<Columns>,
    pub dependents: Vec<Dependent>,
}

/// A view that is bound to the model's relation, and so blocks changes to the columns that it reads.
pub struct Dependent {
    pub columns_read: Vec<Column>,
    /// This view and all the views over it, the outermost first. `None` unless this run builds each of them later.
    pub droppable: Option<Vec<TableName>>,
}

/// The changes that a load needs, grouped by how much harm they would do if the load then failed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Alterations {
    /// Changes that lose nothing: longer text columns, and the end of a change of type that was cut off.
    pub harmless: Vec<ColumnChange>,
    /// New columns and new types, which the checks of the new rows may need.
    pub required: Vec<ColumnChange>,
    /// Dropped columns, which wait until the last moment before the rows are written.
    pub removals: Vec<ColumnChange>,
    /// The views to drop, in order. The run builds each of them later.
    pub blocking_views: Vec<TableName>,
    /// The views that the run builds later, and that are dropped only if they do not fit a new table.
    pub expendable_views: Vec<TableName>,
    /// The tables with a contract that the run builds anew later, and that may have foreign keys to this one.
    pub rebuilt_children: Vec<TableName>,
    /// The engine cannot replace the old table in one step, so the new one is built beside it and it is then dropped.
    pub drops_table: bool,
    pub indexes: Detour,
    pub foreign_keys: Detour,
    /// `Some` if the rows give way to the table, which keeps its types.
    pub conversion: Option<Conversion>,
    /// The query's type for the event time, if the conversion changes it.
    pub queried_time_type: Option<ValueType>,
    /// The table's columns once these changes are made, if an engine has been asked and changes types in place.
    pub stored_order: Option<Vec<Column>>,
}

impl Alterations {
    pub fn changes_columns(&self) -> bool {
        !self.harmless.is_empty() || !self.required.is_empty() || !self.removals.is_empty()
    }

    pub fn dropped_columns(&self) -> Vec<&Column> {
        let mut dropped = Vec::new();
        for change in &self.removals {
            if let ColumnChange::Drop { column } = change {
                dropped.push(column);
            }
        }
        dropped
    }

    pub fn added_columns(&self) -> Vec<Column> {
        let mut added = Vec::new();
        for change in &self.required {
            if let ColumnChange::Add { column, .. } = change {
                added.push(column.clone());
            }
        }
        added
    }

    pub fn retypes(&self) -> bool {
        self.required
            .iter()
            .any(|change| matches!(change, ColumnChange::Retype { .. }))
    }
}

/// How a query's columns differ from the table's, where `on_schema_change` does not allow it.
#[derive(Debug, Default, PartialEq)]
pub struct ColumnsDiffer {
    pub added: Vec<Column>,
    pub removed: Vec<Column>,
    pub retyped: Vec<Column>,
}

/// The same difference with the query's types.
struct Difference {
    added: Columns,
    removed: Columns,
    retyped: Columns,
    lengthened: Columns,
}

fn type_of<'a>(dialect: Engine, columns: &'a Columns, name: &Column) -> Option<&'a str> {
    let (_, data_type) = columns.iter().find(|(other, _)| dialect.is_same_column(name, other))?;
    Some(data_type)
}

fn names(columns: &Columns) -> Vec<Column> {
    columns.iter().map(|(name, _)| name.clone()).collect()
}

fn is_text(data_type: &str) -> bool {
    ValueType::parse(data_type) == Some(ValueType::Text)
}

/// The most characters that a type holds, if it is text with a limit.
fn text_limit(data_type: &str) -> Option<u64> {
    let name = data_type.to_lowercase();
    let length = name
        .strip_prefix("varchar(")
        .or_else(|| name.strip_prefix("character varying("))?;
    length.strip_suffix(')')?.parse().ok()
}

fn is_longer_text(dialect: Engine, old: &str, new: &str) -> bool {
    match (text_limit(old), text_limit(new)) {
        (Some(old), Some(new)) => new > old,
        // Only an engine that changes types freely can take a limit off in place.
        (Some(_), None) => is_text(new) && dialect.live().retyping == Retyping::WithCast,
        (None, _) => false,
    }
}

/// Whether a value is either stored unchanged or refused.
fn is_stored_as_it_is(stored: &str, queried: &str) -> bool {
    let is_integer = |data_type| ValueType::parse(data_type) == Some(ValueType::Integer);
    let name = stored.to_lowercase();
    let is_padded = name.starts_with("char(") || name.starts_with("character(");

    stored == queried
        || (is_integer(stored) && is_integer(queried))
        || (is_text(stored) && is_text(queried) && !is_padded)
}

impl Difference {
    fn between(dialect: Engine, stored: &Columns, queried: &Columns) -> Self {
        let mut difference = Self {
            added: Vec::new(),
            removed: stored.clone(),
            retyped: Vec::new(),
            lengthened: Vec::new(),
        };
        difference
            .removed
            .retain(|(name, _)| type_of(dialect, queried, name).is_none());

        for column in queried {
            let (name, new) = column;
            match type_of(dialect, stored, name) {
                None => difference.added.push(column.clone()),
                Some(old) if is_longer_text(dialect, old, new) => difference.lengthened.push(column.clone()),
                Some(old) if old == new || (is_text(old) && is_text(new)) => {}
                Some(_) => difference.retyped.push(column.clone()),
            }
        }
        difference
    }

    fn check(&self, policy: OnSchemaChange) -> Result<(), ColumnsDiffer> {
        let refused = match policy {
            OnSchemaChange::Fail => ColumnsDiffer {
                added: names(&self.added),
                removed: names(&self.removed),
                retyped: names(&self.retyped),
            },
            OnSchemaChange::Ignore => ColumnsDiffer {
                removed: names(&self.removed),
                ..ColumnsDiffer::default()
            },
            OnSchemaChange::AppendNewColumns | OnSchemaChange::SyncAllColumns => return Ok(()),
        };
        if refused == ColumnsDiffer::default() {
            Ok(())
        } else {
            Err(refused)
        }
    }
}

/// Finishes or undoes a change of type that went through a copy of the column, and was cut off.
/// `stored` becomes what the table will then hold.
fn repair(dialect: Engine, stored: &mut Columns) -> Option<ColumnChange> {
    let suffix = dialect.stand_in(&Column::new("")).0;
    let position = stored.iter().position(|(name, _)| name.0.ends_with(suffix.as_str()))?;
    let copy = stored[position].0.clone();
    let original = Column::new(copy.0.strip_suffix(suffix.as_str())?);

    if stored.iter().any(|(name, _)| *name == original) {
        stored.remove(position);
        Some(ColumnChange::Drop { column: copy })
    } else {
        stored[position].0 = original.clone();
        Some(ColumnChange::Rename {
            from: copy,
            to: original,
        })
    }
}

/// The views to drop so that none of those that `blocks` picks is left. If one of them is not this run's to drop,
/// there are none, and the engine refuses the change by that view's name.
fn views_to_drop(dependents: &[Dependent], blocks: impl Fn(&Dependent) -> bool) -> Option<Vec<TableName>> {
    let mut views = Vec::new();
    for dependent in dependents.iter().filter(|dependent| blocks(dependent)) {
        for view in dependent.droppable.as_ref()? {
            if !views.contains(view) {
                views.push(view.clone());
            }
        }
    }
    Some(views)
}

impl Plan {
    /// Whether the plan writes to a table whose columns are given, which may differ from the query's.
    pub fn adds_to_table(&self) -> bool {
        self.work.mode == Mode::Increment || self.work.destination == super::Destination::KeptShadow
    }

    /// The changes that bring a table in line with an increment's query, as far as the policy allows,
    /// and the columns that the increment then loads.
    pub fn reconcile(&self, policy: OnSchemaChange, shape: &Shape) -> Result<(Alterations, Columns), ColumnsDiffer> {
        let dialect = self.dialect;
        let mut alterations = Alterations::default();
        let mut stored = shape.stored.clone();
        while let Some(change) = repair(dialect, &mut stored) {
            alterations.harmless.push(change);
        }

        let wanted = shape.declared.as_ref().unwrap_or(&shape.queried);
        let mut difference = Difference::between(dialect, &stored, wanted);
        difference.check(policy)?;

        let mut loaded = shape.queried.clone();
        match policy {
            OnSchemaChange::SyncAllColumns => {}
            OnSchemaChange::AppendNewColumns => {
                difference.retyped.clear();
                difference.removed.clear();
            }
            OnSchemaChange::Ignore | OnSchemaChange::Fail => {
                loaded.retain(|(name, _)| type_of(dialect, &stored, name).is_some());
                difference.added.clear();
                difference.retyped.clear();
            }
        }

        if self.work.has_shadow() {
            alterations = Alterations {
                harmless: alterations.harmless,
                ..self.make_way_for_table(&shape.dependents)
            };
        } else {
            let changed = [&difference.removed, &difference.retyped, &difference.lengthened];
            let changed: Vec<Column> = changed.into_iter().flat_map(names).collect();
            let reads_changed =
                |dependent: &Dependent| dependent.columns_read.iter().any(|column| changed.contains(column));
            alterations.blocking_views = views_to_drop(&shape.dependents, reads_changed).unwrap_or_default();
        }

        if dialect.live().retyping != Retyping::ByCopy {
            let mut order = names(&stored);
            order.retain(|name| type_of(dialect, &difference.removed, name).is_none());
            order.extend(names(&difference.added));
            alterations.stored_order = Some(order);
        }

        // As in dbt, text columns grow under every policy. Not every engine can do that in place inside a transaction.
        let is_in_transaction = self.hooks_share_transaction() || !alterations.blocking_views.is_empty();
        for (column, data_type) in difference.lengthened {
            if is_in_transaction {
                alterations.required.push(ColumnChange::Retype { column, data_type });
            } else {
                alterations.harmless.push(ColumnChange::Lengthen { column, data_type });
            }
        }
        for (column, data_type) in difference.added {
            alterations.required.push(ColumnChange::Add { column, data_type });
        }
        for (column, data_type) in difference.retyped {
            alterations.required.push(ColumnChange::Retype { column, data_type });
        }
        for (column, _) in difference.removed {
            alterations.removals.push(ColumnChange::Drop { column });
        }
        Ok((alterations, loaded))
    }

    /// Has the rows take the table's type in each column that decides which rows they replace, unless that column is
    /// about to be changed. Those columns of `loaded` get the same types. For a gate, every column decides.
    ///
    /// Otherwise a timestamp would be checked and matched as it is, and then stored as a date that no load matches.
    pub fn convert_to_table(&mut self, shape: &Shape, loaded: &mut Columns) {
        let dialect = self.dialect;
        let deciding: Vec<Column> = self.deciding_values().flat_map(Expression::columns).cloned().collect();
        let is_changed = |name: &Column| {
            let mut changes = self.alterations.required.iter();
            changes.any(|change| matches!(change, ColumnChange::Retype { column, .. } if column == name))
        };

        // A snapshot must find the same changes with gates as without.
        let is_gated = !self.used_gates().is_empty() && self.materialization != Materialization::Snapshot;

        let mut converted = Vec::new();
        let mut queried_time_type = None;
        for (name, data_type) in loaded {
            let decides = is_gated || deciding.iter().any(|column| dialect.is_same_column(column, name));
            let Some(stored) = type_of(dialect, &shape.stored, name) else {
                continue;
            };
            if !decides || is_changed(name) || is_stored_as_it_is(stored, data_type) {
                continue;
            }

            if let Some(Strategy::Microbatch(time)) = &self.spec.strategy
                && time.value.as_column() == Some(name)
            {
                queried_time_type = ValueType::parse(data_type);
            }
            converted.push(name.clone());
            *data_type = stored.to_owned();
        }

        if !converted.is_empty() {
            self.alterations.queried_time_type = queried_time_type;
            self.alterations.conversion = Some(Conversion {
                queried: names(&shape.queried),
                converted,
            });
        }
    }

    /// The keys, times, partitions and predicates by which the strategy checks new rows and finds old ones.
    fn deciding_values(&self) -> impl Iterator<Item = &Expression> {
        let partitions = self.spec.layout.partitions.iter().map(|partition| &partition.value);
        let values: Vec<&Expression> = match &self.spec.strategy {
            Some(Strategy::Merge { key, .. } | Strategy::DeleteInsert { key }) => {
                key.parts.iter().chain(&key.predicates).collect()
            }
            Some(Strategy::Snapshot(snapshot)) => snapshot.key.parts.iter().collect(),
            Some(Strategy::InsertOverwrite { .. }) => partitions.collect(),
            Some(Strategy::ReplaceWhere { predicates }) => predicates.iter().collect(),
            Some(Strategy::Microbatch(time)) => partitions.chain([&time.value]).collect(),
            Some(Strategy::Append | Strategy::Custom { .. }) | None => Vec::new(),
        };
        values.into_iter()
    }

    /// The views that give way when the relation is replaced by a new table, or by a relation of the other kind.
    pub fn make_way_for_table(&self, dependents: &[Dependent]) -> Alterations {
        let mut alterations = Alterations::default();
        if self.work.obstacle().is_some() || self.dialect.live().views == ViewBinding::Fixed {
            alterations.blocking_views = views_to_drop(dependents, |_| true).unwrap_or_default();
        } else {
            let own_name = |dependent: &Dependent| dependent.droppable.as_ref()?.last().cloned();
            alterations.expendable_views = dependents.iter().filter_map(own_name).collect();
        }
        alterations
    }

    /// Whether an engine that binds views can replace a view that has one list of columns by one that has another.
    pub fn can_replace_view(&self, stored: &Columns, queried: &Columns) -> bool {
        match self.dialect.live().views {
            ViewBinding::ByName => true,
            ViewBinding::Movable => queried.starts_with(stored),
            ViewBinding::Fixed => stored.is_empty() || queried == stored,
        }
    }

    /// For a view that cannot be replaced: it is dropped, with the views over it.
    pub fn make_way_for_view(&self, dependents: &[Dependent]) -> Alterations {
        let mut alterations = Alterations::default();
        if let Some(views) = views_to_drop(dependents, |_| true) {
            alterations.blocking_views = views;
            alterations.blocking_views.push(self.table.clone());
        }
        alterations
    }
}
