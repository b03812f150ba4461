"""The Python dialect that kernels are written in, and its translation for Numba and `cupyx.jit`.

It is the subset of Python that both compilers take, with three additions:

- Float literals and float globals are float32.
- `for k in lanes(n)` shares a loop among the threads of a GPU block. On the CPU it is `range(n)`, and vectorises.
- `barrier()` waits for those threads. It is needed before reading what another lane wrote.
"""

import ast
import inspect
import linecache
import textwrap
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar
from zlib import crc32

import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])


def lanes(count: int) -> range:
    return range(count)


def barrier() -> None:
    """Wait until every lane of this env has come here."""


def helper(function: Function) -> Function:
    """Mark a function that kernels call. It is inlined into them, and stays callable from Python."""
    function.is_helper = True  # type: ignore[attr-defined]
    return function


class Translation(NamedTuple):
    function: Callable[..., Any]
    checksum: int  # of the source and constants, those of called helpers included


class Target:
    """Rewrites functions of the dialect for one compiler.

    Args:
        prepare: Takes a translated helper, and returns what other translated functions can call.
        names: Globals to replace, such as `np`.
        natives: Helpers that the compiler has built in.
        grid: Whether lanes are threads, in which case `names` holds CUDA's indices and `syncthreads`.
    """

    def __init__(
        self, prepare: Callable[..., Any], names: dict[str, Any], natives: dict[Any, Any], *, grid: bool
    ) -> None:
        self.prepare, self.names, self.grid = prepare, names, grid
        self._helpers = {function: Translation(native, 0) for function, native in natives.items()}

    def translate(self, source: str, scope: dict[str, Any], path: str, first_line: int = 1) -> Translation:
        """Build the function that `source` defines. Its globals are in `scope`, and `path` is its file."""
        checksum = crc32(source.encode())
        rewriter = _Rewriter(self.grid)
        tree = ast.fix_missing_locations(rewriter.visit(ast.parse(source)))
        bound: dict[str, Any] = {"__name__": scope["__name__"], **rewriter.literals, **self.names}
        for name in sorted({node.id for node in ast.walk(tree) if isinstance(node, ast.Name)} & scope.keys()):
            value = bound.get(name, scope[name])
            if getattr(value, "is_helper", False):
                value, inner = self._helper(value)
                checksum = crc32(str(inner).encode(), checksum)
            elif isinstance(value, int | float | tuple | np.generic):
                checksum = crc32(repr(value).encode(), checksum)
            bound[name] = np.float32(value) if isinstance(value, float) else value
        if self.grid:  # cupyx.jit compiles from source text, which it looks up by file name
            text, path = ast.unparse(tree), f"{path}.{checksum}.cuda.py"
            linecache.cache[path] = (len(text), None, text.splitlines(keepends=True), path)
            tree = ast.parse(text)
        else:
            ast.increment_lineno(tree, first_line - 1)
        exec(compile(tree, path, "exec"), bound)
        return Translation(bound[tree.body[0].name], checksum)  # type: ignore[attr-defined]

    def _helper(self, function: Any) -> Translation:
        if function not in self._helpers:
            lines, first_line = inspect.getsourcelines(function)
            source = textwrap.dedent("".join(lines))
            plain, checksum = self.translate(source, function.__globals__, inspect.getfile(function), first_line)
            self._helpers[function] = Translation(self.prepare(plain), checksum)
        return self._helpers[function]


class _Rewriter(ast.NodeTransformer):
    def __init__(self, grid: bool) -> None:
        self.grid = grid
        self.literals: dict[str, np.float32] = {}

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.decorator_list, node.returns = [], None
        for argument in node.args.args:
            argument.annotation = None
        return self.generic_visit(node)

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        if not isinstance(node.value, float):
            return node
        name = f"_literal_{len(self.literals)}"
        self.literals[name] = np.float32(node.value)
        return ast.copy_location(ast.Name(name, ast.Load()), node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        name = ast.unparse(node.func)
        if name == "lanes":
            count = ast.unparse(node.args[0])
            text = f"range(threadIdx.x, {count}, blockDim.x)" if self.grid else f"range({count})"
        elif name == "barrier":
            text = "syncthreads()" if self.grid else "None"
        else:
            return node
        return ast.parse(text, mode="eval").body
