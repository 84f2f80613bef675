"""What the machine can do at best."""

import time

import torch

from .models import DTYPES, torch_device


def fastest(work):
    def seconds():
        start = time.perf_counter()
        work().flatten()[0].item()
        return time.perf_counter() - start

    return min(seconds() for _ in range(8))


def limits(job):
    """Operations a second in a large product, by torch or NumPy, and bytes a second read from memory."""
    device = torch_device(job)
    size = 2048 if device == "cpu" else 8192
    square, long = torch.randn(size, size, device=device).to(DTYPES[job["dtype"]]), torch.ones(1 << 28, device=device)
    products = [lambda: square @ square.T]
    if (device, job["dtype"]) == ("cpu", "f32"):
        products.append(lambda a=square.numpy(), b=square.numpy().copy(): a @ b)
    return lambda: [2 * size**3 / min(map(fastest, products)), long.nbytes / fastest(long.sum)]
