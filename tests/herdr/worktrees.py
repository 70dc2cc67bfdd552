"""Git worktrees, each opened as a workspace."""

import os
import re
import secrets
import subprocess
from pathlib import Path

import layout
import views
from model import Pane, State, Workspace
from wire import Json, Refusal, present


def git(cwd: str, code: str, *args: str) -> str:
    done = subprocess.run(
        ["git", "-C", cwd, *args],
        stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8", check=False,
    )
    if done.returncode:
        raise Refusal(code, done.stderr.strip())
    return done.stdout.strip()


def repository(state: State, params: Json) -> str:
    cwd = params.get("cwd") or state.active_pane(params.get("workspace_id")).directory()
    root = git(cwd, "not_git_worktree", "rev-parse", "--show-toplevel")
    if root != next(iter(checkouts(root))):
        raise Refusal("linked_worktree_source", "start from the repository's main checkout")
    return root


def checkouts(root: str) -> dict[str, str | None]:
    """The branch of each checkout by its path, the main one first."""
    found: dict[str, str | None] = {}
    for entry in git(root, "worktree_list_failed", "worktree", "list", "--porcelain").split("\n\n"):
        fields = dict(line.partition(" ")[::2] for line in entry.splitlines())
        found[fields["worktree"]] = fields.get("branch", "").removeprefix("refs/heads/") or None
    return found


def workspace_at(state: State, path: str) -> Workspace | None:
    for space in state.workspaces:
        tree = space.worktree
        if (tree["checkout_path"] if tree else state.panes_in(space)[0].directory()) == path:
            return space
    return None


def attach(state: State, root: str, path: str, params: Json) -> Pane:
    tree = {
        "repo_key": os.path.join(root, ".git"),
        "repo_name": os.path.basename(root),
        "repo_root": root,
        "checkout_path": path,
        "is_linked_worktree": path != root,
    }
    if space := workspace_at(state, path):
        space.worktree = tree
        if params.get("focus"):
            state.focus(state.active_pane(space.id))
        return state.active_pane(space.id)
    return layout.open_workspace(state, params | {"cwd": path}, tree)


def show(state: State, root: str, path: str, params: Json, event: str, **extra: bool) -> Json:
    # The main checkout is opened too: it is the parent of the worktree's workspace.
    attach(state, root, root, {})
    pane, branch = attach(state, root, path, params), checkouts(root)[path]
    worktree = present(
        path=path, branch=branch, is_bare=False, is_detached=branch is None, is_prunable=False,
        is_linked_worktree=path != root, open_workspace_id=pane.tab.workspace.id,
        label=os.path.basename(root),
    )
    opened = views.opened(state, pane)
    state.emit(event, workspace=opened["workspace"], worktree=worktree, **extra)
    return {"type": event.replace(".", "_"), **opened, "worktree": worktree, **extra}


def create(state: State, params: Json) -> Json:
    root = repository(state, params)
    branch = params.get("branch") or f"worktree/{secrets.token_hex(4)}"
    slug = re.sub("[^a-z0-9]+", "-", branch.lower()).strip("-")
    default = Path.home() / ".herdr/worktrees" / os.path.basename(root) / slug
    path, failed = os.path.realpath(params.get("path") or default), "worktree_create_failed"
    if git(root, failed, "branch", "--list", "--", branch):
        git(root, failed, "worktree", "add", "--", path, branch)
    else:
        git(root, failed, "worktree", "add", "-b", branch, "--", path, params.get("base", "HEAD"))
    return show(state, root, path, params, "worktree.created")


def reopen(state: State, params: Json) -> Json:
    if ("path" in params) == ("branch" in params):
        raise Refusal("invalid_request", "give either path or branch")
    root = repository(state, params)
    wanted = params["branch"] if "branch" in params else os.path.realpath(params["path"])
    for path, branch in checkouts(root).items():
        if wanted in (path, branch):
            was_open = workspace_at(state, path) is not None
            return show(state, root, path, params, "worktree.opened", already_open=was_open)
    raise Refusal("worktree_not_found", f"no worktree for {wanted}")
