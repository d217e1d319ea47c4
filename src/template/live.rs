//! What templates get from a live warehouse: `run_query`, `statement` and the adapter's look-ups.

use std::sync::Arc;

use super::adapter::{relation_argument, relation_at, table_from};
use super::column::{self, KnownColumn};
use super::context::Context;
use super::relation::Relation;
use super::{Fact, query_result, stand_in, table_macros};
use crate::diagnostic::{Diagnostic, Rule};
use crate::dialects::Call;
use crate::jinja::{Args, Error, Outcome, Run, Value, fault, function, invoke, none, python};
use crate::sql::{Column, ColumnChange, Layout, RelationKind, Step, TableName};
use crate::warehouse::{Answer, CellKind, StoredRelation, Warehouse, WarehouseError};

/// A template's connection. It records each use in the render's reads.
struct Connected {
    context: Arc<Context>,
    warehouse: Arc<dyn Warehouse>,
}

type Method = fn(&Connected, &Arc<Run>, &Args) -> Outcome;

/// One of dbt's macros or adapter methods that needs a connection. `None` offline.
pub(super) fn member(context: &Arc<Context>, name: &str) -> Option<Value> {
    let warehouse = context.warehouse().or_else(|| stand_in::warehouse(context, name))?;
    let method: Method = match name {
        "run_query" => Connected::run_query,
        "execute" | "add_query" => Connected::execute,
        "statement" => Connected::statement,
        "commit" => |_, _, _| Ok("".into()),
        "get_columns_in_query" => Connected::get_columns_in_query,
        "get_intervals_between" => Connected::get_intervals_between,
        "get_relation" => |this, run, args| this.relation_if_exists(run, table_from(&this.context, args)),
        "load_relation" | "load_cached_relation" => {
            |this, run, args| this.relation_if_exists(run, relation_argument(args)?.name.clone())
        }
        "get_columns_in_relation" => Connected::get_columns_in_relation,
        "drop_relation" | "drop_relation_if_exists" => Connected::drop_relation,
        "create_schema" => Connected::create_schema,
        "drop_schema" => Connected::drop_schema,
        "check_schema_exists" => Connected::check_schema_exists,
        "already_exists" => Connected::already_exists,
        "truncate_relation" => Connected::truncate_relation,
        "rename_relation" => Connected::rename_relation,
        "get_column_schema_from_query" => Connected::get_column_schema_from_query,
        "get_missing_columns" => Connected::get_missing_columns,
        "alter_column_type" => Connected::alter_column_type,
        "alter_relation_add_remove_columns" => Connected::add_and_remove_columns,
        _ => return None,
    };

    let connected = Connected {
        context: context.clone(),
        warehouse,
    };
    Some(function(move |run, args| {
        connected.context.note(Fact::Warehouse);
        method(&connected, run, &args)
    }))
}

impl Connected {
    /// A template's SQL as the engine gets it.
    fn outgoing(&self, run: &Run, sql: &str) -> Result<String, Error> {
        let sql = self.context.outgoing_sql(run, sql.trim())?;
        if self.names_own_table(&sql) {
            self.context.note(Fact::OwnRows);
            self.context.note(Fact::TableExists);
        }
        Ok(sql)
    }

    fn ask(&self, run: &Run, sql: &str) -> Result<Answer, Error> {
        let sql = self.outgoing(run, sql)?;
        self.warehouse.ask(&sql).map_err(|error| refused(run, error))
    }

    fn look_up(&self, run: &Run, table: &TableName) -> Result<Option<StoredRelation>, Error> {
        if self.is_own_name(&table.identifier) {
            self.context.note(Fact::TableExists);
        }
        self.warehouse.look_up(table).map_err(|error| refused(run, error))
    }

    /// A column of the same name counts too, which costs only a render that was not needed.
    fn names_own_table(&self, sql: &str) -> bool {
        let mut tokens = self.context.dialect().traits().syntax.code(sql);
        tokens.any(|token| token.name().is_some_and(|name| self.is_own_name(name)))
    }

    /// Whether a name is that of the model's table, or of the shadow that is built in its place.
    fn is_own_name(&self, name: &str) -> bool {
        let (Some(id), Some(request)) = (self.context.node, &self.context.request) else {
            return false;
        };
        let own = &self.context.templates.parsed(id).table;
        let mut tables = request.situation.building.iter().chain([own]);
        tables.any(|table| table.identifier.trim_matches(['"', '`']).eq_ignore_ascii_case(name))
    }

    fn send(&self, run: &Run, step: Step) -> Outcome {
        for statement in self.context.dialect().emit(&[step]) {
            self.ask(run, &statement.sql)?;
        }
        Ok("".into())
    }

    fn run_query(&self, run: &Arc<Run>, args: &Args) -> Outcome {
        let answer = self.ask(run, &args.text(0, "sql")?)?;
        Ok(query_result::table(&self.context, &answer))
    }

    fn execute(&self, run: &Arc<Run>, args: &Args) -> Outcome {
        let answer = self.ask(run, &args.text(0, "sql")?)?;
        Ok(python::list([
            response(&answer),
            query_result::table(&self.context, &answer),
        ]))
    }

