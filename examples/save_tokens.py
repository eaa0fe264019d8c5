#!/usr/bin/env python3
"""Prints token ids as a safetensors file, which `run` takes as its inputs.

usage: save_tokens.py ID... >tokens.safetensors
"""

import json
import struct
import sys

ids = [int(word) for word in sys.argv[1:]]
header = json.dumps({"tokens": {"dtype": "I32", "shape": [len(ids)], "data_offsets": [0, 4 * len(ids)]}})
sys.stdout.buffer.write(struct.pack(f"<Q{len(header)}s{len(ids)}i", len(header), header.encode(), *ids))
