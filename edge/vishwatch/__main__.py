from vishwatch.cli import run_cli

run_cli()
