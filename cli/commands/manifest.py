import click

from blobkit.adapters.manifests import check_manifest, create_manifest, diff_manifests
from blobkit.adapters.targets import Where
from blobkit.cli import options
from blobkit.cli.render.manifest import render_check, render_diff, render_inventory
from blobkit.cli.render.output import Exit, emit
from blobkit.operations.manifest.entries import LISTED

_SHOWN = 20

_target = click.argument("target", required=False, type=options.Location())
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
@options.where
@options.workers
@_limit
@options.as_json
def create(
    target: str | None,
    output: str,
    sign: str | None,
    force: bool,
    where: Where,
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
    with options.plan("Hashing", workers) as plan:
        report = create_manifest(
            target, output, sign=sign, force=force, plan=plan, limit=_listed(limit, as_json), **where
        )
    emit(report, as_json, render_inventory)
    return Exit.of(failed=report.damaged, incomplete=not report.complete)


@command.command()
@click.argument("manifest", type=options.Location())
@_target
@_key
@_ignore_signature
@options.where
@options.workers
@_limit
@options.as_json
def check(
    manifest: str,
    target: str | None,
    key: str | None,
    ignore_signature: bool,
    where: Where,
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
    listed = _listed(limit, as_json)
    with options.plan("Checking", workers) as plan:
        report = check_manifest(
            manifest, target, key=key, ignore_signature=ignore_signature, plan=plan, limit=listed, **where
        )
    emit(report, as_json, render_check)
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
    emit(report := diff_manifests(old, new, key=key, limit=_listed(limit, as_json)), as_json, render_diff)
    return Exit.of(failed=report.differs)


def _listed(limit: int | None, as_json: bool) -> int:
    return (LISTED if as_json else _SHOWN) if limit is None else limit
