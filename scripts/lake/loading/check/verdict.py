"""Whether checked files may land."""

from collections.abc import Sequence

from lake.loading.check.checked import Checked
from lake.loading.faults import Refusal
from lake.text import counted


def judge(checks: Sequence[Checked], max_rejects: int | None) -> None:
    """Refuses unless all faults fit within `max_rejects`. With None, any fault refuses."""
    rejects = [reject for checked in checks for reject in checked.rejects]
    faults = [fault for checked in checks for fault in checked.faults]
    faults += (fault for reject in rejects for fault in reject.faults)
    faults.sort(key=lambda fault: fault.rejectable)
    bad_rows = sum(checked.bad_rows for checked in checks)
    note = ""
    if faults and not faults[0].rejectable:
        note = "--max-rejects does not cover the first fault." if max_rejects else ""
    elif bad_rows <= (max_rejects or 0):
        return
    elif max_rejects is not None:
        rows = counted(bad_rows, "row")
        note = f"--max-rejects {bad_rows} would set aside {rows} and land the rest."
    raise Refusal(faults, bad_rows - len(rejects), note)
