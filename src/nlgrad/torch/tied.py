"""Keep one copy of a tied embedding's gradient during backward, where autograd would make three."""

from torch import Tensor, nn


def sum_tied_gradient_in_place(embedding: nn.Embedding) -> None:
    """Add an embedding's gradient, row by row, into that of the output layer that it is tied to.

    Autograd holds the output layer's gradient, the embedding's, and their sum, each as large as
    the weight. In a small language model that is most of what the step during backward needs.
    The gradient is unchanged, so this suits any optimizer.
    """
    if type(embedding) is not nn.Embedding:
        raise TypeError(f"This needs a plain torch.nn.Embedding, not {type(embedding).__name__}.")
    if _divert_rows not in embedding._forward_hooks.values():
        embedding.sparse = True
        embedding.register_forward_hook(_divert_rows, prepend=True)


def _divert_rows(embedding: nn.Embedding, _: object, output: Tensor) -> None:
    """All state belongs to one lookup, so a copied or pickled model works too."""

    def set_aside(grads: tuple[Tensor, ...], _: object) -> tuple[None]:
        def add_rows(grad: Tensor | None) -> None:
            handle.remove()
            if grad is None:
                raise RuntimeError("No layer that is tied to this embedding took part in the loss.")
            grad.add_(grads[0])

        handle = embedding.weight.register_hook(add_rows)
        return (None,)

    if output.grad_fn is not None:
        output.grad_fn.register_hook(set_aside)
