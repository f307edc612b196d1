"""How the follower and the alerts are doing."""

from typing import Any, NamedTuple

from .alertmanager import Notifier
from .prometheus import Follower


class Health(NamedTuple):
    follower: Follower | None = None
    notifier: Notifier | None = None

    def report(self) -> dict[str, Any]:
        """Anyone may read it, so it has no addresses, queries or messages. It waits for no lock."""
        status, found = "ok", {}
        if self.notifier:
            receivers = self.notifier.receivers
            failing = sum(receiver.peer.trouble is not None for receiver in receivers)
            undelivered = sum(receiver.undelivered for receiver in receivers)
            found["alertmanager"] = {"failing": failing, "undelivered_alerts": undelivered}
            status = "degraded" if failing or undelivered else status
        if follower := self.follower:
            found["prometheus"] = {
                "lag_seconds": round(follower.lag),
                "skipped_steps": follower.skipped,
                "empty_queries": len(follower.empty),
            }
            status = "degraded" if follower.empty else status
            status = "behind" if follower.is_behind else status
        return {"status": status} | found
