"""A raster engine for coral reef science.

The public names are listed in `__init__.pyi`, and each is imported when it is first used.
"""

import lazy_loader

from reefgrid.garbage import collection_paused as _collection_paused

_find, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__getattr__ = _collection_paused()(_find)
