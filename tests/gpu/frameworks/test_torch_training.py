"""Eager training, in a CUDA graph too, and fed by worker processes."""

import harness
import torch
from models import Training, resnet18, transformer
from torch_helpers import record, train


def small_resnet():
    torch.manual_seed(0)
    return resnet18(batch=8, pixels=64)


def small_transformer():
    torch.manual_seed(0)
    return transformer(batch=3, tokens=37, width=128, layers=2)


def case_resnet_fp32(bad):
    train(Training(*small_resnet()))


def case_resnet_bf16_channels_last(bad):
    model, images, labels = small_resnet()
    layout = torch.channels_last
    train(Training(model.to(memory_format=layout), images.contiguous(memory_format=layout), labels, bf16=True))


def case_transformer_fp32(bad):
    train(Training(*small_transformer()))


def case_transformer_bf16(bad):
    train(Training(*small_transformer(), bf16=True))


def case_training_in_a_graph(bad):
    for problem in (small_resnet, small_transformer):
        training = Training(*problem())
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            training.step()
        torch.cuda.synchronize()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=stream):
            loss = training.step()
        for replay in range(2):
            graph.replay()
            record(f"{problem.__name__} replay {replay}", loss, exact=False)


def case_data_loader_workers(bad):
    training = Training(*small_transformer())
    samples = torch.utils.data.TensorDataset(torch.randint(8192, (12, 37)))
    workers = {"num_workers": 2, "pin_memory": True, "multiprocessing_context": "fork"}
    for (words,) in torch.utils.data.DataLoader(samples, batch_size=3, **workers):
        training.inputs = words.to("cuda", non_blocking=True)
        record("loss", training.step(), exact=False)


if __name__ == "__main__":
    harness.main()
