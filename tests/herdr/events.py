"""Subscriptions, each with its own place in the server's ring of events."""

import agents
from model import State
from wire import STATES, Json, Refusal, checked

STATUS = "pane.agent_status_changed"
GLOBAL = {
    "workspace": "created updated metadata_updated renamed moved reordered closed focused",
    "worktree": "created opened removed",
    "tab": "created closed focused renamed moved",
    "pane": "created closed updated focused moved exited agent_detected",
    "layout": "updated",
}
KINDS = (STATUS, *(f"{noun}.{verb}" for noun, verbs in GLOBAL.items() for verb in verbs.split()))


class Subscription:
    def __init__(self, state: State, index: int, given: Json) -> None:
        self.kind: str = checked(given, {"type": KINDS})["type"]
        self.filter: Json = {}
        self.first: Json | None = None
        # Before 0.9, a global subscription starts with all the history there is.
        self.seen = 0 if self.kind != STATUS and state.protocol < 22 else state.event_seq
        if self.kind == STATUS:
            self.filter = checked(given, {"pane_id": str, "agent_status?": (*STATES, "done")})
            try:
                pane = state.pane(self.filter["pane_id"])
            except Refusal as refusal:
                refusal.id_suffix = f":sub:{index}:probe"
                raise
            if self.filter.get("agent_status") == pane.status:
                self.first = agents.status_event(pane)

    def take(self, state: State) -> Json | None:
        """One event at most, which is why order across subscriptions is lost."""
        if self.first:
            data, self.first = self.first, None
            return {"event": STATUS, "data": data}
        for seq, kind, data in state.events:
            if seq > self.seen and kind == self.kind and self.filter.items() <= data.items():
                self.seen = seq
                if kind == STATUS:
                    return {"event": STATUS, "data": data}
                name = kind.replace(".", "_")
                return {"event": name, "data": {"type": name, **data}}
        return None
