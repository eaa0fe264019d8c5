// The whole DSL. A model's file includes this alone.
#pragma once

// IWYU pragma: begin_exports
#include "fh/convolution.h"
#include "fh/describe.h"
#include "fh/dropout.h"
#include "fh/gguf.h"
#include "fh/grad.h"
#include "fh/images.h"
#include "fh/losses.h"
#include "fh/names.h"
#include "fh/nn.h"
#include "fh/optimizers.h"
#include "fh/random.h"
#include "fh/recurrent.h"
#include "fh/scan.h"
#include "fh/series.h"
#include "fh/state_space.h"
#include "fh/streams.h"
#include "fh/training.h"
// IWYU pragma: end_exports
