"""`credhealer crd`."""

import click

from credhealer.core.crd import definition_text


@click.command()
def crd() -> None:
    """Print the CredentialHealth CRD, for `kubectl apply -f -`."""
    click.echo(definition_text(), nl=False)
