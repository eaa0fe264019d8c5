// The whole DSL. A model's file includes this alone.
#pragma once

// IWYU pragma: begin_exports
#include "fh/lm/decoder.h"
#include "fh/model/describe.h"
#include "fh/model/gguf.h"
#include "fh/model/grad.h"
#include "fh/model/names.h"
#include "fh/nn/convolution.h"
#include "fh/nn/delta_rule.h"
#include "fh/nn/dropout.h"
#include "fh/nn/experts.h"
#include "fh/nn/images.h"
#include "fh/nn/losses.h"
#include "fh/nn/nn.h"
#include "fh/nn/recurrent.h"
#include "fh/nn/state_space.h"
#include "fh/nn/streams.h"
#include "fh/nn/triangular_solve.h"
#include "fh/ops/random.h"
#include "fh/ops/scan.h"
#include "fh/ops/sorting.h"
#include "fh/train/optimizers.h"
#include "fh/train/series.h"
#include "fh/train/tabular.h"
#include "fh/train/training.h"
// IWYU pragma: end_exports
