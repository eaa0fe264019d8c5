// Fine-tunes the network of an ONNX file on a folder of pictures. The DSL adds the preprocessing, a new head,
// the loss and the optimizer. `backbone.features` names a value of the graph, such as the input of its last
// Gemm.
//
//   fhc build examples/finetune_onnx.cpp --weights net.onnx --data pets --set backbone.file=net.onnx
//       --set backbone.features=features -o tuner
//   ./tuner train --data pets --out pets.safetensors
#include <fh/fh.h>

namespace {

using namespace fh;

void tuner(Model& m) {
  Settings& s = m.settings();
  // The weights already say which graph they belong to, so the file may move.
  s.declare_neutral({"backbone.file"});
  const Text file = s.string("backbone.file");
  const Text input = s.string("backbone.input", "x");
  const Text features = s.string("backbone.features");
  require(!s.elements("data.classes").empty(), "give a folder of pictures as --data");

  add_image_classifier(m, read_image_classifier(s, read_timm_preparation(s), 0), "head",
                       [&](const ImageBatch& batch) {
                         const Tensor channels_second = transpose(batch.images, {0, 3, 1, 2});
                         return flatten(call_onnx(m, file, {{input, channels_second}}, {features})[0], 1);
                       });
}

} // namespace

int main(int argc, char** argv) { return fh::describe(argc, argv, tuner); }
