//! Takes away the grants that a `grants` config does not list.

use super::block;
use crate::dialects::dialect::Engine;
use crate::sql::{Grant, Role, Statement, TableName, Unlisted};

/// The grants that a new table of the same owner, in the same schema, would start with.
const SPARE_DEFAULTS: &str = "
            AND NOT EXISTS (SELECT FROM pg_default_acl, aclexplode(defaclacl) d
                WHERE defaclrole = relowner AND defaclnamespace IN (0, relnamespace) AND defaclobjtype = 'r'
                    AND (d.grantee, d.privilege_type) = (a.grantee, a.privilege_type))";

/// The owner's own privileges stay, and so do grants on single columns.
pub(super) fn revoke_unlisted(engine: Engine, on: &TableName, listed: &[Grant], unlisted: Unlisted) -> Statement {
    let mut pairs = Vec::new();
    for grant in listed {
        let privilege = grant.privilege.split_whitespace().next().unwrap_or_default();
        for grantee in &grant.grantees {
            let pair = format!("{} {}", privilege.to_uppercase(), stored_role(engine, grantee));
            pairs.push(engine.string(&pair));
        }
    }

    let table = engine.string(&engine.table(on));
    let pairs = pairs.join(", ");
    let spared = match unlisted {
        Unlisted::All => "",
        Unlisted::AllButDefaults => SPARE_DEFAULTS,
    };
    let body = format!(
        "DECLARE
    listed text[] := ARRAY[{pairs}]::text[]; step text;
BEGIN
    FOR step IN SELECT format('REVOKE %s ON %s FROM %I CASCADE', privilege_type, c.oid::regclass, holder)
        FROM pg_class c, aclexplode(relacl) a, coalesce(pg_get_userbyid(nullif(grantee, 0)), 'public') holder
        WHERE c.oid = {table}::regclass AND grantor = relowner AND grantee <> relowner AND holder <> current_user
            AND NOT listed && ARRAY[privilege_type || ' ' || holder, 'ALL ' || holder]::text[]{spared}
    LOOP EXECUTE step; END LOOP;
END"
    );
    Statement::new(Role::Definition, block(&body)).with_note("Revoke what the grants config does not list.")
}

/// The role that a grantee names, once [`crate::dialects::standard::grants`] has spelled it.
fn stored_role(engine: Engine, written: &str) -> String {
    let name = match written.split_once([' ', ':']) {
        Some((kind, name)) if kind.eq_ignore_ascii_case("group") => name.trim(),
        _ => written,
    };
    let spelled = engine.part(name, false);
    match spelled.strip_prefix('"').and_then(|name| name.strip_suffix('"')) {
        Some(quoted) => quoted.replace("\"\"", "\""),
        None => engine.folded(&spelled).0.into(),
    }
}
