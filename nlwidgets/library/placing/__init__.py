"""A curve's handles, placed in a view and described for the browser.

The handles that a model declares come first. The parameters that they leave get grips at the
landmarks of the curve itself. Either kind is kept only if a small drag of it makes a small change.
"""

from nlwidgets.library.placing.description import describe
from nlwidgets.library.placing.view import Tangent

__all__ = ["Tangent", "describe"]
