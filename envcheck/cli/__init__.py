"""Arguments in, exit code out."""

import signal


def main() -> None:
    # While modules load there is nothing to clean up, so Ctrl-C may simply end the process.
    # Python's own handler would print a traceback, which is why the imports come after this line.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    import gc

    gc.set_threshold(200_000)  # nearly all that a command builds lives until it ends
    from envcheck.cli.app import run

    try:
        run()
    finally:
        gc.freeze()  # spares the last collection, as the interpreter exits
