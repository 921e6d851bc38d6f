"""The campaigns that are running on this schedd."""

from poolgate.campaigns.progress import PROGRESS, decode
from poolgate.monitor.report import CampaignState
from poolgate.monitor.sources.look import Look

MAX_CAMPAIGNS = 30


def read(look: Look) -> None:
    if not look.is_installed("schedd"):
        return
    is_one = f"JobUniverse == 7 && size({PROGRESS}) < 100000"
    limit = ("-limit", str(MAX_CAMPAIGNS))
    for owner, text in (
        look.ask("schedd", lambda: look.host.values(is_one, ["Owner", PROGRESS], *limit)) or ()
    ):
        if found := decode(text):
            look.report.campaigns.append(CampaignState(owner, *found))
