"""Four kinds of job. `profiled_jobs.py NAME` takes one step to warm up, and another with the profiler on."""

import sys

import torch


def resnet():
    """Train a convolutional network in FP16."""
    from torchvision.models import resnet18

    network = resnet18().to(memory_format=torch.channels_last)
    descent = torch.optim.SGD(network.parameters(), lr=0.01, momentum=0.9)
    pictures, classes = torch.randn(64, 3, 224, 224), torch.randint(1000, (64,))
    while True:
        with torch.autocast("cuda", torch.float16):
            loss = torch.nn.functional.cross_entropy(network(pictures), classes)
        loss.backward()
        yield descent.step()


def decode():
    """Sample tokens from a mixture of experts."""
    from transformers import MixtralConfig, MixtralForCausalLM

    heads = {"num_attention_heads": 16, "num_key_value_heads": 4}
    sizes = MixtralConfig(hidden_size=2048, intermediate_size=4096, num_hidden_layers=1, **heads)
    network, prompts = MixtralForCausalLM(sizes).bfloat16().eval(), torch.randint(32000, (8, 256))
    while True:
        yield network.generate(prompts, max_new_tokens=2, do_sample=True, top_p=0.9, pad_token_id=0)


def compiled():
    """Train a transformer layer that torch.compile has fused."""
    embedding, text = torch.nn.Embedding(8192, 1024).bfloat16(), torch.randint(8192, (8, 1024))
    encoder = torch.nn.TransformerEncoderLayer(1024, 16, batch_first=True, activation="gelu").bfloat16()
    loss = torch.compile(lambda: encoder(embedding(text)).float().logsumexp(-1).mean())
    while True:
        yield loss().backward()


def science():
    """Multiply, scan, sort and scatter in FP64, and take a Fourier transform."""
    dense, wave = torch.randn(2048, 2048, dtype=torch.float64), torch.randn(1 << 22, dtype=torch.complex64)
    sparse, values = (dense * (dense > 2)).to_sparse_csr(), dense.flatten()
    bins = torch.randint(4096, (1 << 20,))
    while True:
        histogram = values.new_zeros(4096).index_add_(0, bins, values[: len(bins)])
        yield (
            dense @ dense,
            sparse @ dense,
            torch.fft.fft(wave),
            values.sort(),
            dense.cumsum(0),
            dense.sin(),
            histogram,
        )


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_default_device("cuda")
    steps = {job.__name__: job for job in (resnet, decode, compiled, science)}[sys.argv[1]]()
    next(steps)
    torch.cuda.synchronize()
    with torch.cuda.profiler.profile():
        next(steps)
        torch.cuda.synchronize()
