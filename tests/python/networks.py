"""Small models in plain tinygrad. As a script, it prints the CNN's logits."""

import numpy
from tinygrad import Tensor, TinyJit, Variable
from tinygrad.llm.gguf import ggml_data_to_tensor

# GGML's number for each, and the bytes of a block of 32 weights.
QUANTIZED = {"Q8_0": (8, 34), "Q4_0": (2, 18)}


def weights(*shape):
    values = numpy.random.default_rng(shape).normal(0, 0.1, shape)
    return Tensor(values.astype(numpy.float32)).realize()


def cnn_logits():
    first, second, last = weights(16, 3, 3, 3), weights(16, 16, 3, 3), weights(16, 10)

    @TinyJit
    def forward(image):
        x = image.conv2d(first, padding=1).relu().contiguous()
        x = (x + x.conv2d(second, padding=1)).relu().contiguous()
        return (x.mean((2, 3)) @ last).realize()

    # The last two are replays.
    return numpy.array(
        [forward((weights(1, 3, 16, 16) * n).realize()).numpy() for n in range(1, 5)]
    )


def transformer_logits():
    """One block with a key-value cache: a prompt, then two tokens at symbolic positions."""
    width, heads, longest = 32, 2, 8
    table, places = weights(50, width), weights(longest, width)
    qkv, up, down = weights(width, 3 * width), weights(width, 64), weights(64, width)
    cache = Tensor.zeros(2, longest, width).contiguous().realize()

    def forward(tokens, start):
        end = start + len(tokens)
        x = table[Tensor(tokens)] + places[start:end]
        q, k, v = (x.layernorm() @ qkv).chunk(3, dim=1)
        cache[:, start:end].assign(Tensor.stack(k, v)).realize()
        q, k, v = (
            t.reshape(t.shape[0], heads, width // heads).transpose(0, 1)
            for t in (q, cache[0, :end], cache[1, :end])
        )
        seen = q.scaled_dot_product_attention(k, v, is_causal=len(tokens) > 1)
        x = x + seen.transpose(0, 1).reshape(len(tokens), width)
        return ((x + (x @ up).gelu() @ down) @ table.T).numpy()

    position = Variable("position", 1, longest - 1)
    steps = [([7, 1, 42, 9], 0), ([13], position.bind(4)), ([2], position.bind(5))]
    return numpy.concatenate([forward(*step) for step in steps])


def blocks(kind, count):
    """Random bytes, after a finite scale."""
    random = numpy.random.default_rng(count)
    data = random.integers(0, 256, (count // 32, QUANTIZED[kind][1]), numpy.uint8)
    data[:, :2] = random.normal(0, 0.003, (len(data), 1)).astype(numpy.float16).view(numpy.uint8)
    return data.flatten()


def quantized(kind, *shapes):
    """As GGUF's loader gives them: formulas over parts of one buffer."""
    parts = [blocks(kind, rows * columns) for rows, columns in shapes]
    file = Tensor(numpy.concatenate(parts)).realize()
    starts = numpy.cumsum([0, *map(len, parts)]).tolist()
    return [
        ggml_data_to_tensor(file[start:], rows * columns, QUANTIZED[kind][0]).reshape(rows, columns)
        for start, (rows, columns) in zip(starts, shapes, strict=False)
    ]


if __name__ == "__main__":
    print(*cnn_logits().flatten())
