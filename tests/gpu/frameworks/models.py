"""PyTorch models with random weights, each with one batch of random inputs and targets, and a training step."""

import torch
from torch import nn

Problem = tuple[nn.Module, torch.Tensor, torch.Tensor]


def convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs))


class Residual(nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.body = nn.Sequential(convolution(inputs, outputs, 3, stride), nn.ReLU(), convolution(outputs, outputs, 3))
        self.shortcut = nn.Identity() if stride == 1 else convolution(inputs, outputs, 1, stride)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.relu(self.body(x) + self.shortcut(x))


def resnet18(batch: int, pixels: int) -> Problem:
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    stem = [convolution(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000)]
    model = nn.Sequential(*stem, *map(Residual, widths, widths[1:]), *head)
    return model.cuda(), torch.randn(batch, 3, pixels, pixels).cuda(), torch.randint(1000, (batch,)).cuda()


def transformer(batch: int, tokens: int, width: int, layers: int) -> Problem:
    words = 8192
    blocks = [
        nn.TransformerEncoderLayer(width, width // 64, 4 * width, 0.0, "gelu", batch_first=True, norm_first=True)
        for _ in range(layers)
    ]
    model = nn.Sequential(nn.Embedding(words, width), *blocks, nn.Linear(width, words), nn.Flatten(0, 1))
    return model.cuda(), torch.randint(words, (batch, tokens)).cuda(), torch.randint(words, (batch * tokens,)).cuda()


class Training:
    def __init__(self, model: nn.Module, inputs: torch.Tensor, targets: torch.Tensor, bf16: bool = False) -> None:
        self.model, self.inputs, self.targets, self.bf16 = model, inputs, targets, bf16
        self.optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)

    def step(self) -> torch.Tensor:
        self.optimizer.zero_grad()
        with torch.autocast("cuda", torch.bfloat16, enabled=self.bf16, cache_enabled=False):
            loss = nn.functional.cross_entropy(self.model(self.inputs), self.targets)
        loss.backward()
        self.optimizer.step()
        return loss.detach()
