// The whole DSL. A model's file includes this alone.
#pragma once

// IWYU pragma: begin_exports
#include "fh/describe.h"
#include "fh/grad.h"
#include "fh/nn.h"
#include "fh/random.h"
#include "fh/scan.h"
// IWYU pragma: end_exports
