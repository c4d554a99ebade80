"""Random programs, made of the patterns that the passes look for and of near misses."""

import random

import torch
from tracer import Tracer


class RandomGraph:
    """Each step reads the latest image, and at times an earlier one. Any may be an output too."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        torch.manual_seed(seed)
        pick = self.random.choice
        shape = pick((1, 1, 2)), pick((3, 8, 20)), pick((1, 5, 17, 30)), pick((4, 9, 16))
        self.inputs = [torch.randn(shape)]
        self.call = Tracer(self.inputs, dynamic=self.chance(0.3))
        self.images = [*self.inputs]
        steps = [self.convolve, self.separable, self.chain, self.linear, self.attend, self.turn]
        for step in self.random.choices(steps, k=self.random.randint(2, 5)):
            self.images.append(step(self.images[-1]))
        self.outputs = [x for x in self.images[1:-1] if self.chance(0.2)] + self.images[-1:]
        self.file = self.call.finish(self.outputs)

    def chance(self, probability):
        return self.random.random() < probability

    def keep(self, x):
        """Lets a later step, or the caller, read something from the middle of a pattern."""
        if self.chance(0.15):
            self.images.append(x)
        return x

    def partner(self, x):
        """Something that broadcasts with it."""
        earlier = [y for y in self.images if y.shape == x.shape]
        constant = torch.randn([self.random.choice((1, size)) for size in x.shape])
        return self.random.choice([x, constant, torch.randn(()), *earlier, *earlier])

    def elementwise(self, x):
        call, pick = self.call, self.random.choice
        name = pick(("add.out", "sub.out", "mul.out"))
        alpha = [] if name == "mul.out" else [pick((1, 1, 1, 2))]
        choices = [
            lambda: call(name, *self.random.sample([x, self.partner(x)], 2), *alpha),
            lambda: call(name, x, self.partner(x), *alpha),
            lambda: call(pick(("relu", "tanh", "sigmoid", "erf", "neg", "abs", "sin")) + ".out", x),
            lambda: call("gelu.out", x, pick(("none", "tanh"))),
            lambda: call("hardtanh.out", x, -1, 1.5),
            lambda: call("clamp.out", x, *pick(((None, 2), (-0.5, None)))),
            lambda: call("leaky_relu.out", x, 0.1),
            lambda: call("rsub.Scalar_out", x, 1, 1),
            lambda: call("mul.out", x, call("sigmoid.out", x)),
            lambda: call("div.out", x, call("add.Scalar_out", call("abs.out", x), 1, 1)),
            lambda: call("pow.Tensor_Scalar_out", call("tanh.out", x), pick((2, 3))),
            lambda: call("rsqrt.out", call("exp.out", call("clamp.out", x, -1, 1))),
            lambda: call("clone.out", x, None),
        ]
        return self.keep(pick(choices)())

    def chain(self, x, lengths=(2, 3, 6, 15)):
        for _ in range(self.random.choice(lengths)):
            x = self.elementwise(x)
        return x

    def finish(self, x):
        """What follows a product."""
        if self.chance(0.4):
            scale, shift, mean, variance = torch.rand(4, x.shape[1]) + 0.5
            name = "_native_batch_norm_legit_no_training.out"
            x = self.keep(self.call(name, x, scale, shift, mean, variance, 0.1, 1e-5)[0])
        return self.chain(x, (0, 1, 1, 2))

    def layer(self, x, outputs, taps, groups=1):
        stride, dilation = self.random.choice((1, 1, 1, 2)), self.random.choice((1, 1, 1, 2))
        padding = (taps - 1) * dilation // 2
        if self.chance(0.3):
            amounts = [padding + self.random.randint(0, 1) for _ in range(4)]
            x = self.call("constant_pad_nd.out", x, amounts, self.random.choice((0, 0, 0, 1)))
            padding = self.random.randint(0, 1)
        weight = torch.randn(outputs, x.shape[1] // groups, taps, taps)
        weight /= weight[0].numel() ** 0.5
        bias = torch.randn(outputs) if self.chance(0.7) else None
        geometry = [stride], [padding], [dilation], False, [0], groups
        return self.finish(self.keep(self.call("convolution.out", x, weight, bias, *geometry)))

    def convolve(self, x):
        outputs = self.random.choice((x.shape[1], 7, 40, 72))
        return self.layer(x, outputs, self.random.choice((1, 3, 3, 3)))

    def separable(self, x):
        channels = x.shape[1]
        if self.chance(0.7):
            x = self.layer(x, self.random.choice((18, 48, 400)), self.random.choice((1, 1, 3)))
        x = self.layer(x, x.shape[1], self.random.choice((3, 3, 5, 7)), groups=x.shape[1])
        return self.layer(x, channels, 1) if self.chance(0.7) else x

    def turn(self, x):
        return self.call("permute_copy.out", x, [0, *self.random.sample((1, 2, 3), 3)])

    def linear(self, x):
        depth, columns = x.shape[-1], self.random.choice((x.shape[-1], 3, 33))
        weight = self.call("permute_copy.out", torch.randn(columns, depth) / depth**0.5, [1, 0])
        rows = self.call("view_copy.out", x, [x.numel() // depth, depth])
        if self.chance(0.5):
            rows = self.call("addmm.out", torch.randn(columns), rows, weight, 1, 1)
        else:
            rows = self.call("add.out", self.call("mm.out", rows, weight), torch.randn(columns), 1)
        return self.finish(self.call("view_copy.out", rows, [*x.shape[:-1], columns]))

    def attend(self, x):
        call, (batch, heads, tokens, depth) = self.call, x.shape
        key = call("permute_copy.out", call("tanh.out", x), [0, 1, 3, 2])
        query, key, value = (
            call("view_copy.out", y, [batch * heads, *y.shape[2:]])
            for y in (call("mul.Scalar_out", call("erf.out", x), depth**-0.5), key, x)
        )
        scores = call("view_copy.out", call("bmm.out", query, key), [batch, heads, tokens, tokens])
        if self.chance(0.5):
            scores = call("add.out", scores, torch.full([tokens] * 2, -torch.inf).triu(1), 1)
        weights = self.keep(call("_softmax.out", scores, -1, False))
        weights = call("view_copy.out", weights, [batch * heads, tokens, tokens])
        return call("view_copy.out", call("bmm.out", weights, value), list(x.shape))
