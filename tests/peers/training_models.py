"""The subjects of tests/models in PyTorch. Each module maps a batch to its loss.

Llama and the Mamba-2 language model are transformers' own. The TFT is made of neuralforecast's modules, and
the Mamba-2 forecaster is the plain recurrence.
"""

import ast
import importlib.util
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.nn import functional
from transformers import AutoConfig, AutoModelForCausalLM

Config = dict[str, Any]
Batch = dict[str, Any]


def module(**children: Any) -> Any:
    """A holder that gives parameters their names."""
    holder = nn.Module()
    for name, child in children.items():
        setattr(holder, name, child)
    return holder


def vector(*shape: int) -> Any:
    return nn.Parameter(torch.zeros(shape))


def language_model(config: Config) -> Any:
    return AutoModelForCausalLM.from_config(AutoConfig.for_model(**config), dtype=torch.float32)


def language_loss(model: Any, _: Config, batch: Batch) -> Any:
    return model(batch["tokens"], labels=batch["tokens"], use_cache=False).loss


def forecaster(config: Config) -> Any:
    width, heads, data = config["hidden_size"], config["num_heads"], config["data"]
    inner = heads * config["head_dim"]
    channels = inner + 2 * config["n_groups"] * config["state_size"]

    def layer() -> Any:
        mixer = module(
            in_proj=nn.Linear(width, inner + channels + heads, bias=False),
            conv1d=nn.Conv1d(channels, channels, 4, groups=channels, padding=3),
            dt_bias=vector(heads),
            A_log=vector(heads),
            D=vector(heads),
            norm=module(weight=vector(inner)),
            out_proj=nn.Linear(inner, width, bias=False),
        )
        return module(norm=nn.RMSNorm(width, 1e-5), mixer=mixer)

    layers = nn.ModuleList(layer() for _ in range(config["num_hidden_layers"]))
    return module(
        input_proj=nn.Linear(1 + len(data["observed"]), width),
        backbone=module(layers=layers, norm_f=nn.RMSNorm(width, 1e-5)),
        head=nn.Linear(width, data["horizon"]),
    )


def mix(mixer: Any, config: Config, hidden: Any) -> Any:
    heads, groups = config["num_heads"], config["n_groups"]
    inner, shared = heads * config["head_dim"], groups * config["state_size"]
    z, xbc, dt = mixer.in_proj(hidden).split([inner, inner + 2 * shared, heads], -1)
    x, b, c = functional.silu(mixer.conv1d(xbc.mT)[..., :-3].mT).split([inner, shared, shared], -1)
    x = x.unflatten(-1, (heads, -1))
    b, c = (v.unflatten(-1, (groups, -1)).repeat_interleave(heads // groups, 2) for v in (b, c))
    dt = functional.softplus(dt + mixer.dt_bias)
    state, outputs = 0, []
    for t in range(hidden.shape[1]):
        decay = torch.exp(-dt[:, t] * mixer.A_log.exp())
        state = decay[..., None, None] * state + torch.einsum("bh,bhp,bhn->bhpn", dt[:, t], x[:, t], b[:, t])
        outputs.append(torch.einsum("bhpn,bhn->bhp", state, c[:, t]) + mixer.D[:, None] * x[:, t])
    gated = (torch.stack(outputs, 1).flatten(2) * functional.silu(z)).unflatten(-1, (groups, -1))
    return mixer.out_proj(
        functional.rms_norm(gated, gated.shape[-1:], eps=1e-5).flatten(2) * mixer.norm.weight
    )


def forecaster_loss(model: Any, config: Config, batch: Batch) -> Any:
    """Every step forecasts the rows after it, relative to a weighted mean of the target so far."""
    past = batch["past"]
    times = torch.arange(past.shape[1], dtype=past.dtype)
    shares = torch.tril((1 - 1 / config["level_span"]) ** (times[:, None] - times))
    level = shares / shares.sum(1, keepdim=True) @ past[..., :1]
    x = model.input_proj(torch.cat([past[..., :1] - level, past[..., 1:]], -1))
    for layer in model.backbone.layers:
        x = x + mix(layer.mixer, config, layer.norm(x))
    following = torch.cat([past[:, 1:, 0], batch["target"][..., 0]], 1).unfold(
        1, config["data"]["horizon"], 1
    )
    return functional.mse_loss(model.head(model.backbone.norm_f(x)) + level, following)


def neuralforecast_modules() -> dict[str, Any]:
    """Its TFT's parts need torch alone, so they are loaded without the package and its dependencies."""
    spec = importlib.util.find_spec("neuralforecast")
    assert spec is not None and spec.origin is not None, "pip install --no-deps neuralforecast"
    tree = ast.parse((Path(spec.origin).parent / "models/tft.py").read_text())
    tree.body = [
        node
        for node in tree.body
        if getattr(node, "name", "") != "TFT"
        and not any(x in ast.unparse(node) for x in ("from ..", "pandas"))
    ]
    names: dict[str, Any] = {}
    exec(compile(tree, "tft.py", "exec"), names)
    return names


def tft(config: Config) -> Any:
    """Builds a TFT whose numbers of inputs are fixed to the columns of `subjects.TFT`."""
    parts, width, data = neuralforecast_modules(), config["hidden_size"], config["data"]
    embedding = parts["TFTEmbedding"](width, 2, 2, 1, 1)
    for role, kind in (("stat", "static"), ("hist", "observed"), ("futr", "known")):
        tables = (nn.Embedding(data["categories"][column], width) for column in data[f"{kind}_categories"])
        setattr(embedding, f"{role}_exog_categories", nn.ModuleList(tables))
    length = data["history"] + data["horizon"]
    return module(
        embedding=embedding,
        static_encoder=parts["StaticCovariateEncoder"](width, 3, 0, "ELU"),
        temporal_encoder=parts["TemporalCovariateEncoder"](width, 6, 3, 0, "ELU"),
        temporal_fusion_decoder=parts["TemporalFusionDecoder"](
            config["n_head"], width, length, data["history"], 0, 0, "ELU"
        ),
        output_adapter=nn.Linear(width, len(data["quantiles"])),
    )


def tft_loss(model: Any, config: Config, batch: Batch) -> Any:
    embedding, history, past = model.embedding, config["data"]["history"], batch["past"]
    static, known, observed, target = embedding(past[..., :1], batch["static"], batch["known"], past[..., 1:])
    static = torch.cat([static, embedding.stat_exog_categories[0](batch["static_categories"])], -2)
    known = torch.cat([known, embedding.futr_exog_categories[0](batch["known_categories"])], -2)
    observed = torch.cat([observed, embedding.hist_exog_categories[0](batch["past_categories"])], -2)
    selection, enrichment, hidden, cell, _ = model.static_encoder(static)
    seen = torch.cat([observed, known[:, :history], target], -2)
    features, _, _ = model.temporal_encoder(seen, known[:, history:], selection, hidden, cell)
    error = batch["target"] - model.output_adapter(model.temporal_fusion_decoder(features, enrichment)[0])
    levels = torch.tensor(config["data"]["quantiles"], dtype=error.dtype)
    return torch.maximum(levels * error, (levels - 1) * error).mean()


def recurrent(_: Config) -> Any:
    return module(
        lstm=nn.LSTM(3, 7, batch_first=True), gru=nn.GRU(7, 5, batch_first=True), head=nn.Linear(5, 2)
    )


def recurrent_loss(model: Any, _: Config, batch: Batch) -> Any:
    return functional.mse_loss(model.head(model.gru(model.lstm(batch["x"])[0])[0]), batch["target"])
