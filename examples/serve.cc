// Serves a native SavedModel through TensorFlow's C API, with no Python.
//
//   serve OP_LIBRARY MODEL_DIR DIM... < input > output
//
// The signature must take one float tensor, whose shape is DIM..., and return one. Values are text.
// OP_LIBRARY is "-" if the ops are linked in. docs/serving.md has the command to build this.
#include <cstdlib>
#include <iostream>
#include <string>
#include <vector>

#include "tensorflow/c/c_api.h"
#include "tensorflow/core/protobuf/meta_graph.pb.h"

namespace {

void Require(bool condition, const std::string& message) {
  if (condition) return;
  std::cerr << "serve: " << message << "\n";
  std::exit(1);
}

void Check(const TF_Status* status) { Require(TF_GetCode(status) == TF_OK, TF_Message(status)); }

// A signature names its tensors "operation:index".
template <class Tensors>
TF_Output FindOnlyFloatTensor(TF_Graph* graph, const Tensors& tensors) {
  Require(tensors.size() == 1 && tensors.begin()->second.dtype() == tensorflow::DT_FLOAT,
          "the signature must have one float input and one float output");
  const std::string name(tensors.begin()->second.name());
  const size_t colon = name.rfind(':');
  return {TF_GraphOperationByName(graph, name.substr(0, colon).c_str()),
          std::stoi(name.substr(colon + 1))};
}

TF_Tensor* ReadTensor(const std::vector<int64_t>& shape) {
  int64_t count = 1;
  for (int64_t size : shape) {
    Require(size > 0 && !__builtin_mul_overflow(count, size, &count),
            "each DIM must be a positive size");
  }
  std::vector<float> values;
  for (float value; std::cin >> value;) values.push_back(value);
  Require(static_cast<int64_t>(values.size()) == count,
          "expected " + std::to_string(count) + " numbers, read " + std::to_string(values.size()));
  TF_Tensor* tensor =
      TF_AllocateTensor(TF_FLOAT, shape.data(), shape.size(), count * sizeof(float));
  std::copy(values.begin(), values.end(), static_cast<float*>(TF_TensorData(tensor)));
  return tensor;
}

}  // namespace

int main(int argc, char** argv) {
  Require(argc > 3, "usage: serve OP_LIBRARY MODEL_DIR DIM... < input");
  TF_Status* status = TF_NewStatus();
  // The ops must be registered before the model is loaded.
  if (std::string(argv[1]) != "-") TF_LoadLibrary(argv[1], status);
  Check(status);

  TF_Graph* graph = TF_NewGraph();
  TF_Buffer* serialized = TF_NewBuffer();
  TF_SessionOptions* options = TF_NewSessionOptions();
  const char* tag = "serve";
  TF_Session* session =
      TF_LoadSessionFromSavedModel(options, nullptr, argv[2], &tag, 1, graph, serialized, status);
  Check(status);
  tensorflow::MetaGraphDef meta_graph;
  Require(meta_graph.ParseFromString(
              std::string(static_cast<const char*>(serialized->data), serialized->length)) &&
              meta_graph.signature_def().contains("serving_default"),
          "the model has no signature serving_default");
  const auto& signature = meta_graph.signature_def().at("serving_default");
  const TF_Output input = FindOnlyFloatTensor(graph, signature.inputs());
  const TF_Output output = FindOnlyFloatTensor(graph, signature.outputs());

  std::vector<int64_t> shape;
  for (int i = 3; i < argc; ++i) shape.push_back(std::atoll(argv[i]));
  TF_Tensor *x = ReadTensor(shape), *y = nullptr;
  TF_SessionRun(session, nullptr, &input, &x, 1, &output, &y, 1, nullptr, 0, nullptr, status);
  Check(status);
  std::cout.precision(9);
  for (int64_t i = 0; i < TF_TensorElementCount(y); ++i) {
    std::cout << static_cast<const float*>(TF_TensorData(y))[i] << "\n";
  }

  TF_DeleteTensor(x);
  TF_DeleteTensor(y);
  TF_DeleteSession(session, status);
  TF_DeleteSessionOptions(options);
  TF_DeleteBuffer(serialized);
  TF_DeleteGraph(graph);
  TF_DeleteStatus(status);
}
