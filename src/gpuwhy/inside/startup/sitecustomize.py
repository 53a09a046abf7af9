"""Starts the hook, and then the environment's own sitecustomize. Any Python may meet this file, even Python 2."""

import os
import sys

if __name__ == "sitecustomize":
    _here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [folder for folder in sys.path if folder != _here]
    # A job may pass on the hooks of two installs.
    if sys.hexversion >= 0x03070000 and "_gpuwhy" not in sys.modules:
        try:
            import _frozen_importlib as _bootstrap
            import _frozen_importlib_external as _files  # importlib.util's own functions, which take 3 ms to import

            _spec = _files.spec_from_file_location("_gpuwhy", os.path.join(os.path.dirname(_here), "__init__.py"))
            sys.modules["_gpuwhy"] = _bootstrap.module_from_spec(_spec)  # type: ignore[arg-type]
            _spec.loader.exec_module(sys.modules["_gpuwhy"])  # type: ignore[union-attr]
            __import__("_gpuwhy.hook").hook.start()
        except Exception:
            pass
    _ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)  # its faults are its own, and `site` reports them as it would have
    except ImportError as error:
        if getattr(error, "name", __name__) != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, _ours)
