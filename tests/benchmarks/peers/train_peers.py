"""Time PyTorch (eager, compiled), JAX and ONNX Runtime on the training and streaming workloads.

Usage: python train_peers.py [--cuda] [mamba2] [tft] [llama] [cnn] [stream]
It prints the median of each. On a GPU, tf32 is allowed and
PyTorch's whole step is also replayed as one CUDA graph.
"""

import math
import os
import statistics
import sys
import tempfile
import time

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F

CUDA = "--cuda" in sys.argv
torch.set_num_threads(2)
if CUDA:
    torch.set_float32_matmul_precision("high")
    torch.cuda.set_stream(torch.cuda.Stream())
DEVICE = "cuda" if CUDA else "cpu"
D, LAYERS, H, P, N, K, FEATURES = 64, 4, 4, 32, 16, 4, 7
INNER = H * P


def median(step, repeats, warm=3):
    start = time.perf_counter()
    for _ in range(warm):
        step()
    first = time.perf_counter() - start
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        step()
        if CUDA:
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return f"{statistics.median(times) * 1e3:9.3f} ms  (warm-up {first:.1f} s)"


def ssd(xp, x, dt, a, b, c, chunk):
    """Chunked state-space scan; xp is torch or jax.numpy."""
    batch, steps = x.shape[:2]
    n = steps // chunk
    x = (x * dt[..., None]).reshape(batch, n, chunk, H, P)
    b, c = b.reshape(batch, n, chunk, N), c.reshape(batch, n, chunk, N)
    total = xp.cumsum((dt * a).reshape(batch, n, chunk, H), 2)
    causal = xp.tril(xp.ones((chunk, chunk), **({"device": DEVICE} if xp is torch else {}))) > 0
    by_head = xp.swapaxes(total, 2, 3)
    decay = xp.exp(xp.where(causal, by_head[..., :, None] - by_head[..., None, :], -1e30))
    y = xp.einsum("bchls,bcshp->bclhp", xp.einsum("bcln,bcsn->bcls", c, b)[:, :, None] * decay, x)
    gains = xp.einsum("bcsn,bcshp->bchpn", b, x * xp.exp(total[:, :, -1:] - total)[..., None])
    states = [xp.zeros_like(gains[:, 0])]
    for i in range(n - 1):
        states.append(states[-1] * xp.exp(total[:, i, -1])[..., None, None] + gains[:, i])
    y = y + xp.einsum("bcln,bchpn->bclhp", c, xp.stack(states, 1)) * xp.exp(total)[..., None]
    return y.reshape(batch, steps, H, P)


def mamba_weights():
    rng = np.random.default_rng(0)

    def r(*s):
        return (rng.standard_normal(s) / math.sqrt(s[0])).astype(np.float32)

    def one(n):
        return np.ones(n, np.float32)

    w = {"in": r(FEATURES, D), "out": r(D, 1), "norm": one(D)}
    for i in range(LAYERS):
        w |= {
            f"{i}norm": one(D),
            f"{i}in": r(D, 2 * INNER + 2 * N + H),
            f"{i}conv": r(K, INNER + 2 * N),
            f"{i}bias": r(INNER + 2 * N),
            f"{i}dt": -3 * one(H),
            f"{i}a": one(H),
            f"{i}d": one(H),
            f"{i}gate": one(INNER),
            f"{i}out": r(INNER, D),
        }
    return w


def rms(x, g):
    return x * ((x * x).mean(-1)[..., None] + 1e-5) ** -0.5 * g


def mamba(xp, act, w, x, chunk):
    x = x @ w["in"]
    batch, steps = x.shape[:2]
    for i in range(LAYERS):
        p = rms(x, w[f"{i}norm"]) @ w[f"{i}in"]
        z, u, dt = p[..., :INNER], p[..., INNER:-H], act.softplus(p[..., -H:] + w[f"{i}dt"])
        u = xp.concatenate([xp.zeros_like(u[:, : K - 1]), u], 1)
        u = act.silu(sum(u[:, k : k + steps] * w[f"{i}conv"][k] for k in range(K)) + w[f"{i}bias"])
        v = u[..., :INNER].reshape(batch, steps, H, P)
        y = (
            ssd(xp, v, dt, -xp.exp(w[f"{i}a"]), u[..., INNER:-N], u[..., -N:], chunk)
            + v * w[f"{i}d"][:, None]
        )
        x = x + rms(y.reshape(batch, steps, INNER) * act.silu(z), w[f"{i}gate"]) @ w[f"{i}out"]
    return rms(x, w["norm"]) @ w["out"]


