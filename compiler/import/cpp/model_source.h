// From a model's file to its graph. A C++ file is compiled and run with the settings, and an ONNX file is
// imported.
#pragma once

#include "compiler/import/cpp/model_options.h"
#include "compiler/ir/dialect.h"
#include "runtime/weights/file_guard.h"

namespace fhc {

/// Declares the files of the options, once the command has declared its outputs, and checks them all. A
/// command calls it before it opens an output.
void declare_inputs(const ModelOptions& options, fh::host::FileGuard& files);

/// Is shown the graph with the call stacks of dsl/fh/model/call_stacks.h, and the program that they lie in.
using CallStackReader = function_ref<void(ModuleOp, const std::filesystem::path& program)>;

/// The graph is verified, and the checkpoint, if there is one, holds every parameter. `files` is checked
/// again, with the headers that the model includes.
mlir::OwningOpRef<ModuleOp> load_model(const ModelOptions& options, mlir::MLIRContext& context,
                                       fh::host::FileGuard& files,
                                       CallStackReader read_call_stacks = nullptr);

} // namespace fhc
