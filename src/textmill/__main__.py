from textmill.cli.app import run_as_process

run_as_process()
