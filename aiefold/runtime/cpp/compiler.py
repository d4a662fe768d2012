"""Builds kernels, and the sandbox that they run in, with the machine's C++ compiler."""

import ctypes
import os
import platform
import re
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from aiefold.errors import AiefoldError, Position
from aiefold.runtime.cpp.cache import Made, cached, digest, named_by_content
from aiefold.runtime.cpp.signatures import DEPTH, Function, read_functions

_HERE = Path(__file__).parent
INCLUDE = _HERE.parents[1] / "include"
#: Each symbol that an object uses and does not define gets this much room, in case it is a buffer of the design.
UNDEFINED_BYTES = 4 << 20

_COMMON = ["-std=c++20", "-fPIC", "-U_FORTIFY_SOURCE", "-fcf-protection=none", "-DAIEFOLD_HOSTED"]
_AS_IRON = ["-O2", "-DNDEBUG", "-fsigned-char", "-ffp-contract=off", "-fwrapv", "-fno-strict-aliasing"]
#: Of arrays whose size the compiler knows, of casts to vectors, and of the ends of functions.
_TYPE_CHECKS = "-fsanitize=alignment,bounds,return"
_FOR_THE_SANDBOX = [
    *("-w", "-march=native", "-fno-plt", "-fno-semantic-interposition", "-fvisibility-inlines-hidden"),
    *("-fno-threadsafe-statics", "-fstack-protector-strong", "-fstack-clash-protection"),
    *(
        _TYPE_CHECKS,
        "-fno-builtin-memcpy",
        "-fno-builtin-memmove",
        "-fno-builtin-memset",
        "-fno-optimize-sibling-calls",
    ),
]
#: These make the compiler call hooks.cpp before each access through a pointer. With GCC, merged functions would lose
#: their lines, and tracking optimized variables takes up to a third of a build.
_GCC_CHECKS = ["-fsanitize=thread", "--param=tsan-instrument-func-entry-exit=0", "-fno-ipa-icf", "-fno-var-tracking"]
_CLANG_CHECKS = [
    "-fsanitize=kernel-address",
    *(
        word
        for option in ("instrumentation-with-call-threshold=0", "stack=0", "globals=0")
        for word in ("-mllvm", f"-asan-{option}")
    ),
]
#: hooks.cpp has its own of these.
_WRAPPED = (
    "memcpy memmove memset exit _exit _Exit __assert_fail __stack_chk_fail malloc calloc _Znwm _Znam __cxa_atexit"
)
_ONLY_FOR_PEANO = ("--target=", "-mllvm", "-Xclang", "-std=c++1")
_READ_BY_HEADERS = ("AIE_API_", "AIEFOLD_", "AIE2_", "AIE2P_", "NDEBUG", "_")
_USES = {"the cascade": "_cascade", "a stream": "_stream", "a lock": "acquire_|_lock"}
_MOST_MESSAGE_LINES = 60


class Unit(NamedTuple):
    source: str
    flags: tuple[str, ...]


class Build(NamedTuple):
    library: Path
    sandbox: Path
    functions: dict[str, Function]
    defined: list[str]
    #: In the order of their rooms.
    undefined: list[str]
    #: Those of "the cascade", "a stream" and "a lock" that it may use.
    uses: list[str]


def get_include() -> str:
    """The folder with `aie_api/aie.hpp` and the other headers, for a build of your own."""
    return str(INCLUDE)


def sandbox_library() -> Path:
    def make(scratch: Path) -> Made:
        sources = sorted(_HERE.glob("*.cpp"))
        (whole := scratch / "sandbox.cpp").write_text("".join(f'#include "{each.name}"\n' for each in sources))
        output = scratch / "sandbox.so"
        flags = [*_COMMON, "-O2", "-shared", "-Wl,-Bsymbolic", "-fno-semantic-interposition", f"-I{INCLUDE}"]
        _run([*_compiler(), *flags, f"-I{_HERE}", whole, "-o", output, "-ldl", "-lrt", "-pthread"], "the sandbox")
        return Made([named_by_content(output)], map(str, [*sources, _HERE / "sandbox.h", INCLUDE / "aiefold/core.h"]))

    return cached(["sandbox", str(_HERE), _identity()], make)[0]


