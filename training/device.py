"""The device that training runs on. Importing this makes it PyTorch's default."""

import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
torch.set_default_device(DEVICE)
torch.set_float32_matmul_precision("high")
torch.backends.cudnn.benchmark = True

compile_on_gpu = torch.compile(dynamic=False, disable=DEVICE == "cpu")
"""A decorator. On a CPU, compiling gains little and needs a C++ compiler."""
