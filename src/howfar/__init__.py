"""How alike are these? Exact, fast distances and similarities.

The names in `__all__` are the public interface. They are listed in `__init__.pyi`, and load on
first use, so importing is quick.
"""

import lazy_loader

__version__ = "0.3.0"

__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name not in ("compat", "experimental")]