def build(units: Sequence[Unit], *, is_aie2p: bool) -> Build:
    """One library from these sources."""
    if any(map(_has_address_sanitizer, units)) and not hasattr(ctypes.CDLL(None), "__asan_init"):
        names = [f"libclang_rt.asan-{platform.machine()}.so" if _is_clang() else "libasan.so", "libstdc++.so"]
        paths = " ".join(_run([*_compiler(), f"-print-file-name={name}"], name).strip() for name in names)
        variables = f"LD_PRELOAD={shlex.quote(paths)} ASAN_OPTIONS=detect_leaks=0:abort_on_error=1"
        raise AiefoldError(f"AddressSanitizer must be loaded before Python; start the command with {variables}")
    sandbox = sandbox_library()
    target = [f"-D__AIE_ARCH__={20 + is_aie2p}", f"-I{INCLUDE}", "-include", str(INCLUDE / "aiefold/prelude.hpp")]

    def make(scratch: Path) -> Made:
        objects = [scratch / f"{index}.o" for index in range(len(units))]
        inputs = [__file__, str(_HERE / "signatures.py"), str(_HERE / "constructors.ld")]
        for unit, output in zip(units, objects, strict=True):
            inputs += _compile(unit, target, output)
        sanitizers = [flag for unit in units for flag in unit.flags if flag.startswith("-fsanitize=")]
        sanitizers += [_TYPE_CHECKS] * bool(sanitizers)
        return _link(objects, sandbox, sanitizers, units[0].source)._replace(inputs=inputs)

    # A flag may hold a relative path.
    folder = str(Path.cwd()) if any(not flag.startswith(("-D", "-I/")) for unit in units for flag in unit.flags) else ""
    searched = [os.environ.get(name) for name in ("CPATH", "CPLUS_INCLUDE_PATH")]
    library, facts = cached([units, target, folder, searched, str(sandbox), _identity()], make)
    functions = {each[0]: Function.from_json(each) for each in facts[0]}
    return Build(library, sandbox, functions, *facts[1:])


def _compile(unit: Unit, target: list[str], output: Path) -> list[str]:
    """Gives the files that it depends on."""
    checks = [] if _has_address_sanitizer(unit) else _CLANG_CHECKS if _is_clang() else _GCC_CHECKS
    (own, macros), listing = _for_the_host(unit.flags), output.with_suffix(".d")
    (header := output.with_suffix(".h")).write_text(macros)
    own = ["-include", str(header), *own]
    flags = [
        *_COMMON,
        *_AS_IRON,
        *_FOR_THE_SANDBOX,
        *checks,
        *target,
        f"-I{Path(unit.source).parent}",
        *own,
        "-gdwarf-4",
    ]
    _run([*_compiler(), *flags, "-MD", "-MF", listing, "-c", "-xc++", unit.source, "-o", output], unit.source)
    words = re.findall(r"(?:\\.|[^\s\\])+", listing.read_text().partition(": ")[2])
    read = [Path(re.sub(r"\\([ #])", r"\1", word).replace("$$", "$")).absolute() for word in words]
    read.remove(header)
    # A new header in another folder of the path may come first.
    named = (flag[2:] or after for flag, after in zip(flags, [*flags[1:], ""], strict=True) if flag.startswith("-I"))
    folders = [Path(each).absolute() for each in named]
    names = {path.relative_to(folder) for path in read for folder in folders if path.is_relative_to(folder)}
    return [*map(str, read), *(str(folder / name) for folder in folders for name in names)]


def _has_address_sanitizer(unit: Unit) -> bool:
    return any(re.match(r"-fsanitize=(.*,)?address", flag) for flag in unit.flags)


def _is_clang() -> bool:
    return "clang" in _run([*_compiler(), "--version"], "its version")


def _for_the_host(flags: Sequence[str]) -> tuple[list[str], str]:
    """The flags, and a header for after the prelude, whose templates a macro such as N or T would break."""
    words, kept, macros = iter(flags), [], ""
    for flag in words:
        if flag in ("-D", "-U", "-mllvm", "-Xclang"):
            flag += next(words, "")
        name, equals, value = flag[2:].partition("=")
        if flag.startswith(("-D", "-U")) and not name.startswith(_READ_BY_HEADERS):
            macros += f"#define {name} {value if equals else 1}\n" if flag[1] == "D" else f"#undef {name}\n"
        elif not flag.startswith(_ONLY_FOR_PEANO):
            kept.append(flag)
    return kept, macros