def time_torch(name, loss, parameters, optimizer=None):
    optimizer = optimizer or torch.optim.AdamW(parameters, 1e-3, fused=True, capturable=CUDA)
    for mode, f in (("eager", loss), ("compile", torch.compile(loss))):

        def step():
            optimizer.zero_grad()
            f().backward()
            optimizer.step()

        print(f"{name:22} torch {mode:8}", median(step, 15), flush=True)
        if CUDA:
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
                step()
            print(f"{name:22}   as a graph  ", median(graph.replay, 50), flush=True)


def bench_mamba2(chunk=32):
    import jax
    import jax.numpy as jnp

    x, y = torch.randn(32, 128, FEATURES).to(DEVICE), torch.randn(32, 128, 1).to(DEVICE)
    w = {k: torch.tensor(v, device=DEVICE, requires_grad=True) for k, v in mamba_weights().items()}
    time_torch("mamba2-train", lambda: F.mse_loss(mamba(torch, F, w, x, chunk), y), list(w.values()))

    @jax.jit
    def update(w, m, v, x, y):
        g = jax.grad(lambda w: ((mamba(jnp, jax.nn, w, x, chunk) - y) ** 2).mean())(w)
        m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, g)
        v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, g)
        return jax.tree.map(lambda w, m, v: w * (1 - 1e-5) - 1e-4 * m / (v**0.5 + 1e-8), w, m, v), m, v

    state = [jax.tree.map(f, mamba_weights()) for f in (jnp.asarray, jnp.zeros_like, jnp.zeros_like)]
    data = jnp.asarray(x.cpu().numpy()), jnp.asarray(y.cpu().numpy())

    def step():
        state[:] = jax.block_until_ready(update(*state, *data))

    print(f"{'mamba2-train':22} jax jit       ", median(step, 15), flush=True)


class MambaStep(nn.Module):
    def __init__(self):
        super().__init__()
        self.w = {k: torch.tensor(v) for k, v in mamba_weights().items()}

    def forward(self, x, *state):
        w, new = self.w, []
        x = x @ w["in"]
        for i in range(LAYERS):
            p = rms(x, w[f"{i}norm"]) @ w[f"{i}in"]
            window = torch.cat([state[2 * i], p[:, INNER:-H]])
            u = F.silu((window * w[f"{i}conv"]).sum(0) + w[f"{i}bias"])
            dt, v = F.softplus(p[0, -H:] + w[f"{i}dt"])[:, None, None], u[:INNER].reshape(H, P, 1)
            s = (
                state[2 * i + 1] * torch.exp(dt * -torch.exp(w[f"{i}a"])[:, None, None])
                + dt * v * u[INNER:-N]
            )
            y = s @ u[-N:] + v[..., 0] * w[f"{i}d"][:, None]
            x = x + rms(y.reshape(1, INNER) * F.silu(p[:, :INNER]), w[f"{i}gate"]) @ w[f"{i}out"]
            new += [window[1:], s]
        return rms(x, w["norm"]) @ w["out"], *new


def bench_stream():
    import onnxruntime as ort

    torch.set_num_threads(1)
    model = MambaStep()
    args = (
        torch.randn(1, FEATURES),
        *[torch.randn(s) for _ in range(LAYERS) for s in ((K - 1, INNER + 2 * N), (H, P, N))],
    )
    with torch.no_grad():
        for mode, f in (("eager", model), ("compile", torch.compile(model, options={"cpp_wrapper": True}))):
            print(f"{'mamba2-stream':22} torch {mode:8}", median(lambda: f(*args), 3000), flush=True)
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/step.onnx"
        torch.onnx.export(model, args, path, dynamo=False)
        options = ort.SessionOptions()
        options.intra_op_num_threads = 1
        session = ort.InferenceSession(path, options)
    feed = {i.name: a.numpy() for i, a in zip(session.get_inputs(), args, strict=False)}
    print(f"{'mamba2-stream':22} onnxruntime   ", median(lambda: session.run(None, feed), 3000), flush=True)
    torch.set_num_threads(2)


class Gate(nn.Module):
    def __init__(self, i, o):
        super().__init__()
        self.linear, self.norm = nn.Linear(i, 2 * o), nn.LayerNorm(o, 1e-3)

    def forward(self, x, skip):
        return self.norm(F.glu(self.linear(x)) + skip)


