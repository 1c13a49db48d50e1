"""Write pytorch.json: PyTorch's values and gradients, in float64, for the cases in ops/pytorch.rs."""

import json
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor
from torch.func import functional_call
from torch.nn import functional


def pattern(count: int, salt: int) -> Tensor:
    """The same numbers as `pattern` in ops/harness.rs."""
    index = torch.arange(count, dtype=torch.float64)
    return 0.5 * torch.sin(0.7 * index * (index % 11 + 1) + salt)


def record(function: Callable[..., Tensor], *sizes: int) -> list[list[float]]:
    """The output, then each input's gradient of the output's product with a fixed pattern."""
    inputs = [pattern(size, salt + 1).requires_grad_() for salt, size in enumerate(sizes)]
    output = function(*inputs).flatten()
    gradients = torch.autograd.grad(output @ pattern(len(output), 99), inputs)
    return [values.tolist() for values in (output, *gradients)]


def gru(weights: Tensor, inputs: Tensor, start: Tensor) -> Tensor:
    """Two inputs, three units, and sequences of 4, 1 and 3 steps."""
    input_matrix, input_bias, state_matrix, state_bias = weights.split([18, 9, 27, 9])
    named = {
        "weight_ih": input_matrix.view(2, 9).T,
        "bias_ih": input_bias,
        "weight_hh": state_matrix.view(3, 9).T,
        "bias_hh": state_bias,
    }
    cell, state, states = torch.nn.GRUCell(2, 3), start.view(3, 3), []
    for step, step_inputs in enumerate(inputs.view(3, 4, 2).unbind(1)):
        running = torch.tensor([[4], [1], [3]]) > step
        state = torch.where(running, functional_call(cell, named, (step_inputs, state)), state)
        states.append(state)
    return torch.stack(states, 1)


def network(weights: Tensor, inputs: Tensor) -> Tensor:
    """Widths 1, 5, 3 and 1, with tanh and then ReLU."""
    w1, b1, w2, b2, w3, b3 = weights.split([5, 5, 15, 3, 3, 1])
    hidden = torch.tanh(inputs.view(-1, 1) @ w1.view(1, 5) + b1)
    return torch.relu(hidden @ w2.view(5, 3) + b2) @ w3 + b3


def dense(weights: Tensor, inputs: Tensor) -> Tensor:
    """Three tasks, each with its own weights."""
    return torch.cat([network(w, x) for w, x in zip(weights.view(3, -1), inputs.view(3, -1))])


def maml(weights: Tensor, inputs: Tensor, labels: Tensor) -> Tensor:
    """Three tasks' query errors after two inner steps, on seven support and seven query points."""
    errors = []
    for x, y in zip(inputs.view(3, 2, 7), labels.view(3, 2, 7)):
        adapted = weights
        for _ in range(2):
            loss = ((network(adapted, x[0]) - y[0]) ** 2).mean()
            adapted = adapted - 0.3 * torch.autograd.grad(loss, adapted, create_graph=True)[0]
        errors.append(((network(adapted, x[1]) - y[1]) ** 2).mean())
    return torch.stack(errors)


def conv_network(weights: Tensor, images: Tensor, support: int) -> Tensor:
    """Convolution, batch norm over the support rows, pooling, ReLU, convolution, layer norm, dense."""
    w1, b1, scale1, shift1, w2, b2, scale2, shift2, w3, b3 = weights.split(
        [54, 3, 3, 3, 54, 2, 2, 2, 24, 3]
    )
    values = images.view(-1, 7, 6, 2).permute(0, 3, 1, 2)
    values = functional.conv2d(values, w1.view(3, 3, 2, 3).permute(3, 2, 0, 1), b1, padding=1)
    variance, mean = torch.var_mean(values[:support], (0, 2, 3), correction=0, keepdim=True)
    values = (values - mean) / (variance + 1e-5).sqrt()
    values = functional.max_pool2d(values * scale1[:, None, None] + shift1[:, None, None], 2).relu()
    values = functional.conv2d(values, w2.view(3, 3, 3, 2).permute(3, 2, 0, 1), b2, 2, 1)
    values = functional.group_norm(values, 1, scale2, shift2)
    return values.permute(0, 2, 3, 1).flatten(1) @ w3.view(8, 3) + b3


def conv_maml(weights: Tensor, inputs: Tensor) -> Tensor:
    """The logits of five rows after two steps of cross-entropy on the first three."""
    adapted, images = weights, inputs.view(5, -1)
    for _ in range(2):
        loss = functional.cross_entropy(conv_network(adapted, images[:3], 3), torch.arange(3))
        adapted = adapted - 0.3 * torch.autograd.grad(loss, adapted, create_graph=True)[0]
    return conv_network(adapted, images, 3)


def transformer(weights: Tensor, tokens: Tensor) -> Tensor:
    """Two of PyTorch's own layers; tasks of 3 and 1 context rows, padded to 3, and 2 queries."""
    layer = torch.nn.TransformerEncoderLayer(4, 2, 3, 0.0, batch_first=True)
    rows, hidden = tokens.view(2, 5, 4), torch.arange(5) >= torch.tensor([[3], [1]])
    for own in weights.view(2, -1):
        maps, first_norm, widen, narrow, second_norm = own.split([80, 8, 15, 16, 8])
        maps, widen, narrow = maps.view(4, 5, 4), widen.view(5, 3), narrow.view(4, 4)
        named = {
            "self_attn.in_proj_weight": maps[:3, :4].mT.flatten(0, 1),
            "self_attn.in_proj_bias": maps[:3, 4].flatten(),
        }
        for name, affine in [
            ("self_attn.out_proj", maps[3]),
            ("linear1", widen),
            ("linear2", narrow),
        ]:
            named |= {f"{name}.weight": affine[:-1].T, f"{name}.bias": affine[-1]}
        for name, norm in [("norm1", first_norm), ("norm2", second_norm)]:
            named |= {f"{name}.weight": norm[:4], f"{name}.bias": norm[4:]}
        rows = functional_call(layer, named, (rows,), {"src_key_padding_mask": hidden})
    return rows[:, 3:]


def adam() -> list[list[float]]:
    """The weights after three updates, of which the norm limit clips the later two."""
    weights = pattern(19, 1).requires_grad_()
    optimiser = torch.optim.Adam([weights], lr=0.1)
    for number in range(1, 4):
        weights.grad = number * pattern(19, 1 + number)
        torch.nn.utils.clip_grad_norm_([weights], 2.0)
        optimiser.step()
    return [weights.tolist()]


if __name__ == "__main__":
    cases = {
        "gru": record(gru, 63, 24, 9),
        "dense": record(dense, 96, 21),
        "maml": record(maml, 32, 42, 42),
        "conv_maml": record(conv_maml, 150, 420),
        "transformer": record(transformer, 254, 40),
        "adam": adam(),
    }
    Path(__file__).with_suffix(".json").write_text(json.dumps(cases) + "\n")