def _link(objects: list[Path], sandbox: Path, sanitizers: list[str], source: str) -> Made:
    output = objects[0].with_name("kernels.so")
    command: list[str | Path] = [*_compiler(), "-shared", *objects, sandbox, *sanitizers, "-o", output]
    command += ["-Wl,-Bsymbolic,-z,now,-z,relro", "-T", _HERE / "constructors.ld"]
    command += [f"-Wl,--wrap={name}" for name in _WRAPPED.split()]
    command += [
        f"-Wl,--wrap=__ubsan_handle_{name}"
        for name in ("type_mismatch_v1", "out_of_bounds", "missing_return")
        if not sanitizers
    ]
    command += ["-shared-libsan"] if sanitizers and _is_clang() else []
    _run(command, source)
    # What the system's libraries define has a version.
    wanted = {name for name in _symbols(output, "U") if "@" not in name and not name.startswith(("__asan", "__ubsan"))}
    undefined, files = sorted(wanted - set(_symbols(sandbox, "TWB"))), []
    defined = _symbols(output, "TWDBRV")
    if undefined:
        rooms = "".join(f'.globl "{name}"\n"{name}": .zero {UNDEFINED_BYTES}\n' for name in undefined)
        # The digest keeps two objects from sharing the library.
        mark = f'.data\n.ascii "{digest(output.read_bytes())}"\n'
        (stubs := output.with_name("undefined.s")).write_text(f"{mark}.bss\n.balign 65536\n{rooms}")
        library = stubs.with_suffix(".so")
        _run([*_compiler(), "-shared", "-Wl,-z,noexecstack", stubs, "-o", library], source)
        files = [named_by_content(library)]
        _run([*command, f"-L{output.parent}", f"-l:{files[0].name}", "-Wl,-rpath,$ORIGIN"], source)
    functions = read_functions(binutil("readelf", "--debug-dump=info", f"--dwarf-depth={DEPTH}", output), defined)
    hooks = [name for name in wanted if name.startswith("_ZN7aiefold")]
    uses = [what for what, named in _USES.items() if any(re.search(named, name) for name in hooks)]
    return Made([named_by_content(output), *files], (), [functions, defined, undefined, uses])


def _symbols(library: Path, kinds: str) -> list[str]:
    rows = (line.split() for line in binutil("nm", "--dynamic", "--portability", library).splitlines())
    return [name for name, kind, *_ in rows if kind in kinds]


def binutil(name: str, *arguments: str | Path) -> str:
    """The compiler knows where they are, if they are not on the path."""
    return _run(
        [shutil.which(name) or _run([*_compiler(), f"-print-prog-name={name}"], name).strip(), *arguments], name
    )


def _compiler() -> list[str]:
    name, *flags = shlex.split(os.environ.get("CXX", "")) or ["c++"]
    if (path := shutil.which(name)) is None:
        raise AiefoldError(f"C++ kernels need a compiler, and there is no {name}; install g++, or set CXX")
    return [path, *flags]


def _identity() -> object:
    """Of the compiler, without running it, and of the processor that it builds for."""
    programs = (Path(path).stat() for word in _compiler() if (path := shutil.which(word)))
    return _compiler(), [(each.st_size, each.st_mtime_ns) for each in programs], _processor()


@cache
def _processor() -> str:
    with Path("/proc/cpuinfo").open() as lines:
        return next((line for line in lines if line.startswith(("flags", "Features"))), platform.machine())


def _run(command: Sequence[str | Path], what: str) -> str:
    try:
        done = subprocess.run(
            command,
            capture_output=True,
            text=True,
            errors="replace",
            env=os.environ | {"LC_ALL": "C", "LD_PRELOAD": ""},
        )
    except OSError as error:
        raise AiefoldError(f"cannot run {command[0]}: {error.strerror}") from None
    if done.returncode:
        lines = done.stderr.strip().splitlines()
        rest = [f"... and {len(lines) - _MOST_MESSAGE_LINES} more lines"] * (len(lines) > _MOST_MESSAGE_LINES)
        message = "\n".join([f"{Path(command[0]).name} has failed:", *lines[:_MOST_MESSAGE_LINES], *rest])
        raise AiefoldError(message, Position(what))
    return done.stdout
