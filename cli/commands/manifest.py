"""blobkit manifest"""

import os
from collections.abc import Sequence

import click

from blobkit.adapters.targets import STORE_VARIABLE, open_deployment
from blobkit.cli import options
from blobkit.cli.output import Exit, counted, progress, say, say_json, say_next, sized
from blobkit.operations import advice
from blobkit.operations.manifest import Finding, check_manifest, create_manifest, diff_manifests
from blobkit.operations.manifest.entries import LISTED
from blobkit.scan.plan import Plan

_SHOWN = 20

_target = click.argument("target", required=False, type=options.Location())
_realm = click.option("--realm", metavar="ID", help="The realm, if TARGET holds several.")
_key = click.option("--key", type=options.Location(), metavar="PEM", help="The public key that must have signed.")
_ignore_signature = click.option("--ignore-signature", is_flag=True, help="Read a signed manifest without its key.")
_limit = click.option(
    "--limit",
    type=click.IntRange(0),
    metavar="N",
    help=f"List this many blobs of each status. All are counted. Default: {_SHOWN}, or {LISTED} with --json.",
)


@click.group("manifest")
def command() -> None:
    """Keep a store's inventory as a Parquet file, signed if you like.

    \b
    Example:
      blobkit manifest create /var/lib/meta -o today.parquet --sign key.pem
      blobkit manifest check today.parquet /var/lib/meta --key key.pub.pem
    """


@command.command()
@_target
@click.option("-o", "--output", required=True, type=options.Location(), metavar="FILE", help="The Parquet file.")
@click.option("--sign", type=options.Location(), metavar="PEM", help="Sign it with this Ed25519 key, as FILE.sig.")
@click.option("--force", is_flag=True, help="Replace FILE and its signature.")
@_realm
@options.endpoint_url
@options.workers
@_limit
@options.as_json
def create(
    target: str | None,
    output: str,
    sign: str | None,
    force: bool,
    realm: str | None,
    endpoint_url: str | None,
    workers: int | None,
    limit: int | None,
    as_json: bool,
) -> Exit:
    """Hash every blob, and write its ids, recipe, type, size and status.

    \b
    Example:
      openssl genpkey -algorithm ed25519 -out key.pem
      blobkit manifest create /var/lib/meta -o today.parquet --sign key.pem
    """
    from blobkit.adapters.formats.signatures import signature_path
    from blobkit.adapters.manifests import new_manifest

    found = open_deployment(target, realm=realm, endpoint_url=endpoint_url)
    with new_manifest(output, found.location, key=sign, replace=force) as write, progress("Hashing") as show:
        report = create_manifest(found.store, write, Plan(workers=workers, progress=show), _listed(limit, as_json))
    signature = None if sign is None else signature_path(output)
    if as_json:
        say_json({"manifest": output, "signature": signature} | vars(report))
    else:
        say(report.store)
        _say_findings(report.problems, report.truncated)
        for key in report.misplaced:
            say(f"  misplaced  {key}: the runtime cannot find it there, so it has no row", "red")
        counts = _counts(report, "ok", "corrupt", "missing", "unreadable")
        say(f"  {counted(report.blobs, 'blob')} ({sized(report.bytes)}): {counts}")
        say(f"  Wrote {output}" + (f" and {signature}" if signature else ", unsigned"))
        key_option = [] if sign is None else ["--key", sign]
        repair = [advice.command("repair", found)] if report.damaged else []
        say_next(*repair, advice.command("manifest", "check", output, found, *key_option))
    return Exit.of(failed=report.damaged, incomplete=not report.complete)


@command.command()
@click.argument("manifest", type=options.Location())
@_target
@_key
@_ignore_signature
@_realm
@options.endpoint_url
@options.workers
@_limit
@options.as_json
def check(
    manifest: str,
    target: str | None,
    key: str | None,
    ignore_signature: bool,
    realm: str | None,
    endpoint_url: str | None,
    workers: int | None,
    limit: int | None,
    as_json: bool,
) -> Exit:
    """Verify the signature, then a store against the manifest. This also finds blobs that have vanished.

    TARGET defaults to BLOBKIT_STORE, else to the one that the manifest was made from.

    \b
    Example:
      blobkit manifest check today.parquet s3://backups/meta-blobs --key key.pub.pem
    """
    from blobkit.adapters.manifests import open_manifest

    with open_manifest(manifest, key=key, ignore_signature=ignore_signature) as opened, progress("Checking") as show:
        named = (os.environ.get(STORE_VARIABLE) or opened.target) if target is None else target
        found = open_deployment(named, realm=realm, endpoint_url=endpoint_url)
        report = check_manifest(found.store, opened, Plan(workers=workers, progress=show), _listed(limit, as_json))
    if as_json:
        say_json(report)
    else:
        say(f"{report.store} against {manifest} of {report.created_at}")
        _say_signature(report.signature_verified)
        _say_findings(report.problems, report.truncated)
        for error in report.errors:
            say(f"  not read   {error}", "yellow")
        counts = _counts(report, "ok", "added", "changed", "corrupt", "missing", "unreadable")
        say(f"  {counted(report.checked, 'blob')} checked: {counts}")
        if not report.complete:
            say("  Incomplete run: what could not be read may be damaged", "yellow")
        if report.missing:  # Nothing in a store remembers a vanished blob, so `repair` would not look for it.
            say_next(advice.command("copy", "BACKUP", found))
        elif report.corrupt:
            say_next(advice.command("repair", found))
    return Exit.of(failed=report.damaged, incomplete=not report.complete)


@command.command()
@click.argument("old", type=options.Location())
@click.argument("new", type=options.Location())
@_key
@_limit
@options.as_json
def diff(old: str, new: str, key: str | None, limit: int | None, as_json: bool) -> Exit:
    """Show the blobs that were added, removed or changed between two manifests.

    \b
    Example:
      blobkit manifest diff yesterday.parquet today.parquet
    """
    from blobkit.adapters.manifests import open_manifest

    with (
        open_manifest(old, key=key, ignore_signature=True) as before,
        open_manifest(new, key=key, ignore_signature=True) as after,
    ):
        report = diff_manifests(before, after, _listed(limit, as_json))
    if as_json:
        say_json(report)
    else:
        say(f"{old} of {before.created_at} -> {new} of {after.created_at}")
        _say_signature(report.signatures_verified)
        _say_findings(report.differences, report.truncated)
        say("  " + _counts(report, "same", "added", "removed", "changed"))
    return Exit.of(failed=report.added or report.removed or report.changed)


def _listed(limit: int | None, as_json: bool) -> int:
    return (LISTED if as_json else _SHOWN) if limit is None else limit


def _counts(report: object, *names: str) -> str:
    return ", ".join(f"{getattr(report, name):,} {name}" for name in names)


def _say_signature(verified: bool) -> None:
    say(*(("  The signature is good", "green") if verified else ("  No signature was checked", "yellow")))


def _say_findings(findings: Sequence[Finding], truncated: bool) -> None:
    for finding in sorted(findings, key=lambda finding: finding.status):
        say(f"  {finding.status:<10} {finding.blob_id}", None if finding.status == "added" else "red")
        say(f"             {finding.detail}")
    if truncated:
        say("  and more, which a higher --limit lists")