    /// `{% call statement('name') %}`, whose result `load_result` finds by that name.
    fn statement(&self, run: &Arc<Run>, args: &Args) -> Outcome {
        let body = invoke(run, &args.required(usize::MAX, "caller")?, Args::default())?;
        let answer = self.ask(run, &body.to_string())?;
        let table = query_result::table(&self.context, &answer);

        if let Some(name) = args.optional_text(0, "name") {
            let result = python::record([
                ("response", response(&answer)),
                ("data", table.get_attr("rows")?),
                ("table", table),
            ]);
            self.context.record().results.insert(name, result);
        }
        Ok("".into())
    }

    fn get_columns_in_query(&self, run: &Arc<Run>, args: &Args) -> Outcome {
        let sql = self.context.dialect().no_rows(&args.text(0, "select_sql")?);
        let columns = self.ask(run, &sql)?.columns;
        Ok(python::list(columns.into_iter().map(|(name, _)| name.into())))
    }

    fn get_intervals_between(&self, run: &Arc<Run>, args: &Args) -> Outcome {
        let start = args.text(0, "start_date")?;
        let end = args.text(1, "end_date")?;
        let unit = args.text(2, "datepart")?;
        let Some(difference) = self
            .context
            .dialect()
            .call(&Call::of("datediff", [&start, &end, &unit]))
        else {
            return Err(fault(format!("`{unit}` is no unit of time")));
        };

        let answer = self.ask(run, &format!("select {difference}"))?;
        Ok(query_result::cell(answer.first(), CellKind::Number))
    }

    fn relation_if_exists(&self, run: &Run, name: TableName) -> Outcome {
        let Some(stored) = self.look_up(run, &name)? else {
            return Ok(none());
        };
        let kind = match stored.kind {
            RelationKind::View => "view",
            RelationKind::Table => "table",
        };
        Ok(Relation {
            kind: Some(kind.to_owned()),
            ..Relation::named(&self.context, name)
        }
        .into())
    }

    fn column_values(&self, columns: Vec<(Column, String)>) -> Vec<Value> {
        let known = columns.into_iter().map(|(name, data_type)| KnownColumn {
            name,
            data_type: Some(data_type),
        });
        known.map(|known| column::value(&self.context, known, None)).collect()
    }

    /// A relation that does not exist has none.
    fn columns_of(&self, run: &Run, relation: &Relation) -> Result<Vec<Value>, Error> {
        let own = if relation.is_stage {
            self.context.own_relation()
        } else {
            None
        };
        let stored = match own {
            // A script that is printed, or sent as a whole, has yet to make its stage.
            Some(own) => match self.warehouse.look_up(&relation.name) {
                Ok(Some(stage)) => Some(stage),
                Ok(None) | Err(_) => self.look_up(run, &own.name)?,
            },
            None => self.look_up(run, &relation.name)?,
        };
        Ok(self.column_values(stored.map(|stored| stored.columns).unwrap_or_default()))
    }

    fn get_columns_in_relation(&self, run: &Arc<Run>, args: &Args) -> Outcome {
        Ok(python::list(self.columns_of(run, &*relation_argument(args)?)?))
    }

    fn get_missing_columns(&self, run: &Arc<Run>, args: &Args) -> Outcome {
        let wanted = self.columns_of(run, &*relation_at(args, 0, "from_relation")?)?;
        let present = self.columns_of(run, &*relation_at(args, 1, "to_relation")?)?;
        table_macros::columns_lacking(wanted, &present)
    }

    fn get_column_schema_from_query(&self, run: &Arc<Run>, args: &Args) -> Outcome {
        if let Some(header) = args.optional_text(1, "select_sql_header") {
            self.ask(run, &header)?;
        }
        let written = args.text(0, "sql").or_else(|_| args.text(0, "select_sql"))?;
        let sql = self.outgoing(run, &written)?;

        let query = self.context.dialect().traits().syntax.without_semicolons(&sql);
        match self.warehouse.columns_of(&query).map_err(|error| refused(run, error))? {
            Some(columns) => Ok(python::list(self.column_values(columns))),
            None => self.context.needs_warehouse(run, "the types of a query's columns"),
        }
    }

    fn alter_column_type(&self, run: &Arc<Run>, args: &Args) -> Outcome {
        let change = ColumnChange::Retype {
            column: Column::new(args.text(1, "column_name")?),
            data_type: args.text(2, "new_column_type")?,
        };
        self.alter_columns(run, args, &[change])
    }

    fn alter_columns(&self, run: &Arc<Run>, args: &Args, changes: &[ColumnChange]) -> Outcome {
        let table = relation_argument(args)?.printed_name();
        self.send(run, Step::AlterColumns(&table, &Layout::default(), changes))
    }

