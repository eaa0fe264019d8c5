"""Saves a small PyTorch network with random weights as net.onnx, for docs/onnx.md."""

import torch
from torch import nn

torch.manual_seed(0)
net = nn.Sequential(nn.Linear(4, 16), nn.GELU(), nn.LayerNorm(16), nn.Linear(16, 3), nn.Softmax(-1))
exported = torch.onnx.export(
    net.eval(), (torch.zeros(2, 4),), input_names=["x"], output_names=["y"], dynamic_shapes=[{0: "batch"}]
)
# The nodes' notes hold stack traces, with the paths of the machine that exports.
for node in exported.model.graph:
    node.metadata_props.clear()
exported.save("net.onnx")
