"""The readers and writers of the modules that `choices.FORMAT_MODULES` names."""

from importlib import import_module

from insugen.choices import FORMAT_MODULES
from insugen.formats.base import Reader
from insugen.formats.writing import Writer

READERS: dict[str, Reader] = {}  # by the format's main name
WRITERS: dict[str, Writer] = {}
MAIN_NAME: dict[str, str] = {}  # of every name that --from takes

for _name, (_written, _read) in FORMAT_MODULES.items():
    _module = import_module(f"insugen.formats.{_name}")
    _main = (*_written, *_read)[0]
    READERS[_main] = _module.READER
    WRITERS.update({name: _module.WRITERS[name] for name in _written})
    MAIN_NAME.update(dict.fromkeys((*_written, *_read), _main))
