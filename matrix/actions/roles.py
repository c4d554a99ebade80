"""How far each header may be pruned."""

import os
import re

from compile_job import Job
from declarations import code_of
from reach import Role

# Not the C library's headers, whose functions GCC may call unasked, nor CUDA's, which nvcc may.
_OF_CXX = re.compile(r"/include/c\+\+/|/lib/gcc/.*intrin\.h$")
_MAY_KNOW_CUDA = re.compile(r"cuda|native|\.cuh$")
# Boxed values, the dispatcher, TorchScript, autograd's graph and torch::nn. These two patterns are
# only a guess: a wrong one costs a compilation, and changes no result.
_SELDOM_RUN = re.compile(
    r"ATen/core/(?:ivalue|jit_type|List|Dict|function|boxing|dispatch|op_registration|stack|blob)"
    r"|ATen/core/(?:\w+_type|type_|builtin_function|alias_info|qualified_name|operator_name)"
    r"|ATen/(?:record_function|ThreadLocal|TensorIterator)|torch/(?:library|custom_class)"
    r"|torch/csrc/(?:jit|dynamo|profiler)/|torch/(?:nn|optim|data|serialize)/"
    r"|torch/csrc/autograd/(?:function|node|custom_function|graph_task|input_|saved_var|anomaly)"
)
_RUNS_THEM = re.compile(
    r"\b(?:IValue|Library|RegisterOperators|Dispatcher|RecordFunction|TensorIterator\w*)\b"
    r"|::(?:autograd|jit|nn|optim|List|Dict|save|load)\b|[.>:]index(?:_put_?)?\((?!\))"
)


def role_of(job: Job, name: str) -> Role:
    name = os.path.normpath(name)
    if name.startswith(f"{job.pythons[0]}/"):
        return Role.FOR_THE_HOST
    if not name.startswith(f"{job.torch}/"):
        return Role.PRUNED if job.is_the_compilers(name) and _OF_CXX.search(name) else Role.KEPT
    if _MAY_KNOW_CUDA.search(name := name.removeprefix(f"{job.torch}/")):
        return Role.PRUNED
    return Role.SELDOM_RUN if _SELDOM_RUN.search(name) else Role.FOR_THE_HOST


def may_run_seldom_headers(job: Job, preprocessed: str) -> bool:
    return bool(_RUNS_THEM.search(code_of(job.own_text(preprocessed))))
