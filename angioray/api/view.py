"""A results folder in, a running viewer out."""

from angioray.reports.viewer.server import Viewer
from angioray.sources import storage


def view(results: storage.PathLike, *, port: int = 0, open_browser: bool = False) -> Viewer:
    """Serve a deep-zoom viewer of `results` on loopback, in the background.

    Open the viewer's `url`, and `close()` it or use it in a `with`. Port 0 is any free port.
    """
    viewer = Viewer(storage.absolute(results), port)
    if open_browser:
        viewer.open_browser()
    return viewer
