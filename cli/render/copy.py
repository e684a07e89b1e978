from collections import Counter

from blobkit.cli.render.output import capped, counted, say, sized
from blobkit.operations.copy import CopyReport, Limit
from blobkit.scan.verdicts import Status

_SHOWN = 20
_LIMITS = {
    Limit.UNATTESTED: "{} kept a legacy id that this store cannot attest. Model calls work, but forks fail until "
    "`blobkit migrate` has run on the deployment that uses it.",
    Limit.NOT_BASE64: "{} kept text that is no base64, which Meta cannot read. meerkat can (--layout meerkat).",
}


def render(report: CopyReport) -> None:
    say(f"{report.source} -> {report.destination}")
    copied = f"{counted(report.copied, 'blob')} ({sized(report.copied_bytes)})"
    say(f"  copied {copied}, {report.present:,} already there and proven")
    for status in Status:
        if problems := [problem for problem in report.problems if problem.status == status]:
            say(f"  not copied, {status}: {len(problems):,}", "red")
            for problem in capped(problems, _SHOWN, "    "):
                say(f"    {problem.blob_id}  {problem.detail}" if problem.blob_id else f"    {problem.detail}")
    if report.erased:
        say(f"  left out {counted(len(report.erased), 'blob')} that the destination has erased")
    for reason, count in Counter(blob.reason for blob in report.unusable).items():
        say("  " + _LIMITS[reason].format(counted(count, "blob")), "yellow")
