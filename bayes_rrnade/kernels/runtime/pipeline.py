"""How numba turns kernels and entries into machine code.

Left to itself, it optimises each function with a copy of all its callees, and generates machine code for
every one: for kernels that lie six calls deep, most of the work is done six times and thrown away. Here a
kernel stays LLVM source. An entry gathers each kernel once, and is optimised as a whole.
"""

import gc
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from llvmlite import binding
from numba.core import config, typed_passes, types, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_machinery import PassManager
from numba.core.registry import CPUDispatcher

from .lowering import KernelLowering

# Of numba's two dozen passes, those that kernels need: they have no closures, `with` or array expressions.
_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.GenericRewrites,
    untyped_passes.ReconstructSSA,
    typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis,
    KernelLowering,
    typed_passes.NoPythonBackend,
)


class _Source(JITCodeLibrary):
    """A kernel's LLVM source, and the libraries that it calls. It has no machine code."""

    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def finalize(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout


def _called(library: Any, seen: set[Any]) -> Iterator[Any]:
    for callee in library._linking_libraries:
        if callee not in seen:
            seen.add(callee)
            yield callee
            if isinstance(callee, _Source):
                yield from _called(callee, seen)


class _Whole(JITCodeLibrary):
    """An entry with its own copy of all that it calls."""

    def finalize(self) -> None:
        self._exported = {f.name for f in self._final_module.functions if not f.is_declaration}
        called = list(_called(self, set()))
        for kernel in (library for library in called if isinstance(library, _Source)):
            self._final_module.link_in(kernel._final_module, preserve=True)
        self._linking_libraries = [library for library in called if not isinstance(library, _Source)]
        super().finalize()

    def _optimize_final_module(self) -> None:
        """Hidden functions can be inlined and dropped, and no other entry's copy can take their place."""
        for function in self._final_module.functions:
            if not (function.is_declaration or function.name in self._exported or "NRT_" in function.name):
                # Renamed, or LLVM 15 would give other callers this copy, whose arguments may change.
                function.linkage, function.name = "internal", function.name + ".own"
        # One run of LLVM's passes. Our loops are short and in vectors already: unrolling only lengthens them.
        options = binding.create_pipeline_tuning_options(speed_level=config.OPT)
        options.loop_vectorization, options.loop_unrolling, options.loop_interleaving = True, False, False
        passes = binding.create_pass_builder(self._codegen._tm, options)
        passes.getModulePassManager().run(self._final_module, passes)


class KernelCompiler(Compiler):
    library: type = _Source

    def define_pipelines(self) -> list[Any]:
        self.state.library = self.library(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        self.state.library.enable_object_caching()
        self.state.type_annotation = None
        passes = PassManager("kernel")
        for step in _PASSES:
            passes.add_pass(step)
        passes.finalize()
        return [passes]


class EntryCompiler(KernelCompiler):
    library = _Whole

    def compile_extra(self, function: Any) -> Any:
        """Type inference asks the same few hundred questions over and over, and makes no garbage."""
        answers: dict[Any, Any] = {}
        typing, collects = self.state.typingctx, gc.isenabled()
        resolve = typing.resolve_function_type

        def remembering(called: Any, args: Any, keywords: Any) -> Any:
            if keywords or not all(isinstance(kind, types.Type) for kind in args):
                return resolve(called, args, keywords)
            question = called, *args
            if answers.get(question) is None:
                answers[question] = resolve(called, args, keywords)
            return answers[question]

        typing.resolve_function_type = remembering
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            del typing.resolve_function_type
            if collects:
                gc.enable()


class Dispatcher(CPUDispatcher):
    """Compiles a kernel once for whole numbers, where numba would for each constant that it is given."""

    def get_call_template(self, args: Any, keywords: Any) -> Any:
        return super().get_call_template([types.unliteral(kind) for kind in args], keywords)
