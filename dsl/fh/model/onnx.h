// Calling the graph of an ONNX file from a model.
#pragma once

#include "fh/model/model.h"

namespace fh {

struct OnnxInput {
  Text name;
  Tensor value;
};

/// Adds the graph in `file` to the model, with its weights as parameters under their own names. It returns
/// the graph's outputs, or else the values that `outputs` names, which may be any within the graph. An
/// unsigned input or output of 8 or 16 bits is i32, and a wider one i64.
///
/// fhc links the importer, which defines this, into a model that calls it.
Tensors call_onnx(Model& model, const Text& file, const List<OnnxInput>& inputs,
                  const List<Text>& outputs = {});

} // namespace fh
