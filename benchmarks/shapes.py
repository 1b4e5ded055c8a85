"""The tensor shapes of the models that the benchmarks time."""

Shape = tuple[int, ...]


def _dense(inputs: int, outputs: int) -> list[Shape]:
    return [(outputs, inputs), (outputs,)]


def _two_conv_two_dense() -> list[Shape]:
    return [(32, 1, 5, 5), (32,), (64, 32, 5, 5), (64,), *_dense(3136, 1024), *_dense(1024, 10)]


def _resnet50() -> list[Shape]:
    def conv_norm(inputs: int, outputs: int, size: int) -> list[Shape]:
        return [(outputs, inputs, size, size), (outputs,), (outputs,)]

    shapes, inputs = conv_norm(3, 64, 7), 64
    for width, units in ((64, 3), (128, 4), (256, 6), (512, 3)):
        for unit in range(units):
            shapes += conv_norm(inputs, width, 1) + conv_norm(width, width, 3)
            shapes += conv_norm(width, 4 * width, 1)
            if unit == 0:
                shapes += conv_norm(inputs, 4 * width, 1)
            inputs = 4 * width
    return shapes + _dense(2048, 1000)


def _gpt2() -> list[Shape]:
    norm = [(768,), (768,)]
    attention = _dense(768, 2304) + _dense(768, 768)
    block = norm + attention + norm + _dense(768, 3072) + _dense(3072, 768)
    return [(50257, 768), (1024, 768), *(block * 12), *norm]


SHAPES: dict[str, list[Shape]] = {
    "2c2d": _two_conv_two_dense(),
    "resnet50": _resnet50(),
    "gpt2": _gpt2(),
    "400-small": [(32, 32)] * 400,
}
