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
#: Of arrays whose size the compiler knows, of casts of pointers, and of the ends of functions.
_TYPE_CHECKS = "-fsanitize=alignment,bounds,object-size,return"
_FOR_THE_SANDBOX = [
    *("-w", "-march=native", "-fno-plt", "-fno-semantic-interposition", "-fvisibility-inlines-hidden"),
    *("-fno-threadsafe-statics", "-fstack-protector-strong", "-fstack-clash-protection"),
    *("-fno-builtin-memcpy", "-fno-builtin-memmove", "-fno-builtin-memset", "-fno-optimize-sibling-calls"),
    *("-D_GLIBCXX_ASSERTIONS", _TYPE_CHECKS),
    # Otherwise a sum that is never cleared often starts from zero here, and not on a core.
    "-ftrivial-auto-var-init=pattern",
]
#: Merged functions would lose their lines, and tracking optimized variables takes up to a third of a build. Unique
#: symbols would have all objects of a process share the statics of a template or of an inline function.
_GCC_ONLY = ["-fno-ipa-icf", "-fno-var-tracking", "-fno-gnu-unique"]
#: These make the compiler call hooks.cpp before each access through a pointer.
_GCC_CHECKS = ["-fsanitize=thread", "--param=tsan-instrument-func-entry-exit=0"]
_CLANG_CHECKS = [
    "-fsanitize=kernel-address",
    *(
        word
        for option in ("instrumentation-with-call-threshold=0", "stack=0", "globals=0")
        for word in ("-mllvm", f"-asan-{option}")
    ),
]
#: The signatures must be described and the kernels exported, and link-time code would have no checks.
_WHATEVER_THE_FLAGS = ["-gdwarf-4", "-fvisibility=default", "-fno-lto"]
#: hooks.cpp has its own of these.
_WRAPPED = (
    "memcpy memmove memset exit _exit _Exit __assert_fail __stack_chk_fail malloc calloc _Znwm _Znam __cxa_atexit"
    " _ZSt21__glibcxx_assert_failPKciS0_S0_"
)
_ONLY_FOR_PEANO = ("--target=", "-mllvm", "-Xclang", "-std=c++1")
_READ_BY_HEADERS = ("AIE_API_", "AIEFOLD_", "AIE2_", "AIE2P_", "NDEBUG", "_")
_USES = {"the cascade": "_cascade", "a stream": "_stream", "a lock": "acquire_|_lock"}
_MOST_MESSAGE_LINES = 60
_ASKED_FOR = re.compile(rb'__has_include\s*\(\s*[<"]([^>"\n]+)')
#: The group is a `long` that has 32 bits on a core. What comes before it only passes over the others.
_LONG = re.compile(
    rb'//.*|(?s:/\*.*?\*/)|"(?:\\.|[^"\\\n])*"|\blong\s+(?:long|double)\b|\b(long)\b',
)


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
    #: The file and the line of the first `long` in each of the user's files.
    longs: list[tuple[str, int]]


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
        longs: list[tuple[str, int]] = []
        for unit, output in zip(units, objects, strict=True):
            own, others = _compile(unit, target, output)
            inputs += map(str, [*own, *others])
            longs += filter(None, map(_first_long, own))
        sanitizers = [flag for unit in units for flag in unit.flags if flag.startswith("-fsanitize=")]
        sanitizers += [_TYPE_CHECKS] * bool(sanitizers)
        made = _link(objects, sandbox, sanitizers, units[0].source)
        return Made(made.files, inputs, [*made.facts, longs])

    # A flag may hold a relative path.
    folder = str(Path.cwd()) if any(not flag.startswith(("-D", "-I/")) for unit in units for flag in unit.flags) else ""
    searched = [os.environ.get(name) for name in ("CPATH", "CPLUS_INCLUDE_PATH")]
    library, facts = cached([units, target, folder, searched, str(sandbox), _identity()], make)
    functions = {each[0]: Function.from_json(each) for each in facts[0]}
    return Build(library, sandbox, functions, *facts[1:])


def _compile(unit: Unit, target: list[str], output: Path) -> tuple[list[Path], list[Path]]:
    """Gives the user's own files that it has read, and the others that it depends on, even by their absence."""
    special, checks = ([], _CLANG_CHECKS) if _is_clang() else (_GCC_ONLY, _GCC_CHECKS)
    (own, macros), listing = _for_the_host(unit.flags), output.with_suffix(".d")
    (header := output.with_suffix(".h")).write_text(macros)
    own = ["-include", str(header), *own]
    flags = [
        *_COMMON,
        *_AS_IRON,
        *_FOR_THE_SANDBOX,
        *special,
        *([] if _has_address_sanitizer(unit) else checks),
        *target,
        f"-I{Path(unit.source).parent}",
        *own,
        *_WHATEVER_THE_FLAGS,
    ]
    _run([*_compiler(), *flags, "-MD", "-MTo", "-MF", listing, "-c", "-xc++", unit.source, "-o", output], unit.source)
    words = re.findall(r"(?:\\.|[^\s\\])+", listing.read_text().partition(": ")[2])
    read = [Path(re.sub(r"\\([ #])", r"\1", word).replace("$$", "$")).absolute() for word in words]
    read.remove(header)
    named = re.findall(r"\0-(?:I|isystem|iquote)\0?([^\0]+)", "\0".join(flags))
    folders = [Path(each).absolute() for each in named]
    written = [path for path in read if any(map(path.is_relative_to, folders)) and not path.is_relative_to(INCLUDE)]
    # A new header may come first on the path, or answer a `__has_include`.
    names = {path.relative_to(folder) for path in read for folder in folders if path.is_relative_to(folder)}
    names |= {Path(os.fsdecode(name)) for path in written for name in _ASKED_FOR.findall(path.read_bytes())}
    with_flags = [Path(flag[1:]).absolute() for flag in flags if flag.startswith("@")]
    return written, [*read, *with_flags, *(folder / name for folder in folders for name in names)]


def _first_long(path: Path) -> tuple[str, int] | None:
    text = path.read_bytes()
    return next(((str(path), 1 + text.count(b"\n", 0, each.start())) for each in _LONG.finditer(text) if each[1]), None)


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
