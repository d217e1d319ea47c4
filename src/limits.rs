//! The bounds on input. Each is far above what real projects bring; `docs/compatibility.md` lists them.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

/// Bytes in one SQL or YAML file.
pub const FILE_BYTES: u64 = 16 << 20;
/// The terms of a selector in `selectors.yml`, with those of the selectors that it names.
pub const SELECTOR_TERMS: usize = 100_000;
/// Levels of nesting in a YAML document or a template's value.
pub const DATA_DEPTH: usize = 100;
/// Values in one YAML document once its aliases are expanded, where 64 bytes of text count as a value.
pub const YAML_VALUES: usize = 5_000_000;
/// Tokens in one `{{ }}` or `{% %}` tag.
pub const TAG_TOKENS: usize = 200_000;
/// Levels in one template expression, where each operator of a chain is a level, and in one chain of `elif`.
pub const EXPRESSION_DEPTH: usize = 2_000;
/// Calls in progress at once during one render.
pub const CALL_DEPTH: usize = 250;
/// Calls, loop turns and new lists, dicts and tuples in one render.
pub const TEMPLATE_STEPS: u64 = 500_000;
/// Work in one render, where an instruction, or 64 bytes of data read or made, is one unit.
pub const TEMPLATE_WORK: u64 = 10_000_000;
/// How many times those two limits a hook has. Packages write a row for each node and column of the project in one.
pub const HOOK_FACTOR: u64 = 200;
/// Bytes in one string that a template builds, its output included.
pub const TEXT_BYTES: usize = 32 << 20;
/// Items in one value that a template builds, those of inner lists included.
pub const LIST_ITEMS: usize = 1_000_000;
/// Batches of one model in one command.
pub const BATCHES: usize = 1_000_000;
/// Levels of nesting that the SQL parser follows. Deeper SQL compiles, unanalysed.
pub const SQL_DEPTH: usize = 200;
/// Tokens that the SQL parser reads. Longer SQL compiles, unanalysed.
pub const SQL_TOKENS: usize = 400_000;
/// The joins in such SQL. On some engines each may nest in the one before, with no bracket to count.
pub const SQL_JOINS: usize = 5_000;
/// Models through which `select *` is followed upstream.
pub const UPSTREAM_DEPTH: usize = 10_000;
/// The stack of each thread, sized for the depths above. Only the pages in use take memory.
pub const STACK_BYTES: usize = 512 << 20;

/// Runs a library that panics on some faulty input. A panic prints nothing, and its message is the error.
pub fn contained<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    thread_local!(static IS_CONTAINED: Cell<bool> = const { Cell::new(false) });
    static INSTALL_HOOK: Once = Once::new();

    // The hook serves the whole process, so it stays silent only on a thread that is inside this function.
    INSTALL_HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !IS_CONTAINED.get() {
                report(info);
            }
        }));
    });

    let was_contained = IS_CONTAINED.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    IS_CONTAINED.set(was_contained);

    result.map_err(|payload| {
        if let Some(message) = payload.downcast_ref::<&str>() {
            (*message).to_owned()
        } else if let Some(message) = payload.downcast_ref::<String>() {
            message.clone()
        } else {
            "no reason is given".to_owned()
        }
    })
}
