// The headers that most of the compiler's files need, parsed once.
#pragma once

#include "compiler/ir/dialect.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>
#include <mlir/IR/IRMapping.h>
#include <mlir/IR/PatternMatch.h>
#include <mlir/Pass/PassManager.h>

#include <filesystem>
#include <functional>
#include <map>
#include <numeric>
