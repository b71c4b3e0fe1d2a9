"""Runs code as a notebook would, in this process."""

from contextlib import chdir, contextmanager

import matplotlib.pyplot as plt
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config


@contextmanager
def _shell():
    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    try:
        yield shell
    finally:
        shell.restore_sys_module_state()
        shell.cleanup()
        InteractiveShell.clear_instance()


def run_cells(cells, folder):
    """Run the cells in order, in one namespace, showing each one's last value."""
    plt.switch_backend("agg")
    with chdir(folder), _shell() as shell:
        # IPython prints the errors of display methods, and carries on.
        shown_errors = []
        shell.showtraceback = lambda exc_info=None, *_, **__: shown_errors.append(exc_info)
        shell.display_formatter.active_types = shell.display_formatter.format_types
        for cell in cells:
            result = shell.run_cell(cell)
            error = result.error_before_exec or result.error_in_exec
            if error or shown_errors:
                raise AssertionError(f"This cell failed:\n{cell}") from error or shown_errors[0][1]
    plt.close("all")
