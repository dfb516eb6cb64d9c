"""Small models in plain tinygrad. As a script, it prints the CNN's logits."""

import numpy
from tinygrad import Tensor, TinyJit, Variable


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


if __name__ == "__main__":
    print(*cnn_logits().flatten())
