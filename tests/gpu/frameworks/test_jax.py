"""JAX, whose compiler times rival kernels, so that even native runs may round differently."""

import os

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

import harness
import jax
import jax.numpy as jnp
import numpy

jax.config.update("jax_default_matmul_precision", "highest")


def rand(*shape):
    return numpy.random.default_rng(shape).standard_normal(shape, numpy.float32)


def loss(weights, inputs):
    return jnp.mean((jnp.tanh(inputs @ weights[0]) @ weights[1]) ** 2)


@jax.jit
def step(weights, inputs):
    value, gradients = jax.value_and_grad(loss)(weights, inputs)
    return value, [weight - 0.01 * gradient for weight, gradient in zip(weights, gradients)]


def case_jax_training(bad):
    weights = [rand(33, 65), rand(65, 7)]
    for number in range(3):
        value, weights = step(weights, rand(19, 33))
        harness.record(f"loss {number}", numpy.asarray(value), exact=False)


@jax.jit
def operators(x):
    return {
        "sort": jnp.sort(x),
        "scan": jnp.cumsum(x),
        "gather": x[jnp.argsort(x)[::3]],
        "scatter": jnp.zeros(17).at[jnp.arange(x.size) % 17].add(x),
        "loop": jax.lax.fori_loop(0, 5, lambda i, y: jnp.roll(y, 1) * 0.5 + i, x),
        "random": jax.random.normal(jax.random.key(0), x.shape),
    }


def case_jax_operators(bad):
    for name, result in operators(rand(1001)).items():
        harness.record(name, numpy.asarray(result), exact=False)


if __name__ == "__main__":
    if jax.default_backend() != "gpu":
        print("JAX has no GPU back end")
        raise SystemExit(77)
    harness.main()
