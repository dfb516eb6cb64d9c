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


def generate(prompt):
    """Greedy tokens, each with its logits, from one block with a key-value cache. The prompt goes
    in chunks of a symbolic length, and every position is symbolic."""
    width, heads, longest, chunk = 32, 2, 24, 4
    table, places = weights(50, width), weights(longest, width) * 5
    qkv, up, down = weights(width, 3 * width), weights(width, 64), weights(64, width)
    cache = Tensor.zeros(2, longest, width).contiguous().realize()
    places.realize()

    def forward(tokens, start):
        count = tokens.shape[0]
        end = start + count
        x = table[tokens] + places[start:end]
        both = x.layernorm() @ qkv
        cache[:, start:end].assign(
            both[:, width:].reshape(count, 2, width).transpose(0, 1)
        ).realize()
        q, k, v = (
            t.reshape(t.shape[0], heads, width // heads).transpose(0, 1)
            for t in (both[:, :width], cache[0, :end], cache[1, :end])
        )
        mask = Tensor.full((count, end), -numpy.inf, buffer=False).triu(start + 1)
        seen = q.scaled_dot_product_attention(k, v, attn_mask=mask)
        x = x + seen.transpose(0, 1).reshape(count, width)
        return ((x + (x @ up).gelu() @ down)[-1:] @ table.T).realize()

    position, length = Variable("position", 0, longest - 1), Variable("length", 1, chunk)
    prefill, decode = TinyJit(forward), TinyJit(forward)
    text = Tensor(prompt + [0] * (longest - len(prompt))).realize()
    for done in range(0, len(prompt), chunk):
        start, count = position.bind(done), length.bind(min(chunk, len(prompt) - done))
        logits = prefill(text[start : start + count].contiguous(), start).numpy()
    for done in range(len(prompt), longest):
        yield (token := int(logits.argmax())), logits
        logits = decode(Tensor([token]).realize(), position.bind(done)).numpy()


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
