class ExternalFunction:
    _instances = set()  # noqa: RUF012

    def __init__(
        self,
        name,
        object_file_name=None,
        source_file=None,
        source_string=None,
        arg_types=None,
        include_dirs=None,
        compile_flags=None,
        *,
        symbol_prefix=None,
    ):
        self.object_file_name = object_file_name or f"{name}.o"
        self._source_file, self._source_string, self._symbol_prefix = source_file, source_string, symbol_prefix
        self._include_dirs, self._compile_flags = include_dirs or [], compile_flags or []
        self._instances.add(self)
