//! A write that the sandbox blocked: finding it in a tool call, and saying what would allow it.

use crate::acp::tool::Tool;
use crate::acp::{Object, Raw, field};
use crate::base::error::{Error, Kind};
use crate::base::files::real_path;
use crate::base::permissions::Policy;
use crate::catalog::confine::Bounds;
use crate::client::policy::Scope;
use crate::process::sandbox::blocked::{Blocked, may_show_in};
use crate::process::sandbox::{Access, Sandbox};

/// Agents put a command's output up to this deep in `content`, `rawOutput` or `_meta`.
const OUTPUT_DEPTH: usize = 5;

/// `complaints` is what the agent has written to its own stderr during the call.
pub fn find(
    sandbox: &Sandbox,
    scope: &Scope,
    tool: &Tool,
    update: &Object<'_>,
    has_failed: bool,
    complaints: &str,
) -> Option<Blocked> {
    if tool.is_edit() {
        let mut paths = tool.paths.iter().filter_map(|path| real_path(&scope.locate(path)));
        let path = paths.find(|path| has_failed && !sandbox.lets_write(path))?;
        return Some(Blocked { path: Some(path) });
    } else if matches!(&*tool.kind, "read" | "search" | "fetch" | "think") {
        return None;
    }
    let mut output = String::new();
    let parts =
        ["content", field::RAW_OUTPUT, field::META].into_iter().filter_map(|key| update.get(key));
    parts
        .filter(|part| may_show_in(part.json()))
        .for_each(|part| collect_text(part, OUTPUT_DEPTH, &mut output));
    if (output.is_empty() && complaints.is_empty()) || Scope::only_prints(tool) {
        return None;
    }
    let folder = scope.locate(tool.folder.as_deref().unwrap_or_default());
    // The agent also complains there of its own logs and caches.
    let is_the_calls = |blocked: &Blocked| {
        blocked.path.as_ref().is_some_and(|path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            path.starts_with(&scope.base)
                || tool.command.as_ref().unwrap_or(&tool.title).contains(&*name)
        })
    };
    let heard = sandbox.blocked_in(complaints, &folder).into_iter().filter(is_the_calls);
    sandbox.blocked_in(&output, &folder).into_iter().chain(heard).next()
}

fn collect_text(value: Raw<'_>, depth: usize, text: &mut String) {
    if let Some(string) = value.text() {
        text.extend([&*string, "\n"]);
    } else if depth > 0 {
        let members = value.fields().iter().map(|(_, member)| member).collect::<Vec<_>>();
        value
            .items()
            .into_iter()
            .chain(members)
            .for_each(|inner| collect_text(inner, depth - 1, text));
    }
}

pub fn error(blocked: &Blocked, tool: &Tool, scope: &Scope, bounds: Option<&Bounds>) -> Error {
    let (permissions, sandbox) =
        (&scope.permissions, bounds.and_then(|bound| bound.sandbox.as_ref()));
    let checkout = permissions.checkout().filter(|_| permissions.mounted_copy().is_none());
    let hint = match blocked.path.as_ref().zip(sandbox) {
        Some((path, _)) if checkout.is_some_and(|checkout| path.starts_with(checkout)) => {
            "a task changes your own files only when it is applied"
        }
        Some((path, sandbox))
            if sandbox.is_open && sandbox.access(path) == Some(&Access::Hidden) =>
        {
            "no flag lets an agent write the tower's own files"
        }
        Some((path, _)) if permissions.policy < Policy::Edits && scope.is_ordinary_edit(path) => {
            "pass --approve-edits to allow it"
        }
        Some((path, sandbox)) if sandbox.is_open && sandbox.is_sealed_folder(path) => {
            "under Landlock nothing new can be made beside a protected folder: make it first, or see `tower doctor` for a full sandbox"
        }
        Some((path, _)) if !path.starts_with(&permissions.folder) => {
            "pass --approve-all to allow it, or add its folder to `writes` in the agent's manifest"
        }
        _ => "pass --approve-all to allow it",
    };
    let place =
        blocked.path.as_ref().map(|path| format!(" to {}", path.display())).unwrap_or_default();
    Error::new(
        Kind::PermissionDenied,
        format!("the sandbox blocked a write{place}: {}", tool.describe()),
        hint,
    )
}
