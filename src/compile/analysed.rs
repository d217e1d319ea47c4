//! One render's SQL as a graph, read with what is known of its inputs' columns.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::sync::Arc;

use super::Compiler;
use crate::analysis::{self, AddedConditions, Analysis, PrintedAnswer, SyntaxTree};
use crate::model::{Materialization, Outputs};
use crate::plan::shadow_name;
use crate::project::NodeId;
use crate::sql::{Column, TableName, ValueType};
use crate::template::{self, ClockCall, Input, Rendered, StandIn};

/// How many analyses each thread keeps.
const KEPT_ANALYSES: usize = 12;

thread_local! {
    /// The newest first. The work on one model asks several times for its SELECT, and for those of its views.
    static RECENT: RefCell<VecDeque<(Arc<Rendered>, Reading)>> = RefCell::default();
}

/// What the SQL parser makes of one render.
pub struct Analysed {
    /// The error is the parser's message.
    pub analysis: Result<Arc<Analysis>, String>,
    /// The columns that the SQL shows, or else those that something lists.
    pub outputs: Option<Outputs>,
    /// For an increment that is its model's first build with more conditions, those conditions.
    pub added_conditions: Option<AddedConditions>,
}

/// A render's SQL as a graph.
#[derive(Clone)]
struct Reading {
    analysis: Result<Arc<Analysis>, String>,
    /// The columns, if the SQL shows them all.
    outputs: Option<Outputs>,
    added_conditions: Option<AddedConditions>,
}

/// A model's inputs by their position in its render, and after them the model itself.
struct Inputs<'a> {
    compiler: &'a Arc<Compiler>,
    id: NodeId,
    rendered: &'a Rendered,
    used_old_record: Cell<bool>,
    /// Some input's columns were still being worked out, so a later look may know more.
    was_too_early: Cell<bool>,
}

/// Whether dotted name parts, which may leave out the database or the schema, mean a table.
fn names(table: &TableName, written: &[&str]) -> bool {
    let own = [
        table.database.as_deref(),
        table.schema.as_deref(),
        Some(&table.identifier),
    ]
    .into_iter()
    .flatten();
    let own = own
        .flat_map(|part| part.split('.'))
        .map(|part| part.trim_matches(['"', '`']));
    let written = written.iter().flat_map(|part| part.split('.'));
    own.rev()
        .zip(written.rev())
        .all(|(own, written)| own.eq_ignore_ascii_case(written))
}

impl analysis::Upstream for Inputs<'_> {
    fn find(&self, parts: &[&str]) -> Option<usize> {
        let inputs = &self.rendered.inputs;
        let may_be_ephemeral = parts.last().is_some_and(|last| last.starts_with('_'));
        let is_named = |input: &Input| {
            names(&input.name, parts) || (may_be_ephemeral && names(&template::cte(&input.name), parts))
        };
        let position = inputs.iter().position(is_named);
        if position.is_some() {
            return position;
        }

        let node = self.compiler.node(self.id);
        let is_own = names(&node.relation, parts) || names(&shadow_name(node.dialect(), &node.relation), parts);
        if is_own { Some(inputs.len()) } else { None }
    }

    fn columns(&self, position: usize) -> Option<Vec<(Column, Option<ValueType>)>> {
        let id = match self.rendered.inputs.get(position) {
            Some(input) => input.node?,
            None => self.id,
        };
        let Some(outputs) = self.compiler.outputs(id) else {
            if self.compiler.outputs[id.0].get().is_none() {
                self.was_too_early.set(true);
            }
            return None;
        };
        if !outputs.are_current {
            self.used_old_record.set(true);
        }
        Some(outputs.pairs())
    }

    fn answer(&self, literal: &str) -> Option<PrintedAnswer<'_>> {
        let printed = StandIn::find(&self.rendered.stand_ins, literal)?;
        Some(PrintedAnswer {
            sql: &printed.stand_in.sql,
            column: printed.stand_in.column,
            added: printed.added,
            is_date: printed.is_date,
        })
    }
}

