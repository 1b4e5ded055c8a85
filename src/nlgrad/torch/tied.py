"""Keep one copy of a tied embedding's gradient during backward, where autograd would make three."""

import weakref
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch._compile import _disable_dynamo

from nlgrad._errors import SettingError

Grads = tuple[Tensor | None, ...]

# For each tied weight, by id, the gradient that its output layer gave in each backward pass. An
# entry lasts only while autograd holds that very tensor as the sum so far.
_sums: "weakref.WeakValueDictionary[tuple[int, int], Tensor]" = weakref.WeakValueDictionary()


def sum_tied_gradient_in_place(model: nn.Module) -> None:
    """Add an embedding's gradient, row by row, into that of the Linear layer that it is tied to.

    Autograd holds the layer's gradient, the embedding's, and their sum, each as large as the
    weight. In a small language model that is most of what the step during backward needs. The sum
    is the same, so this suits any optimizer. It is sparse if the Linear layer was not used.
    """
    # A subclass might share the weight's gradient with other tensors.
    embeddings = [module for module in model.modules() if type(module) is nn.Embedding]
    heads = [module for module in model.modules() if type(module) is nn.Linear]
    pairs = [(e, head) for e in embeddings for head in heads if head.weight is e.weight]
    if not pairs:
        raise SettingError(
            "No plain Embedding in this module shares its weight with a plain Linear layer. Pass "
            "the whole model, after its weights are tied."
        )
    for embedding, head in pairs:
        embedding.sparse = not embedding.scale_grad_by_freq
        for module, hook in ((embedding, _after_lookup), (head, _after_head)):
            if hook not in module._forward_hooks.values():
                module.register_forward_hook(hook, prepend=True)


def _key(weight: Tensor) -> tuple[int, int]:
    return id(weight), torch._C._current_graph_task_id()


@_disable_dynamo
def _after_head(head: Any, _: object, output: Tensor) -> None:
    """Watch the node that hands the weight its gradient: a transpose, or autocast's cast."""
    weight: Any = head.weight
    nodes: list[Any] = [output.grad_fn] if output.grad_fn else []
    for _depth in range(5):  # past the bias, the reshape, the product and the transpose
        edges = [(node, child) for node in nodes for child, _ in node.next_functions if child]
        for node, child in edges:
            is_last = node.name() in ("TBackward0", "ToCopyBackward0")
            if is_last and hasattr(child, "variable") and child.variable is weight:
                node.register_hook(partial(_note_sum, weight))
                return
        nodes = [child for _, child in edges]


def _note_sum(weight: Tensor, grads: Grads, _: object) -> None:
    if grads[0] is not None:
        _sums.setdefault(_key(weight), grads[0])


@_disable_dynamo
def _after_lookup(embedding: Any, _: object, output: Tensor) -> None:
    if output.grad_fn is not None:
        output.grad_fn.register_hook(partial(_add_rows, embedding.weight))


def _add_rows(weight: Tensor, grads: Grads, _: object) -> Grads:
    total = _sums.get(_key(weight))
    if total is None or grads[0] is None or torch.is_grad_enabled():
        return grads  # autograd does the sum
    total.add_(grads[0])
    return (None,)