class Grn(nn.Module):
    def __init__(self, i, o):
        super().__init__()
        self.a, self.b, self.gate = nn.Linear(i, D), nn.Linear(D, D), Gate(D, o)
        self.skip = nn.Linear(i, o) if i != o else nn.Identity()

    def forward(self, x):
        return self.gate(self.b(F.elu(self.a(x))), self.skip(x))


class Select(nn.Module):
    def __init__(self, n):
        super().__init__()
        self.scale, self.shift = nn.Parameter(torch.randn(n, D)), nn.Parameter(torch.zeros(n, D))
        self.joint, self.each = Grn(n * D, n), nn.ModuleList(Grn(D, D) for _ in range(n))

    def forward(self, x):
        e = x[..., None] * self.scale + self.shift
        weights = self.joint(e.flatten(-2)).softmax(-1)
        return sum(g(e[..., i, :]) * weights[..., i, None] for i, g in enumerate(self.each))


class Tft(nn.Module):
    """No static covariates and no dropout: 7 past and 4 known inputs."""

    def __init__(self):
        super().__init__()
        self.past, self.future = Select(7), Select(4)
        self.encoder, self.decoder = nn.LSTM(D, D, batch_first=True), nn.LSTM(D, D, batch_first=True)
        self.g1, self.g2, self.g3, self.enrich, self.feed = (
            Gate(D, D),
            Gate(D, D),
            Gate(D, D),
            Grn(D, D),
            Grn(D, D),
        )
        self.qkv, self.mix, self.head = (
            nn.Linear(D, 2 * D + D // 4, False),
            nn.Linear(D // 4, D, False),
            nn.Linear(D, 3),
        )

    def forward(self, past, future):
        past, future = self.past(past), self.future(future)
        a, state = self.encoder(past)
        t = self.g1(torch.cat([a, self.decoder(future, state)[0]], 1), torch.cat([past, future], 1))
        e = self.enrich(t)
        q, k, v = self.qkv(e).split([D, D, D // 4], -1)

        def heads(x):
            return x.unflatten(-1, (4, -1)).transpose(1, 2)

        y = F.scaled_dot_product_attention(
            heads(q), heads(k), v[:, None].expand(-1, 4, -1, -1), is_causal=True
        )
        return self.head(self.g3(self.feed(self.g2(self.mix(y.mean(1)[:, -24:]), e[:, -24:])), t[:, -24:]))


def bench_tft():
    model, past, future, y = (
        v.to(DEVICE) for v in (Tft(), torch.randn(32, 96, 7), torch.randn(32, 24, 4), torch.randn(32, 24, 1))
    )
    levels = torch.tensor([0.1, 0.5, 0.9], device=DEVICE)

    def loss():
        error = y - model(past, future)
        return torch.maximum(levels * error, (levels - 1) * error).mean()

    time_torch("tft-train", loss, list(model.parameters()))


def bench_llama():
    from transformers import LlamaConfig, LlamaForCausalLM

    model = LlamaForCausalLM(
        LlamaConfig(
            vocab_size=4096,
            hidden_size=288,
            intermediate_size=768,
            num_hidden_layers=6,
            num_attention_heads=6,
            num_key_value_heads=2,
            tie_word_embeddings=True,
            use_cache=False,
        )
    ).to(DEVICE)
    tokens = torch.randint(4096, (4, 256), device=DEVICE)
    time_torch("llama-train", lambda: model(tokens, labels=tokens).loss, list(model.parameters()))


def bench_cnn():
    layers, inputs = [], 3
    for channels, stride, pools in ((32, 1, 0), (64, 2, 0), (64, 1, 1), (128, 1, 0), (128, 1, 0)):
        layers += [
            nn.Conv2d(inputs, channels, 3, stride, 1, bias=False),
            nn.BatchNorm2d(channels),
            nn.ReLU(True),
        ]
        layers += [nn.MaxPool2d(2)] * pools
        inputs = channels
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, 10))
    model = model.to(DEVICE, memory_format=torch.channels_last)
    x = torch.randn(64, 3, 32, 32).to(DEVICE, memory_format=torch.channels_last)
    y = torch.randint(10, (64,), device=DEVICE)
    optimizer = torch.optim.SGD(model.parameters(), 0.05, 0.9, fused=True)
    time_torch("cnn-train", lambda: F.cross_entropy(model(x), y), None, optimizer)


if __name__ == "__main__":
    chosen = [word for word in sys.argv[1:] if word != "--cuda"]
    for name in chosen or ["mamba2", "tft", "llama", "cnn", *([] if CUDA else ["stream"])]:
        globals()["bench_" + name]()
