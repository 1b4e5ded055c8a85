"""The paper's rule in float64 NumPy. It shares no code with the package, on purpose."""

import numpy as np


def h(grad, nu, pivot=1.0):
    grad = np.asarray(grad, np.float64)
    with np.errstate(all="ignore"):
        return pivot * np.sign(grad) * np.abs(grad / pivot) ** nu


class Oracle:
    """Algorithms 1-3 for one tensor. Settings are given at each step, so that they can change."""

    def __init__(self, weight):
        self.weight = np.array(weight, np.float64)
        self.velocity = np.zeros_like(self.weight)

    def step(self, grad, *, lr, momentum=0.0, nu=0.5, nesterov=False, weight_decay=0.0, pivot=1.0):
        is_kernel = self.weight.ndim >= 2
        update = h(grad, nu, pivot) if is_kernel else np.asarray(grad, np.float64)
        self.velocity = momentum * self.velocity + update
        direction = update + momentum * self.velocity if nesterov else self.velocity
        self.weight = (1 - lr * weight_decay) * self.weight - lr * direction


def recorded_gradients(shape, steps, seed):
    """Gradients as training gives them: noisy, of sizes over six decades, and some exactly 0."""
    rng = np.random.default_rng(seed)
    sizes = 10 ** rng.uniform(-6, 0, shape)
    grads = (rng.normal(size=shape) + rng.normal(size=(steps, *shape))) * sizes
    return np.where(rng.random(grads.shape) < 0.1, 0, grads).astype(np.float32)
