"""JAX with the allocator that gives each array a block of its own."""

import os

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
os.environ["XLA_PYTHON_CLIENT_ALLOCATOR"] = "cuda_async"

import harness
import jax
import jax.numpy as jnp
from jax.experimental import pallas
from jax.experimental.pallas import triton


def fill(shift, out):
    out[pallas.ds(shift[0], 64)] = jnp.ones(64, jnp.float32)  # FAULT out-of-bounds global write 4 line=- bytes=256


def case_jax_array_overflow(bad):
    shape = jax.ShapeDtypeStruct((64,), jnp.float32)
    out = pallas.pallas_call(fill, out_shape=shape, compiler_params=triton.CompilerParams())(jnp.array([bad]))
    assert out[63] == 1


if __name__ == "__main__":
    if jax.default_backend() != "gpu":
        print("JAX has no GPU back end")
        raise SystemExit(77)
    harness.main()