    fn add_and_remove_columns(&self, run: &Arc<Run>, args: &Args) -> Outcome {
        let listed = |index, name| args.optional(index, name).map_or(Ok(Vec::new()), python::items);
        let name_of = |column: &Value| Ok::<_, Error>(Column::new(column.get_attr("name")?.to_string()));

        let mut changes = Vec::new();
        for added in listed(1, "add_columns")? {
            changes.push(ColumnChange::Add {
                column: name_of(&added)?,
                data_type: added.get_attr("data_type")?.to_string(),
            });
        }
        for removed in listed(2, "remove_columns")? {
            changes.push(ColumnChange::Drop {
                column: name_of(&removed)?,
            });
        }

        self.alter_columns(run, args, &changes)
    }

    fn truncate_relation(&self, run: &Arc<Run>, args: &Args) -> Outcome {
        let table = relation_argument(args)?.printed_name();
        self.ask(run, &self.context.dialect().truncate(&table))?;
        Ok("".into())
    }

    fn rename_relation(&self, run: &Arc<Run>, args: &Args) -> Outcome {
        let from = relation_at(args, 0, "from_relation")?.printed_name();
        let to = relation_at(args, 1, "to_relation")?.printed_name();
        let kind = self
            .look_up(run, &from)?
            .map_or(RelationKind::Table, |stored| stored.kind);
        self.ask(run, &self.context.dialect().rename_relation(&from, &to, kind))?;
        Ok("".into())
    }

    fn already_exists(&self, run: &Arc<Run>, args: &Args) -> Outcome {
        let place = [
            self.context.project().target.database.clone().into(),
            args.required(0, "schema")?,
            args.required(1, "name")?,
        ];
        let table = table_from(&self.context, &Args::of(place));
        Ok(self.look_up(run, &table)?.is_some().into())
    }

    /// The adapter's method takes a database and gives a flag. The macro takes a relation and gives a count.
    fn check_schema_exists(&self, _run: &Arc<Run>, args: &Args) -> Outcome {
        let relation = relation_at(args, 0, "information_schema").ok();
        let mut table = table_from(&self.context, args);
        if let Some(relation) = &relation {
            table.database.clone_from(&relation.name.database);
        }

        // Some engines answer for a missing schema with an error.
        let answer = self.warehouse.ask(&self.context.dialect().look_up_schema(&table));
        let exists = answer.is_ok_and(|answer| !answer.rows.is_empty());
        if relation.is_none() {
            return Ok(exists.into());
        }
        let count = Answer {
            columns: vec![("count".to_owned(), CellKind::Number)],
            rows: vec![vec![Some(u8::from(exists).to_string())]],
            rows_affected: None,
        };
        Ok(query_result::table(&self.context, &count))
    }

    fn drop_schema(&self, run: &Arc<Run>, args: &Args) -> Outcome {
        let sql = self.context.dialect().drop_schema(&relation_argument(args)?.name);
        self.ask(run, &sql.ok_or_else(|| fault("the relation names no schema"))?)?;
        Ok("".into())
    }

    fn drop_relation(&self, run: &Arc<Run>, args: &Args) -> Outcome {
        // Macros pass on whatever `get_relation` gave them, which may be `none`.
        if args.optional(0, "relation").is_none() {
            return Ok("".into());
        }
        let name = &relation_argument(args)?.name;
        let Some(stored) = self.look_up(run, name)? else {
            return Ok("".into());
        };

        self.send(run, Step::Drop(name, stored.kind))
    }

    fn create_schema(&self, run: &Arc<Run>, args: &Args) -> Outcome {
        self.send(run, Step::CreateSchema(&relation_argument(args)?.name))
    }
}

fn refused(run: &Run, error: WarehouseError) -> Error {
    match error {
        WarehouseError::Failed(message) => fault(format!("the warehouse refused this: {message}")),
        WarehouseError::ReadOnly => {
            let message = "this statement may write, and outside `mbc run` a template may only read";
            run.fail(Diagnostic::error(Rule::NEEDS_WAREHOUSE, message))
        }
    }
}

/// The adapter's response to a statement. No driver passes on the engine's own word for it.
fn response(answer: &Answer) -> Value {
    python::record([
        ("_message", "OK".into()),
        ("code", none()),
        ("rows_affected", answer.rows_affected.into()),
        ("query_id", none()),
    ])
}

/// `store_result`, `store_raw_result` and `noop_statement`, which leave a result for `load_result` and run nothing.
pub(super) fn store_result(context: &Arc<Context>, args: &Args) -> Outcome {
    let argument = |index, name| args.optional(index, name).cloned();
    let whole_response = argument(1, "response").filter(|response| response.as_object().is_some());

    let table = match &whole_response {
        Some(_) => argument(2, "agate_table"),
        None => argument(4, "agate_table").or_else(|| argument(4, "res")),
    };
    let table = table.unwrap_or_else(|| query_result::table(context, &Answer::default()));
    let response = whole_response.unwrap_or_else(|| {
        python::record([
            ("_message", argument(1, "message").into()),
            ("code", argument(2, "code").into()),
            ("rows_affected", argument(3, "rows_affected").into()),
        ])
    });

    if let Some(name) = args.optional_text(0, "name") {
        let result = python::record([
            ("response", response),
            ("data", table.get_attr("rows")?),
            ("table", table),
        ]);
        context.record().results.insert(name, result);
    }
    Ok("".into())
}
