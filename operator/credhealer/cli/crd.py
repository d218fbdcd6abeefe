"""`credhealer crd`."""

import click

from credhealer.core.crd import definition_text


@click.command()
@click.option("--grants", is_flag=True, help="Print the CredentialGrant CRD instead.")
def crd(grants: bool) -> None:
    """Print the CredentialHealth CRD, for `kubectl apply -f -`."""
    click.echo(definition_text(grants), nl=False)
