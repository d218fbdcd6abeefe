"""Lets `python -m credhealer` stand in for the installed command."""

from credhealer.cli.main import main

main()