impl Inputs<'_> {
    /// Parses the render, unless this thread has just done so.
    fn read(&self, rendered: &Arc<Rendered>) -> Reading {
        let recent = RECENT.with_borrow(|recent| {
            let (_, reading) = recent.iter().find(|(known, _)| Arc::ptr_eq(known, rendered))?;
            Some(reading.clone())
        });
        if let Some(reading) = recent {
            return reading;
        }

        let reading = match SyntaxTree::parse(self.compiler.project().dialect(), &rendered.sql.text) {
            Ok(tree) => self.read_tree(&tree),
            Err(why) => self.reading(Err(why)),
        };
        if !self.was_too_early.get() {
            RECENT.with_borrow_mut(|recent| {
                recent.truncate(KEPT_ANALYSES - 1);
                recent.push_front((rendered.clone(), reading.clone()));
            });
        }
        reading
    }

    fn reading(&self, analysis: Result<Arc<Analysis>, String>) -> Reading {
        Reading {
            outputs: analysis.as_deref().ok().and_then(|graph| self.outputs_of(graph)),
            analysis,
            added_conditions: None,
        }
    }

    fn outputs_of(&self, graph: &Analysis) -> Option<Outputs> {
        let root = &graph[graph.root()];
        let may_take_inputs_columns = !root.stars.is_empty() || !root.branches.is_empty();
        let columns = graph.columns()?;
        if may_take_inputs_columns && self.used_old_record.get() {
            Some(Outputs::recorded(columns))
        } else {
            Some(Outputs::inferred(columns))
        }
    }

    /// Where the render has the columns of the model's first build, this settles the model's columns too.
    fn read_tree(&self, tree: &SyntaxTree) -> Reading {
        let Some(added) = self.conditions_added_to_first_build() else {
            return self.reading(tree.analyse(self));
        };

        let mut early = None;
        self.compiler.remembered_outputs(self.id, || {
            let reading = early.insert(self.reading(tree.analyse(self)));
            if self.answers_for_first_build(reading, &added) {
                reading
                    .outputs
                    .clone()
                    .or_else(|| self.compiler.listed_outputs(self.id))
            } else {
                self.compiler.work_out_outputs(self.id)
            }
        });

        // A watermark reads the model's own columns, which were not known a moment ago.
        let lacked_columns = self.was_too_early.replace(false);
        let mut reading = match early {
            Some(reading) if !lacked_columns => reading,
            _ => self.reading(tree.analyse(self)),
        };
        if self.answers_for_first_build(&reading, &added) {
            reading.added_conditions = Some(added);
        }
        reading
    }

    fn conditions_added_to_first_build(&self) -> Option<AddedConditions> {
        let node = self.compiler.node(self.id);
        if !node.is(Materialization::Incremental) {
            return None;
        }
        let first_build = self
            .compiler
            .render(self.id, &self.compiler.whole_request(self.id))
            .ok()?;
        if std::ptr::eq(&*first_build, self.rendered) || !is_rendered_as_part_of(&first_build, self.rendered) {
            return None;
        }
        AddedConditions::between(
            node.dialect().traits().syntax,
            &first_build.sql.text,
            &self.rendered.sql.text,
        )
    }

    /// A first build that names the model's own table must be read by itself, to see whether it uses that table.
    fn answers_for_first_build(&self, reading: &Reading, added: &AddedConditions) -> bool {
        let Ok(graph) = &reading.analysis else { return false };
        let own_position = Some(self.rendered.inputs.len());
        let mut own_tables = graph.tables().filter(|table| graph[*table].input == own_position);
        own_tables.all(|table| added.overlap(&graph[table].range)) && added.spare_columns_of(graph)
    }
}

/// Whether a first build has no input, no look at the clock and no branch of the template that the increment lacks.
/// An `{% else %}` may repeat the increment's SQL, and a finding there has a place of its own.
fn is_rendered_as_part_of(first_build: &Rendered, increment: &Rendered) -> bool {
    let is_shared = |own: &ClockCall| increment.reads.clock_calls.iter().any(|other| other.call == own.call);
    first_build.inputs.len() == increment.inputs.len()
        && first_build.reads.clock_calls.iter().all(is_shared)
        && first_build.sql.has_no_source_beyond(&increment.sql)
}

impl Compiler {
    /// `wanted` are columns to follow even where only a star could return them.
    pub fn analyse(self: &Arc<Self>, id: NodeId, rendered: &Arc<Rendered>, wanted: &[Column]) -> Analysed {
        let inputs = Inputs {
            compiler: self,
            id,
            rendered,
            used_old_record: Cell::new(false),
            was_too_early: Cell::new(false),
        };
        let reading = inputs.read(rendered);
        let dialect = self.project().dialect();
        Analysed {
            outputs: reading.outputs.or_else(|| self.listed_outputs(id)),
            analysis: reading
                .analysis
                .map(|graph| analysis::with_starred(dialect, graph, &inputs, wanted)),
            added_conditions: reading.added_conditions,
        }
    }
}
